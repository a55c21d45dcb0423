//! The tables of the proposed order, and of what it saves.

use bevy_ecs::prelude::*;
use dynoscope_schemas::{Address, Block, Blocks, Function, table};

use super::{BlockLayout, FunctionLayout, LayoutGain};
use crate::analysis::dyno::Totals;
use crate::binary::Binary;
use crate::count::Quality;
use crate::tables::Tables;

table! {
    /// A block of a function that ran, in its proposed place. Written only if `--tables` asks.
    pub struct BlockLayoutRow as "block_layout" {
        /// Where the block is now.
        address: Address,
        /// Its function.
        function_address: Address,
        /// Its place in the function, from 0 for the entry.
        position: i64,
        /// Whether it is to be split off, because it did not run. Such blocks come last.
        cold: bool,
    }
}

pub fn write_blocks(
    functions: Query<(&Function, (&Blocks, &BlockLayout))>,
    blocks: Query<&Block>,
    tables: Res<Tables>,
) {
    tables.write_by_function(
        functions,
        |(members, _)| members.len(),
        |function, (members, layout), rows| {
            for (position, block) in layout.hot().iter().chain(layout.cold()).enumerate() {
                if let Some(entity) = members.get(*block as usize)
                    && let Ok(block) = blocks.get(entity)
                {
                    rows.push(&BlockLayoutRow {
                        address: block.address,
                        function_address: function.address,
                        position: position as i64,
                        cold: position >= layout.hot().len(),
                    });
                }
            }
        },
    );
}

table! {
    /// A function or cold part that ran, in its proposed place. Written only if `--tables` asks.
    pub struct FunctionLayoutRow as "function_layout" {
        /// Where it is now.
        address: Address,
        /// Its place in the binary, from 0.
        position: i64,
    }
}

pub fn write_functions(binary: Res<Binary>, layout: Res<FunctionLayout>, tables: Res<Tables>) {
    tables.write(
        layout
            .iter()
            .zip(0..)
            .map(|(id, position)| FunctionLayoutRow {
                address: binary.function(*id).address,
                position,
            }),
    );
}

table! {
    /// A counter of the whole binary, before and after layout. Written only if `--tables` asks.
    pub struct LayoutDynoStatRow as "layout_dyno_stats" {
        /// The counter's name. Mispredictions are carried over unchanged.
        counter: &'static str,
        /// As in `dyno_stats`.
        before: i64,
        /// With the blocks in the order of `block_layout`.
        value: i64,
        /// `value` less `before`.
        change: i64,
    }
}

pub fn write_dyno_stats(
    gain: Res<LayoutGain>,
    totals: Res<Totals>,
    quality: Res<Quality>,
    tables: Res<Tables>,
) {
    let has_profile = quality.kind.is_some();
    if !has_profile {
        return;
    }
    tables.write(totals.iter().map(|(counter, before)| LayoutDynoStatRow {
        counter: counter.label(),
        before,
        value: gain.after[counter],
        change: gain.after[counter].saturating_sub(before),
    }));
}

table! {
    /// What layout saves in a function that ran. Written only if `--tables` asks.
    pub struct GainRow as "layout_gains" {
        /// Where the function is now.
        address: Address,
        /// As in `functions`.
        branches_taken_before: i64,
        /// With its blocks in the order of `block_layout`.
        branches_taken: i64,
        /// As in `functions`.
        unconditional_branches_before: i64,
        /// With its blocks in that order.
        unconditional_branches: i64,
        /// The 64-byte lines that hold its blocks that ran.
        cache_lines_before: i64,
        /// With its blocks in that order.
        cache_lines: i64,
        /// The size of its blocks that never ran.
        cold_bytes: i64,
    }
}

pub fn write_gains(binary: Res<Binary>, gain: Res<LayoutGain>, tables: Res<Tables>) {
    tables.write(gain.functions.iter().map(|function| GainRow {
        address: binary.function(function.id).address,
        branches_taken_before: function.branches_taken.before,
        branches_taken: function.branches_taken.after,
        unconditional_branches_before: function.unconditional_branches.before,
        unconditional_branches: function.unconditional_branches.after,
        cache_lines_before: function.cache_lines.before,
        cache_lines: function.cache_lines.after,
        cold_bytes: function.cold_bytes as i64,
    }));
}

table! {
    /// The memory that holds a binary's blocks that ran. Written only if `--tables` asks.
    pub struct FootprintRow as "layout_footprint" {
        /// Pages of 4 KiB, as it is.
        pages_before: i64,
        /// With only the functions in order, which a linker can do.
        pages_by_function_order: i64,
        /// With the blocks in order too.
        pages: i64,
        /// Cache lines of 64 bytes, as it is.
        cache_lines_before: i64,
        /// With only the functions in order.
        cache_lines_by_function_order: i64,
        /// With the blocks in order too.
        cache_lines: i64,
    }
}

pub fn write_footprint(gain: Res<LayoutGain>, quality: Res<Quality>, tables: Res<Tables>) {
    let row = FootprintRow {
        pages_before: gain.footprint_before.pages,
        pages_by_function_order: gain.footprint_after_function_order.pages,
        pages: gain.footprint_after.pages,
        cache_lines_before: gain.footprint_before.cache_lines,
        cache_lines_by_function_order: gain.footprint_after_function_order.cache_lines,
        cache_lines: gain.footprint_after.cache_lines,
    };
    let has_profile = quality.kind.is_some();
    tables.write(has_profile.then_some(row));
}
