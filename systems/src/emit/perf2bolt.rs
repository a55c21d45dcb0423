//! Restates a profile as the `.fdata` that BOLT's converter, perf2bolt, would write.
//!
//! For a binary that BOLT rewrote, the lines are in terms of the original.

use std::borrow::Cow;
use std::io::{self, Write};

use bevy_ecs::prelude::*;
use dynoscope_schemas::{Address, BranchRecord, FunctionId, RecordKind};
use rayon::prelude::*;

use super::fdata::{self, FdataLine, Side};
use super::{PendingFile, summed_source, weighted_count};
use crate::binary::Binary;
use crate::bolt::recorded::{PartRecords, RecordedFunctions};
use crate::bolt::transfers;
use crate::bolt_model::graph::BoltGraph;
use crate::bolt_model::names;
use crate::core::counts::{CarryingRounder, add_to};
use crate::core::{Diagnostics, Engine, Stage};
use crate::count::instructions::InstructionSystems;
use crate::profile::Source;
use crate::resolve::records::Inputs;
use crate::resolve::translation::Translation;

pub fn plugin(engine: &mut Engine) {
    engine.provides::<Fdata>().add_pass(
        Stage::Infer,
        FdataSystems,
        convert.before(InstructionSystems),
    );
}

/// Inserts the [`Fdata`], in [`Stage::Infer`], while the functions still have their `Code`.
#[derive(SystemSet, Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct FdataSystems;

/// The lines of the file. Their addresses get names only as they are written, which saves memory.
#[derive(Resource)]
pub struct Fdata {
    binary: Binary,
    source: Source,
    /// In name order, as perf2bolt writes them.
    parts: Vec<PartLines>,
    translation: Option<Translation>,
}

/// The lines that are filed under one function or cold part.
struct PartLines {
    id: FunctionId,
    name: Box<[u8]>,
    lines: Box<[AddressLine]>,
}

/// A line whose ends are still addresses. `None` is `[unknown]`.
struct AddressLine {
    kind: RecordKind,
    from: Option<Address>,
    to: Option<Address>,
    count: i64,
    mispredicts: i64,
}

fn convert(
    binary: Res<Binary>,
    inputs: Res<Inputs>,
    functions: RecordedFunctions,
    diagnostics: Res<Diagnostics>,
    mut commands: Commands,
) {
    let translation = match Translation::of(&binary) {
        Ok(translation) => translation,
        Err(error) => return diagnostics.fail(error),
    };
    binary.symbols().index_names();
    let period = inputs.bound.profile.period().unwrap_or(1);
    let pages = binary.image().pages();
    let mut parts = functions.par_flat_map(|function| {
        pages.have_read(function.function.size as usize);
        lines_of_function(&binary, function, period, translation.as_ref())
    });
    parts.par_sort_unstable_by(|left, right| (&left.name, left.id).cmp(&(&right.name, right.id)));

    let mut source = summed_source(&inputs.bound.profile);
    source.is_bolted |= translation.is_some();
    commands.insert_resource(Fdata {
        binary: binary.clone(),
        source,
        parts,
        translation,
    });
}

fn lines_of_function(
    binary: &Binary,
    recorded: &PartRecords,
    period: i64,
    translation: Option<&Translation>,
) -> Vec<PartLines> {
    let records = &recorded.records;
    let strict = Some(recorded.structure);
    BoltGraph::of_parts(binary, recorded.function, recorded.code, strict, records)
        .iter()
        .map(|graph| PartLines {
            id: graph.part.id,
            name: names::first_name(binary, graph.part).into(),
            lines: lines_of_part(graph, records, period, translation),
        })
        .collect()
}

fn lines_of_part(
    graph: &BoltGraph,
    records: &[&BranchRecord],
    period: i64,
    translation: Option<&Translation>,
) -> Box<[AddressLine]> {
    let mut rounder = CarryingRounder::new(period);
    // A line is filed under its source or, if that is unknown, under its target.
    let is_filed_here =
        |from: Option<Address>| from.is_none_or(|from| transfers::belongs(graph, from));

    let transfers = match translation.and_then(|note| note.fragment(graph.part.address)) {
        Some(fragment) => transfers::of_rewritten_part(graph, records, &fragment.block_starts()),
        None => transfers::of_part(graph, records),
    };
    let branches = transfers
        .into_iter()
        .filter(|transfer| is_filed_here(transfer.from))
        .map(|transfer| AddressLine {
            kind: RecordKind::Branch,
            from: transfer.from,
            to: transfer.to,
            count: transfer.count,
            mispredicts: transfer.mispredicts,
        });
    let samples_and_accesses = records
        .iter()
        .filter(|record| matches!(record.kind, RecordKind::Sample | RecordKind::Memory))
        .filter(|record| is_filed_here(record.from.here()))
        .map(|record| AddressLine {
            kind: record.kind,
            from: record.from.here(),
            to: record.to.here(),
            count: weighted_count(record, &mut rounder),
            mispredicts: 0,
        })
        .filter(|line| line.count > 0);
    branches.chain(samples_and_accesses).collect()
}

impl Fdata {
    pub fn contents(&self) -> PendingFile<'_> {
        Box::new(|out| self.write(out))
    }

    fn write(&self, out: &mut (dyn Write + Send)) -> io::Result<()> {
        let namer = SideNamer::new(&self.binary, &self.parts);
        let lines = self.lines_in_order();
        if let Some(translation) = &self.translation {
            let lines = translated_lines(&lines, &namer, translation);
            return fdata::write(&self.source, &lines, FdataLine::clone, out);
        }
        let with_names = |line: &&AddressLine| FdataLine {
            kind: line.kind,
            from: namer.side(line.from),
            to: namer.side(line.to),
            count: line.count,
            mispredicts: line.mispredicts,
        };
        fdata::write(&self.source, &lines, with_names, out)
    }

    /// Memory lines go last, and only those whose data lies in the binary.
    fn lines_in_order(&self) -> Vec<&AddressLine> {
        let (memory, mut lines): (Vec<_>, Vec<_>) = self
            .parts
            .iter()
            .flat_map(|part| &part.lines)
            .partition(|line| line.kind == RecordKind::Memory);
        lines.extend(memory.into_iter().filter(|line| line.to.is_some()));
        lines
    }
}

/// Restates lines in the original's offsets, where several can become one.
fn translated_lines<'a>(
    lines: &[&AddressLine],
    namer: &SideNamer<'a>,
    translation: &Translation,
) -> Vec<FdataLine<'a>> {
    let binary = namer.binary;
    let side = |address: Option<Address>, is_branch: bool| {
        let Some((part, offset)) = address.and_then(|address| names::locate(binary, address))
        else {
            return namer.side(address);
        };
        let address = part.address + offset;
        let (start, offset) = match translation.fragment(part.address) {
            Some(fragment) if is_branch => {
                (fragment.parent, fragment.input_offset_of_branch(address))
            }
            Some(fragment) => (fragment.parent, fragment.input_offset(address)),
            None => (part.address, offset),
        };
        let function = binary.function_at(start).unwrap_or(part);
        Side {
            symbol: Some(names::name_with_file(binary, function)),
            offset,
        }
    };

    let translate = |line: &&AddressLine| FdataLine {
        kind: line.kind,
        from: side(line.from, line.kind == RecordKind::Branch),
        to: side(line.to, false),
        count: line.count,
        mispredicts: line.mispredicts,
    };
    let mut lines: Vec<FdataLine> = lines.par_iter().map(translate).collect();
    lines.par_sort_by(|left, right| left.key().cmp(&right.key()));
    lines.dedup_by(|later, earlier| {
        let is_same = later.key() == earlier.key();
        if is_same {
            add_to(&mut earlier.count, later.count);
            add_to(&mut earlier.mispredicts, later.mispredicts);
        }
        is_same
    });
    lines
}

/// Turns addresses into names and offsets.
struct SideNamer<'a> {
    binary: &'a Binary,
    /// By function: its name, if that has been spelled already.
    known_names: Vec<Option<&'a [u8]>>,
}

impl<'a> SideNamer<'a> {
    fn new(binary: &'a Binary, parts: &'a [PartLines]) -> Self {
        let mut known_names = vec![None; binary.functions().len()];
        for part in parts {
            known_names[part.id.index()] = Some(&*part.name);
        }
        Self {
            binary,
            known_names,
        }
    }

    fn side(&self, address: Option<Address>) -> Side<'a> {
        let Some(address) = address else {
            return Side {
                symbol: None,
                offset: 0,
            };
        };
        let Some((function, offset)) = names::locate(self.binary, address) else {
            return self.data_side(address);
        };

        let name = match self.known_names[function.id.index()] {
            Some(name) => Cow::Borrowed(name),
            None => names::first_name(self.binary, function),
        };
        Side {
            symbol: Some(name),
            offset,
        }
    }

    fn data_side(&self, address: Address) -> Side<'a> {
        match self.binary.symbols().data_at(address) {
            Some(symbol) => Side {
                symbol: Some(names::of_symbol(self.binary, symbol)),
                offset: address - symbol.address,
            },
            None => Side {
                symbol: None,
                offset: address.0,
            },
        }
    }
}
