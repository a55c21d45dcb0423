//! The tables `icp_sites`, `icp_targets` and `icp_dyno_stats`.

use std::borrow::Cow;

use bevy_ecs::prelude::*;
use dynoscope_schemas::{Address, table};

use super::{Options, Plan, PlannedSite};
use crate::analysis::dyno::Totals;
use crate::analysis::source::SourceLines;
use crate::binary::{Binary, FunctionEntities};
use crate::count::Quality;
use crate::tables::Tables;

table! {
    /// An indirect call, indirect tail call or jump table that ran, and the verdict on promoting
    /// it.
    pub struct IcpSiteRow<'a> as "icp_sites" {
        /// The call or jump instruction.
        address: Address,
        /// Its function.
        function_address: Address,
        /// `call`, `tail_call` or `jump_table`.
        kind: &'static str,
        /// Transfers to all targets, those outside the binary included.
        executions: i64,
        /// Mispredictions among them.
        mispredicts: i64,
        /// Distinct targets.
        targets: i64,
        /// Whether any target is promoted.
        promoted: bool,
        /// How many are.
        promoted_targets: i64,
        /// Transfers that promotion makes direct.
        promoted_executions: i64,
        /// Their share of `executions`, 0 to 1.
        promoted_share: f64,
        /// `promoted`, or the rule that rejected the site.
        reason: &'static str,
        /// The rule with its numbers.
        explanation: String,
        /// Whether guards test vtables, so that the method need not be loaded.
        load_eliminated: bool,
        /// Why llvm-bolt cannot promote this site; null if it can.
        bolt_obstacle: Option<&'a str>,
        /// Its source file; for an inlined wrapper, the caller's.
        file: Option<&'a str>,
        /// The line in it.
        line: Option<i64>,
    }
}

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
            bolt_obstacle: planned.bolt_obstacle.as_deref(),
            file: frame.map(|frame| frame.file()),
            line: frame.and_then(|frame| frame.line()).map(i64::from),
        }
    }));
}

table! {
    /// One target of an indirect site.
    pub struct IcpTargetRow<'a> as "icp_targets" {
        /// The site.
        address: Address,
        /// Its place in the order of guards, from 1; targets outside the binary come last.
        rank: i64,
        /// The callee or block; null outside the binary.
        target_address: Option<Address>,
        /// The symbol of the function there.
        target_name: Option<Cow<'a, str>>,
        /// Transfers to it.
        executions: i64,
        /// Mispredictions among them.
        mispredicts: i64,
        /// `executions` as a share of the site's, 0 to 1.
        share: f64,
        /// `mispredicts` as a share of the site's executions, 0 to 1.
        mispredict_share: f64,
        /// Whether it gets a guard.
        promoted: bool,
        /// `promoted`, or the rule that left it out.
        reason: &'static str,
    }
}

pub fn write_targets(binary: Res<Binary>, plan: Res<Plan>, tables: Res<Tables>) {
    let mut rows = Vec::new();
    for PlannedSite { site, decision, .. } in &plan.sites {
        let total = site.total();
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
            });
        }
    }
    tables.write(rows);
}

table! {
    /// A counter of the whole binary, before and after promotion.
    pub struct IcpDynoStatRow as "icp_dyno_stats" {
        /// The counter's name.
        counter: &'static str,
        /// As in `dyno_stats`.
        before: i64,
        /// With every promoted site rewritten.
        value: i64,
        /// `value` less `before`.
        change: i64,
    }
}

pub fn write_dyno_stats(
    plan: Res<Plan>,
    totals: Res<Totals>,
    quality: Res<Quality>,
    tables: Res<Tables>,
) {
    let has_profile = quality.kind.is_some();
    if !has_profile {
        return;
    }
    tables.write(totals.iter().map(|(counter, before)| IcpDynoStatRow {
        counter: counter.label(),
        before,
        value: plan.after[counter],
        change: plan.after[counter].saturating_sub(before),
    }));
}

fn share(count: i64, total: i64) -> f64 {
    count as f64 / total.max(1) as f64
}
