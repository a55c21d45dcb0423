//! The tables `icp_sites`, `icp_targets` and `icp_dyno_stats`.

use bevy_ecs::prelude::*;
use dynoscope_schemas::tables::{IcpDynoStatRow, IcpSiteRow, IcpTargetRow};

use super::target_lines::TargetLines;
use super::{Decision, Options, Plan, PlannedSite, Site, Target};
use crate::analysis::dyno::Totals;
use crate::analysis::source::SourceLines;
use crate::binary::{Binary, FunctionEntities};
use crate::count::Quality;
use crate::tables::Tables;

pub fn write_sites(
    binary: Res<Binary>,
    plan: Res<Plan>,
    options: Res<Options>,
    entities: Res<FunctionEntities>,
    lines: Query<&SourceLines>,
    tables: Res<Tables>,
) {
    tables.write(plan.sites.iter().map(|planned| {
        let PlannedSite { site, decision, .. } = planned;
        let lines = lines.get(entities.get(site.function)).ok();
        let frame = lines.and_then(|lines| lines.site(site.address));
        IcpSiteRow {
            bolt_obstacle: planned.bolt_obstacle.as_deref(),
            file: frame.map(|frame| frame.file()),
            line: frame.and_then(|frame| frame.line()).map(i64::from),
            ..site_row(&binary, site, decision, &options)
        }
    }));
}

/// A site's row, without its line and what BOLT makes of it.
pub fn site_row(
    binary: &Binary,
    site: &Site,
    decision: &Decision,
    options: &Options,
) -> IcpSiteRow<'static> {
    IcpSiteRow {
        address: site.address,
        function_address: binary.function(site.function).address,
        kind: site.kind.label(),
        executions: site.total(),
        mispredicts: site.mispredicts(),
        targets: site.targets.len() as i64,
        promoted: decision.is_promoted(),
        promoted_targets: decision.promoted as i64,
        promoted_executions: decision.saved(),
        promoted_share: share(decision.saved(), site.total()),
        reason: decision.reason.label(),
        explanation: decision.explain(site, options),
        load_eliminated: decision.eliminates_load,
        bolt_obstacle: None,
        file: None,
        line: None,
    }
}

pub fn write_targets(
    binary: Res<Binary>,
    plan: Res<Plan>,
    lines: TargetLines,
    tables: Res<Tables>,
) {
    tables.write(plan.sites.iter().flat_map(|planned| {
        let mut rows = target_rows(&binary, &planned.site, &planned.decision);
        for row in &mut rows {
            let frame = row
                .target_address
                .and_then(|target| lines.of(&planned.site, target));
            row.file = frame.map(|frame| frame.file());
            row.line = frame.and_then(|frame| frame.line()).map(i64::from);
        }
        rows
    }));
}

/// The rows of a site's targets, without their lines.
pub fn target_rows<'a>(
    binary: &'a Binary,
    site: &Site,
    decision: &Decision,
) -> Vec<IcpTargetRow<'a>> {
    let total = site.total();
    let mut rows = Vec::new();
    for (rank, target) in decision.targets.iter().enumerate() {
        let function = target
            .address
            .and_then(|address| binary.function_at(address));
        rows.push(IcpTargetRow {
            address: site.address,
            rank: rank as i64 + 1,
            target_address: target.address,
            target_name: function.map(|function| binary.name(function.id)),
            executions: target.count,
            mispredicts: target.mispredicts,
            share: share(target.count, total),
            mispredict_share: share(target.mispredicts, total),
            promoted: rank < decision.promoted,
            reason: decision.reason_of(rank).label(),
            file: None,
            line: None,
            case_values: case_values_text(target),
        });
    }
    rows
}

fn case_values_text(target: &Target) -> Option<String> {
    let values: Vec<String> = target.case_values.iter().map(i64::to_string).collect();
    (!values.is_empty()).then(|| values.join(", "))
}

pub fn write_dyno_stats(
    plan: Res<Plan>,
    totals: Res<Totals>,
    quality: Res<Quality>,
    tables: Res<Tables>,
) {
    let has_profile = quality.kind.is_some();
    if !has_profile || quality.is_rough {
        return;
    }
    tables.write(totals.iter().map(|(counter, before)| IcpDynoStatRow {
        counter,
        before,
        value: plan.after[counter],
        change: plan.after[counter].saturating_sub(before),
    }));
}

fn share(count: i64, total: i64) -> f64 {
    count as f64 / total.max(1) as f64
}
