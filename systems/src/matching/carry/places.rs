//! Where each instruction of the old build is in the new one.

use dynoscope_schemas::Address;
use rayon::prelude::*;

use crate::binary::StartIndex;

#[derive(Clone, Copy)]
pub struct Place {
    pub old: Address,
    pub new: Address,
    /// How far the old count should hold there, 0 to 1. With 0, it is merely somewhere near.
    pub confidence: f32,
    /// Whether the old count is the one that stands for the new block.
    pub is_anchor: bool,
    /// Whether its block's code is unchanged.
    pub is_unchanged: bool,
}

impl Place {
    pub const fn certain(old: Address, new: Address) -> Self {
        Self {
            old,
            new,
            confidence: 1.0,
            is_anchor: false,
            is_unchanged: true,
        }
    }
}

/// The places of the old instructions that go to one new function.
pub struct FunctionPlaces {
    pub places: Vec<Place>,
    /// Whether the function is the same but for addresses and padding.
    pub is_copy: bool,
}

/// All places, in the order of the old addresses.
pub struct Places {
    places: Vec<Place>,
    /// Each instruction is looked up several times.
    index: StartIndex,
}

impl Places {
    pub fn join(functions: Vec<Vec<Place>>) -> Self {
        let mut places = Vec::with_capacity(functions.iter().map(Vec::len).sum());
        places.extend(functions.into_iter().flatten());
        places.par_sort_unstable_by_key(|place| place.old);
        let index = StartIndex::new(places.iter().map(|place| place.old).collect());
        Self { places, index }
    }

    /// Of the instruction that starts at an address.
    pub fn of(&self, old: Address) -> Option<&Place> {
        self.at_or_before(old).filter(|place| place.old == old)
    }

    pub fn at_or_before(&self, old: Address) -> Option<&Place> {
        Some(&self.places[self.index.last_before(old)?])
    }
}
