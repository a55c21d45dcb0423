//! The `profiles` table.

use bevy_ecs::prelude::*;
use dynoscope_schemas::{ProfileKind, table};

use crate::count::{Fit, Quality, SAMPLE_SCALE, Tally};
use crate::profile::Ending;
use crate::resolve::records::Inputs;
use crate::tables::Tables;

table! {
    /// An input profile, as it bears on one binary.
    pub struct ProfileRow<'a> as "profiles" {
        /// The file or folder.
        path: &'a str,
        /// `fdata`, `preagg`, `yaml`, `perf`, `callgrind`, `branch_records`, or a plugin's name for
        /// its own.
        format: &'a str,
        /// `exact`, `branch_samples` or `plain_samples`.
        kind: &'static str,
        /// The sampled event.
        event: Option<&'a str>,
        /// Events between two samples, on average. Costs are multiplied by it, and counts never.
        period: Option<i64>,
        /// What one observation counts as in `executions`: 1,000 for a plain sample, else 1.
        scale: i64,
        /// Records in the whole profile; equal perf samples make one.
        records_read: i64,
        /// Those that fit this binary.
        records_attached: i64,
        /// The sum of the counts of all records.
        weight_read: i64,
        /// The sum of the counts of those that fit this binary.
        weight_attached: i64,
        /// Of the weight that is meant for this binary, the share that fits, 0 to 1.
        attached_share: Option<f64>,
        /// The share of flow that appears or vanishes inside functions, 0 to 1, over all profiles.
        flow_imbalance: Option<f64>,
        /// Observations per instruction in the blocks that make up 99% of the work, over all
        /// profiles.
        sample_density: Option<f64>,
        /// What `self_cost` counts: `instructions`, `nanoseconds`, the name of the sampled event,
        /// or `samples` if they have no period.
        cost_unit: &'a str,
        /// Whether mispredictions were recorded. If not they are null, or 0 where a column cannot
        /// be.
        has_mispredicts: bool,
        /// The exit status of the program. Null if a signal ended it, or `record` did not run it.
        exit_status: Option<i64>,
        /// The signal that ended the program.
        signal: Option<i64>,
        /// The build that `--recorded-on` named. The profiles then make one row.
        recorded_on: Option<&'a str>,
        /// Of what that build executed, the share that kept its code and its count, 0 to 1.
        carried_exact_share: Option<f64>,
        /// The share in changed code, whose counts were inferred.
        carried_inferred_share: Option<f64>,
        /// The share in functions that this build lacks.
        carried_lost_share: Option<f64>,
        /// Whether it was recorded on another build, and carried over by this run or an earlier.
        is_carried: bool,
    }
}

pub fn write_profiles(
    inputs: Res<Inputs>,
    fit: Res<Fit>,
    quality: Res<Quality>,
    tables: Res<Tables>,
) {
    let profile = &inputs.bound.profile;
    let mut read = vec![Tally::default(); profile.sources.len()];
    for record in &profile.records {
        read[record.source as usize].add(record.count);
    }
    let kind = quality.kind.unwrap_or(ProfileKind::Exact);
    let scale = if kind == ProfileKind::PlainSamples {
        SAMPLE_SCALE
    } else {
        1
    };

    let cost_unit = profile.cost_unit();
    let carried = profile.carried.as_ref();
    let rows = profile.sources.iter().enumerate().map(|(index, source)| {
        let fit = &fit.by_source[index];
        ProfileRow {
            path: &source.path,
            format: &source.format,
            kind: kind.label(),
            event: source.event.as_deref(),
            period: source.period,
            scale,
            records_read: read[index].records as i64,
            records_attached: fit.attached.records as i64,
            weight_read: read[index].weight,
            weight_attached: fit.attached.weight,
            attached_share: fit.share(),
            flow_imbalance: quality.flow_imbalance,
            sample_density: quality.sample_density,
            cost_unit: cost_unit.label(),
            has_mispredicts: quality.has_mispredicts,
            exit_status: source.ending.and_then(Ending::exit_status),
            signal: source.ending.and_then(Ending::signal),
            recorded_on: carried.map(|carried| carried.recorded_on.as_str()),
            carried_exact_share: carried.map(|carried| carried.shares.exact),
            carried_inferred_share: carried.map(|carried| carried.shares.inferred),
            carried_lost_share: carried.map(|carried| carried.shares.lost),
            is_carried: source.is_carried,
        }
    });
    tables.write(rows);
}
