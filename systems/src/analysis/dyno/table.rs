//! The `dyno_stats` table.

use bevy_ecs::prelude::*;
use dynoscope_schemas::tables::DynoStatRow;

use super::Totals;
use crate::count::Quality;
use crate::tables::Tables;

pub fn write_dyno_stats(totals: Res<Totals>, quality: Res<Quality>, tables: Res<Tables>) {
    let has_profile = quality.kind.is_some();
    tables.write(
        quality
            .known(&totals)
            .iter()
            .map(|(counter, value)| DynoStatRow {
                counter,
                value: value.filter(|_| has_profile),
                estimated: quality.is_estimated(),
                unknown_functions: quality.unknown_functions as i64,
            }),
    );
}
