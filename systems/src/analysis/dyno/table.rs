//! The `dyno_stats` table.

use bevy_ecs::prelude::*;
use dynoscope_schemas::table;

use super::Totals;
use crate::count::Quality;
use crate::tables::Tables;

table! {
    /// A counter of the whole binary, in the true view.
    pub struct DynoStatRow as "dyno_stats" {
        /// The counter's name.
        counter: &'static str,
        /// Its sum over the functions whose counts are known. Null without a profile, and for
        /// mispredicts if it does not record them.
        value: Option<i64>,
        /// Whether it comes from samples, or from another build.
        estimated: bool,
        /// How many functions ran but are left out, because their counts are unknown or stale.
        unknown_functions: i64,
    }
}

pub fn write_dyno_stats(totals: Res<Totals>, quality: Res<Quality>, tables: Res<Tables>) {
    let has_profile = quality.kind.is_some();
    tables.write(
        quality
            .known(&totals)
            .iter()
            .map(|(counter, value)| DynoStatRow {
                counter: counter.label(),
                value: value.filter(|_| has_profile),
                estimated: quality.is_estimated(),
                unknown_functions: quality.unknown_functions as i64,
            }),
    );
}
