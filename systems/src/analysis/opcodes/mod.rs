//! How often each opcode ran, and where most.

mod histogram;

use bevy_ecs::prelude::*;
use dynoscope_schemas::{Address, Executions, Instruction, table};
use rayon::prelude::*;

pub use self::histogram::{Histogram, Opcode, OpcodePlace};
use crate::binary::Binary;
use crate::core::{Engine, Stage};
use crate::tables::Tables;

const INSTRUCTIONS_PER_CHUNK: usize = 1 << 16;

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

table! {
    /// A mnemonic that ran.
    pub struct OpcodeRow as "opcodes" {
        /// As in `instructions`.
        mnemonic: &'static str,
        /// Executions of all instructions with it.
        executions: i64,
        /// The instruction with it that ran most.
        hottest_address: Address,
        /// How often that one ran.
        hottest_executions: i64,
    }
}

fn count_opcodes(
    binary: Res<Binary>,
    options: Res<OpcodeOptions>,
    instructions: Query<(&Instruction, &Executions)>,
    mut histogram: ResMut<Histogram>,
) {
    let count_chunk = |(instructions, counts): (&[Instruction], &[Executions])| {
        let mut partial = Histogram::new(options.places);
        for (instruction, executions) in instructions.iter().zip(counts) {
            if let Some(executions) = executions.get()
                && executions > 0
            {
                partial.add(
                    binary.mnemonic(instruction),
                    instruction.address(),
                    executions,
                );
            }
        }
        partial
    };
    // Order does not matter here, so the components are read as they lie in memory.
    let columns: Vec<_> = instructions
        .contiguous_iter()
        .into_iter()
        .flatten()
        .collect();
    *histogram = columns
        .into_par_iter()
        .flat_map(|(instructions, counts)| {
            let instructions = instructions.par_chunks(INSTRUCTIONS_PER_CHUNK);
            instructions.zip(counts.par_chunks(INSTRUCTIONS_PER_CHUNK))
        })
        .map(count_chunk)
        .reduce(|| Histogram::new(options.places), Histogram::merge);
}

fn write_opcodes(histogram: Res<Histogram>, tables: Res<Tables>) {
    let rows = histogram.ranked().into_iter().filter_map(|opcode| {
        let hottest = opcode.places.first()?;
        Some(OpcodeRow {
            mnemonic: opcode.mnemonic,
            executions: opcode.executions,
            hottest_address: hottest.address,
            hottest_executions: hottest.executions,
        })
    });
    tables.write(rows);
}
