//! How often each opcode ran, and where most.

mod histogram;

use bevy_ecs::prelude::*;
use dynoscope_schemas::tables::OpcodeRow;
use dynoscope_schemas::{Function, FunctionId, Hits};
use rayon::prelude::*;

pub use self::histogram::{Histogram, Opcode, OpcodePlace};
use crate::binary::Binary;
use crate::core::{Engine, Stage};
use crate::count::{DecodedCode, Quality};
use crate::tables::Tables;

const FUNCTIONS_PER_CHUNK: usize = 256;

pub fn plugin(engine: &mut Engine) {
    engine
        .provides::<Histogram>()
        .insert_resource(OpcodeOptions { places: 1 })
        .insert_resource(Histogram::new(0))
        .add_pass(Stage::Analyze, OpcodeSystems, count_opcodes)
        .add_table::<OpcodeRow>(write_opcodes);
}

/// Fills in the [`Histogram`], in [`Stage::Analyze`].
#[derive(SystemSet, Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct OpcodeSystems;

#[derive(Resource)]
pub struct OpcodeOptions {
    /// How many of its hottest places to keep for each opcode.
    pub places: usize,
}

fn count_opcodes(
    binary: Res<Binary>,
    options: Res<OpcodeOptions>,
    functions: Query<(&Function, &Hits)>,
    decoded: DecodedCode,
    mut histogram: ResMut<Histogram>,
) {
    let empty = || Histogram::new(options.places);
    let add_function = |mut partial: Histogram, id: FunctionId| {
        for (instruction, executions) in decoded.counted(id).iter() {
            if let Some(executions) = executions.get()
                && executions > 0
            {
                let mnemonic = binary.mnemonic(instruction);
                partial.add(mnemonic, instruction.address(), executions);
            }
        }
        partial
    };
    let ran: Vec<FunctionId> = (functions.iter())
        .filter(|(_, hits)| hits.has_run())
        .map(|(function, _)| function.id)
        .collect();
    *histogram = ran
        .into_par_iter()
        .with_min_len(FUNCTIONS_PER_CHUNK)
        .fold(empty, add_function)
        .reduce(empty, Histogram::merge);
}

fn write_opcodes(histogram: Res<Histogram>, quality: Res<Quality>, tables: Res<Tables>) {
    let rows = histogram.ranked().into_iter().filter_map(|opcode| {
        let hottest = opcode.places.first()?;
        Some(OpcodeRow {
            mnemonic: opcode.mnemonic,
            executions: opcode.executions,
            hottest_address: hottest.address,
            hottest_executions: hottest.executions,
            estimated: quality.is_estimated(),
        })
    });
    tables.write(rows);
}
