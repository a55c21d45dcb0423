//! Executions by opcode, with the hottest few places of each.

use std::cmp::Reverse;

use bevy_ecs::prelude::*;
use dynoscope_schemas::Address;
use rustc_hash::FxHashMap;

/// The opcodes that ran.
#[derive(Resource)]
pub struct Histogram {
    places_kept: usize,
    opcodes: FxHashMap<&'static str, Opcode>,
}

/// All instructions with one mnemonic.
#[non_exhaustive]
pub struct Opcode {
    /// As in the `instructions` table.
    pub mnemonic: &'static str,
    /// How often they ran.
    pub executions: i64,
    /// The hottest of them, and among equals the one at the lowest address.
    pub places: Vec<OpcodePlace>,
}

/// An instruction that ran.
#[derive(Clone, Copy)]
#[non_exhaustive]
pub struct OpcodePlace {
    /// Its first byte.
    pub address: Address,
    /// How often it ran.
    pub executions: i64,
}

impl OpcodePlace {
    fn rank(&self) -> (Reverse<i64>, Address) {
        (Reverse(self.executions), self.address)
    }
}

impl Histogram {
    pub(crate) fn new(places_kept: usize) -> Self {
        Self {
            places_kept,
            opcodes: FxHashMap::default(),
        }
    }

    /// The most executed first.
    pub fn ranked(&self) -> Vec<&Opcode> {
        let mut ranked: Vec<&Opcode> = self.opcodes.values().collect();
        ranked.sort_unstable_by_key(|opcode| (Reverse(opcode.executions), opcode.mnemonic));
        ranked
    }

    pub(crate) fn add(&mut self, mnemonic: &'static str, address: Address, executions: i64) {
        let places_kept = self.places_kept;
        let opcode = self.opcode(mnemonic);
        opcode.executions = opcode.executions.saturating_add(executions);

        let place = OpcodePlace {
            address,
            executions,
        };
        let position = opcode
            .places
            .partition_point(|known| known.rank() <= place.rank());
        if position < places_kept {
            opcode.places.insert(position, place);
            opcode.places.truncate(places_kept);
        }
    }

    pub(super) fn merge(mut self, other: Self) -> Self {
        let places_kept = self.places_kept;
        for more in other.opcodes.into_values() {
            let opcode = self.opcode(more.mnemonic);
            opcode.executions = opcode.executions.saturating_add(more.executions);
            opcode.places.extend(more.places);
            opcode.places.sort_unstable_by_key(OpcodePlace::rank);
            opcode.places.truncate(places_kept);
        }
        self
    }

    fn opcode(&mut self, mnemonic: &'static str) -> &mut Opcode {
        self.opcodes.entry(mnemonic).or_insert_with(|| Opcode {
            mnemonic,
            executions: 0,
            places: Vec::new(),
        })
    }
}
