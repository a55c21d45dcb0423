//! The `profiles` table.

use bevy_ecs::prelude::*;
use dynoscope_schemas::ProfileKind;
use dynoscope_schemas::tables::ProfileRow;

use crate::count::RecordFit;
use crate::count::{Fit, Quality, SAMPLE_SCALE};
use crate::profile::Ending;
use crate::profile::Profile;
use crate::resolve::records::Inputs;
use crate::tables::Tables;

pub fn write_profiles(
    inputs: Res<Inputs>,
    fit: Res<Fit>,
    quality: Res<Quality>,
    tables: Res<Tables>,
) {
    tables.write(profile_rows(
        &inputs.bound.profile,
        &fit.by_source,
        &quality,
    ));
}

/// `fits` has an entry for each source.
pub fn profile_rows<'a>(
    profile: &'a Profile,
    fits: &[RecordFit],
    quality: &Quality,
) -> Vec<ProfileRow<'a>> {
    let kind = quality.kind.unwrap_or(ProfileKind::Exact);
    let scale = if kind == ProfileKind::PlainSamples {
        SAMPLE_SCALE
    } else {
        1
    };

    let cost_unit = profile.cost_unit();
    let carried = profile.carried.as_ref();
    let rows = profile.sources.iter().enumerate().map(|(index, source)| {
        let fit = &fits[index];
        ProfileRow {
            path: &source.path,
            format: &source.format,
            kind,
            event: source.event.as_deref(),
            period: source.period,
            scale,
            records_read: source.records,
            records_attached: fit.attached.records as i64,
            weight_read: source.weight,
            weight_attached: fit.attached.weight,
            attached_share: fit.share(),
            flow_imbalance: quality.flow_imbalance,
            sample_density: quality.sample_density,
            cost_unit: cost_unit.label().to_owned(),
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
    rows.collect()
}
