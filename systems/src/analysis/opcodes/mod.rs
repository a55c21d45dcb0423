//! The opcode histogram, with each opcode's hottest places.

use std::cmp::Reverse;

use bevy_ecs::prelude::*;
use dynoscope_schemas::{Address, Executions, Instruction};
use rayon::prelude::*;
use rustc_hash::FxHashMap;

use crate::binary::Binary;
use crate::core::{Engine, Plugin, Stage};
use crate::count::instructions;

/// Keeps this many places for each opcode.
pub struct OpcodesPlugin(pub usize);

impl Plugin for OpcodesPlugin {
    fn build(&self, engine: &mut Engine) {
        engine
            .require(instructions::plugin)
            .insert_resource(Histogram::new(self.0))
            .add_systems(Stage::Analyze, count_opcodes);
    }
}

#[derive(Resource)]
pub struct Histogram {
    places: usize,
    opcodes: FxHashMap<&'static str, Opcode>,
}

#[derive(Default)]
pub struct Opcode {
    pub executions: i64,
    /// The hottest first, and among equals the lowest address.
    pub places: Vec<(Reverse<i64>, Address)>,
}

impl Histogram {
    pub(crate) fn new(places: usize) -> Self {
        Self {
            places,
            opcodes: FxHashMap::default(),
        }
    }

    pub(crate) fn add(&mut self, mnemonic: &'static str, place: Address, executions: i64) {
        let opcode = self.opcodes.entry(mnemonic).or_default();
        opcode.executions = opcode.executions.saturating_add(executions);
        let entry = (Reverse(executions), place);
        let rank = opcode.places.partition_point(|known| *known <= entry);
        if rank < self.places {
            opcode.places.insert(rank, entry);
            opcode.places.truncate(self.places);
        }
    }

    fn merge(mut self, other: Self) -> Self {
        for (mnemonic, more) in other.opcodes {
            let opcode = self.opcodes.entry(mnemonic).or_default();
            opcode.executions = opcode.executions.saturating_add(more.executions);
            opcode.places.extend(more.places);
            opcode.places.sort_unstable();
            opcode.places.truncate(self.places);
        }
        self
    }

    /// The most executed first.
    pub fn ranked(&self) -> Vec<(&'static str, &Opcode)> {
        let mut ranked: Vec<_> = self
            .opcodes
            .iter()
            .map(|(mnemonic, opcode)| (*mnemonic, opcode))
            .collect();
        ranked.sort_unstable_by_key(|(mnemonic, opcode)| (Reverse(opcode.executions), *mnemonic));
        ranked
    }
}

fn count_opcodes(
    binary: Res<Binary>,
    instructions: Query<(&Instruction, &Executions)>,
    mut histogram: ResMut<Histogram>,
) {
    const CHUNK: usize = 1 << 16;
    let places = histogram.places;
    let count = |(instructions, counts): (&[Instruction], &[Executions])| {
        let mut part = Histogram::new(places);
        for (instruction, executions) in instructions
            .iter()
            .zip(counts)
            .filter_map(|(it, count)| Some((it, count.get()?)))
        {
            if executions > 0 {
                part.add(
                    binary.mnemonic(instruction),
                    instruction.address(),
                    executions,
                );
            }
        }
        part
    };
    let tables: Vec<_> = instructions
        .contiguous_iter()
        .into_iter()
        .flatten()
        .collect();
    let chunks = tables.into_par_iter().flat_map(|(instructions, counts)| {
        instructions.par_chunks(CHUNK).zip(counts.par_chunks(CHUNK))
    });
    *histogram = chunks
        .map(count)
        .reduce(|| Histogram::new(places), Histogram::merge);
}
