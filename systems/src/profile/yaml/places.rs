//! Says where the numbered blocks of a function are.
//!
//! The low 16 bits of a block's hash are its offset in the function, which places it whatever BOLT
//! made of the code. Without hashes, the numbers must be matched with a model of BOLT's blocks.

use std::collections::{BTreeMap, BTreeSet};

use super::document::{YamlBlock, YamlFunction};
use crate::profile::model::{BlockExtent, BlockOffset, Location, Space, Spaces};

pub enum BlockPlaces {
    ByOffset(OffsetPlaces),
    ByNumber { space: u32 },
}

pub struct OffsetPlaces {
    symbol_space: u32,
    ends_space: u32,
    offsets_by_id: BTreeMap<u32, u32>,
    /// The offsets at which the block before certainly ends.
    limits: BTreeSet<u32>,
}

impl BlockPlaces {
    pub fn of(function: &YamlFunction, spaces: &mut Spaces) -> Self {
        let name = function.name.as_bytes();
        let Some(offsets_by_id) = block_offsets(function) else {
            let space = spaces.intern(Space::Blocks {
                function: name.into(),
                count: function.block_count,
            });
            return Self::ByNumber { space };
        };

        let ordinary = function.blocks.iter().filter(|block| !is_lone_call(block));
        Self::ByOffset(OffsetPlaces {
            symbol_space: spaces.symbol(name),
            ends_space: spaces.intern(Space::BlockEnds(name.into())),
            limits: ordinary.map(|block| offsets_by_id[&block.id]).collect(),
            offsets_by_id,
        })
    }

    pub fn start_of(&self, block: u32) -> Location {
        self.offset_in(block, 0)
    }

    pub fn offset_in(&self, block: u32, offset: u32) -> Location {
        match self {
            Self::ByNumber { space } => numbered(*space, block, Some(offset)),
            Self::ByOffset(places) => Location {
                space: places.symbol_space,
                offset: u64::from(places.start_of(block)) + u64::from(offset),
            },
        }
    }

    /// The instruction that a block's edges leave from.
    pub fn branch_of(&self, block: u32) -> Location {
        let places = match self {
            Self::ByNumber { space } => return numbered(*space, block, None),
            Self::ByOffset(places) => places,
        };
        let start = places.start_of(block);
        let mut later = places.limits.range(start.saturating_add(1)..);
        let limit = later.next().copied().unwrap_or(u32::MAX);
        Location {
            space: places.ends_space,
            offset: BlockExtent { start, limit }.pack(),
        }
    }
}

impl OffsetPlaces {
    /// Only an edge that was never taken leads to a block that is not listed.
    fn start_of(&self, block: u32) -> u32 {
        self.offsets_by_id.get(&block).copied().unwrap_or(u32::MAX)
    }
}

fn numbered(space: u32, block: u32, offset: Option<u32>) -> Location {
    let offset = BlockOffset { block, offset }.pack();
    Location { space, offset }
}

/// Returns `None` unless the hashes place every block that ran.
fn block_offsets(function: &YamlFunction) -> Option<BTreeMap<u32, u32>> {
    let blocks: BTreeMap<u32, &YamlBlock> = function
        .blocks
        .iter()
        .map(|block| (block.id, block))
        .collect();
    if blocks.values().any(|block| block.hash == 0) {
        return None;
    }

    // Blocks are numbered in address order, which supplies the bits that a hash lacks.
    let mut offsets = BTreeMap::new();
    let mut previous: u32 = 0;
    for block in blocks.values().filter(|block| !is_lone_call(block)) {
        let distance = (block.hash as u16).wrapping_sub(previous as u16);
        previous = previous.checked_add(distance.into())?;
        offsets.insert(block.id, previous);
    }

    for block in blocks.values() {
        let source = offsets.get(&block.id).copied().unwrap_or(0);
        for edge in block.successors.iter().filter(|edge| edge.count > 0) {
            let target = blocks.get(&edge.target_block)?;
            offsets
                .entry(target.id)
                .or_insert(nearest_offset(target, source));
        }
    }
    for block in blocks.values() {
        offsets.entry(block.id).or_insert(nearest_offset(block, 0));
    }
    Some(offsets)
}

/// BOLT gives a conditional tail call a block of its own, which is numbered after all others and
/// has the offset of the branch.
fn is_lone_call(block: &YamlBlock) -> bool {
    block.instructions == 1 && block.successors.is_empty() && !block.calls.is_empty()
}

/// Of the offsets that a block's hash allows, the nearest to another.
fn nearest_offset(block: &YamlBlock, near: u32) -> u32 {
    let low_bits = block.hash as u16;
    let distance = low_bits.wrapping_sub(near as u16) as i16;
    near.checked_add_signed(distance.into())
        .unwrap_or(low_bits.into())
}
