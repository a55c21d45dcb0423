//! The tables about indirect call promotion.

use bevy_ecs::prelude::*;
use dynoscope_schemas::tables::{IcpDynoStatRow, IcpSiteRow, IcpTargetRow};

use super::code_tables::file_and_line;
use crate::analysis::dyno::Totals;
use crate::analysis::promotion::{Options, Plan, PlannedSite};
use crate::analysis::source::Sources;
use crate::binary::Binary;
use crate::count::Quality;
use crate::tables::Tables;

pub fn all(
    binary: Res<Binary>,
    plan: Res<Plan>,
    options: Res<Options>,
    totals: Res<Totals>,
    quality: Res<Quality>,
    sources: Res<Sources>,
    tables: Res<Tables>,
) {
    let share = |count: i64, total: i64| count as f64 / total.max(1) as f64;
    tables.write(plan.sites.iter().map(
        |PlannedSite {
             site,
             decision,
             bolt_obstacle,
         }| {
            let (file, line) = file_and_line(
                sources
                    .of(site.function)
                    .and_then(|lines| lines.site(site.address)),
            );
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
                explanation: decision.explain(site, &options),
                load_eliminated: decision.eliminates_load,
                bolt_obstacle: bolt_obstacle.as_deref(),
                file,
                line,
            }
        },
    ));
    let binary = &*binary;
    tables.write(
        plan.sites
            .iter()
            .flat_map(|PlannedSite { site, decision, .. }| {
                let total = site.total();
                decision
                    .targets
                    .iter()
                    .enumerate()
                    .map(move |(rank, target)| IcpTargetRow {
                        address: site.address,
                        rank: rank as i64 + 1,
                        target_address: target.address,
                        target_name: target
                            .address
                            .and_then(|address| binary.function_at(address))
                            .map(|function| binary.name(function.id)),
                        executions: target.count,
                        mispredicts: target.mispredicts,
                        share: share(target.count, total),
                        mispredict_share: share(target.mispredicts, total),
                        promoted: rank < decision.promoted,
                        reason: decision.reason_of(rank).label(),
                    })
            }),
    );
    let row = |(counter, before)| {
        let value: i64 = plan.after[counter];
        IcpDynoStatRow {
            counter: dynoscope_schemas::Counter::label(counter),
            before,
            value,
            change: value.saturating_sub(before),
        }
    };
    tables.write(totals.iter().filter(|_| quality.kind.is_some()).map(row));
}
