//! The tables of the proposed order, and of what it saves.

use bevy_ecs::prelude::*;
use dynoscope_schemas::tables::{
    BlockLayoutRow, FootprintRow, FunctionLayoutRow, GainRow, LayoutDynoStatRow,
};
use dynoscope_schemas::{Block, Blocks, Function};

use super::{BlockLayout, FunctionLayout, LayoutGain};
use crate::analysis::dyno::Totals;
use crate::binary::Binary;
use crate::count::Quality;
use crate::tables::Tables;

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
    let known = totals
        .iter()
        .filter(|(_, before)| quality.is_telling(*before));
    tables.write(known.map(|(counter, before)| LayoutDynoStatRow {
        counter,
        before,
        value: gain.after[counter],
        change: gain.after[counter].saturating_sub(before),
        estimated: quality.is_estimated(),
    }));
}

pub fn write_gains(
    binary: Res<Binary>,
    gain: Res<LayoutGain>,
    quality: Res<Quality>,
    tables: Res<Tables>,
) {
    tables.write(gain.functions.iter().map(|function| GainRow {
        address: binary.function(function.id).address,
        branches_taken_before: function.branches_taken.before,
        branches_taken: function.branches_taken.after,
        unconditional_branches_before: function.unconditional_branches.before,
        unconditional_branches: function.unconditional_branches.after,
        cache_lines_before: function.cache_lines.before,
        cache_lines: function.cache_lines.after,
        cold_bytes: function.cold_bytes as i64,
        estimated: quality.is_estimated(),
    }));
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
