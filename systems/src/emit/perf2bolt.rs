//! A profile as the `.fdata` that perf2bolt would write.

use std::borrow::Cow;
use std::io::{self, Write};

use bevy_ecs::prelude::*;
use dynoscope_schemas::{Address, BranchRecord, Function, FunctionId, RecordKind, RecordStatus};
use rayon::prelude::*;

use super::PendingFile;
use super::fdata::write as write_fdata;
use super::fdata::{FdataLine, Side};
use crate::binary::Binary;
use crate::bolt::transfers;
use crate::bolt_model::graph::BoltGraph;
use crate::bolt_model::names;
use crate::code::{Code, Structure};
use crate::core::{Engine, Stage};
use crate::count::instructions::InstructionSystems;
use crate::resolve::records::{FunctionRecords, Inputs};

pub fn plugin(engine: &mut Engine) {
    engine.insert_resource(Fdata::default()).add_pass(
        Stage::Infer,
        FdataSystems,
        convert.before(InstructionSystems),
    );
}

/// Fills in the [`Fdata`], in [`Stage::Infer`], before instruction entities replace the functions' `Code`.
#[derive(SystemSet, Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct FdataSystems;

/// Each function or cold part with its name and its lines, in the order of the file.
#[derive(Resource, Default)]
pub struct Fdata(Vec<Part>);

type Part = (FunctionId, Box<[u8]>, Box<[Line]>);

struct Line {
    kind: RecordKind,
    from: Option<Address>,
    to: Option<Address>,
    count: i64,
    mispredicts: i64,
}

fn convert(
    binary: Res<Binary>,
    functions: Query<(&Function, &Code, &Structure, &FunctionRecords)>,
    records: Query<(&BranchRecord, &RecordStatus)>,
    mut fdata: ResMut<Fdata>,
) {
    binary.symbols().index_names();
    let lines_of =
        |(function, code, structure, own): (&Function, &Code, &Structure, &FunctionRecords)| {
            let own = transfers::usable(own, &records);
            let layouts = BoltGraph::of_parts(&binary, function, code, Some(structure), &own);
            let part_lines = |layout: &BoltGraph| {
                let is_own = |from: &Option<Address>| {
                    from.is_none_or(|from| transfers::belongs(layout, from))
                };
                let branches = transfers::of_part(layout, &own)
                    .into_iter()
                    .filter(|it| is_own(&it.from));
                let branches = branches.map(|it| Line {
                    kind: RecordKind::Branch,
                    from: it.from,
                    to: it.to,
                    count: it.count,
                    mispredicts: it.mispredicts,
                });
                let others = own.iter().filter(|it| {
                    matches!(it.kind, RecordKind::Sample | RecordKind::Memory)
                        && is_own(&it.from.here())
                });
                let others = others.map(|it| Line {
                    kind: it.kind,
                    from: it.from.here(),
                    to: it.to.here(),
                    count: it.count,
                    mispredicts: 0,
                });
                (
                    layout.part.id,
                    Box::from(names::first_name(&binary, layout.part)),
                    branches.chain(others).collect::<Box<[_]>>(),
                )
            };
            layouts.iter().map(part_lines).collect::<Vec<_>>()
        };
    let mut parts: Vec<Part> = functions
        .iter()
        .collect::<Vec<_>>()
        .into_par_iter()
        .flat_map_iter(lines_of)
        .collect();
    parts.par_sort_unstable_by(|a, b| (&a.1, a.0).cmp(&(&b.1, b.0)));
    fdata.0 = parts;
}

/// The `.fdata` of a world that [`plugin`] has run in.
pub fn contents(world: &World) -> PendingFile<'_> {
    let (binary, inputs, Fdata(parts)) = (
        world.resource::<Binary>(),
        world.resource::<Inputs>(),
        world.resource(),
    );
    Box::new(move |out| write(binary, inputs, parts, out))
}

fn write(
    binary: &Binary,
    inputs: &Inputs,
    parts: &[Part],
    out: &mut (dyn Write + Send),
) -> io::Result<()> {
    let mut name_of: Vec<Option<&[u8]>> = vec![None; binary.functions().len()];
    parts
        .iter()
        .for_each(|(id, name, _)| name_of[id.index()] = Some(name));
    let side = |address: Option<Address>| match (
        address.and_then(|address| names::locate(binary, address)),
        address,
    ) {
        (Some((function, offset)), _) => {
            let name = name_of[function.id.index()]
                .map_or_else(|| names::first_name(binary, function), Cow::Borrowed);
            Side {
                symbol: Some(name),
                offset,
            }
        }
        (None, Some(data)) => match binary.symbols().data_at(data) {
            Some(symbol) => Side {
                symbol: Some(names::of_symbol(binary, symbol)),
                offset: data - symbol.address,
            },
            None => Side {
                symbol: None,
                offset: data.0,
            },
        },
        (None, None) => Side {
            symbol: None,
            offset: 0,
        },
    };
    let (memory, mut lines): (Vec<&Line>, Vec<&Line>) = parts
        .iter()
        .flat_map(|(.., lines)| lines)
        .partition(|line| line.kind == RecordKind::Memory);
    lines.extend(memory.into_iter().filter(|line| line.to.is_some()));
    let mut source = inputs.bound.profile.sources[0].clone();
    source.event = inputs.bound.profile.event().map(str::to_owned);
    let line_of = |line: &&Line| FdataLine {
        kind: line.kind,
        from: side(line.from),
        to: side(line.to),
        count: line.count,
        mispredicts: line.mispredicts,
    };
    write_fdata(&source, &lines, line_of, out)
}
