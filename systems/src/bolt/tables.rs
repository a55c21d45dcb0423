//! The tables `bolt_skipped`, `bolt_icp` and `bolt_icp_departures`: what llvm-bolt would make of
//! our plans.

use bevy_ecs::prelude::*;
use dynoscope_schemas::tables::{DepartureRow, OptionsRow, SkippedRow};

use super::gap::skipped_functions;
use super::icp::{self, Advice, BoltSites};
use super::view::{self, BoltView};
use crate::analysis::promotion::{Options, Plan};
use crate::binary::Binary;
use crate::core::{Engine, Stage};
use crate::tables::Tables;

pub fn plugin(engine: &mut Engine) {
    engine.offer(view::plugin);
    engine.offer(icp::plugin);
    engine.offer(advice_plugin);
    engine
        .add_table_on_request::<SkippedRow>(write_skipped)
        .add_table_on_request::<OptionsRow>(write_options)
        .add_table_on_request::<DepartureRow>(write_departures);
}

#[derive(Resource)]
struct PlanAdvice(Advice);

#[derive(SystemSet, Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct AdviceSystems;

fn advice_plugin(engine: &mut Engine) {
    engine
        .provides::<PlanAdvice>()
        .add_pass(Stage::Analyze, AdviceSystems, find_advice);
}

fn find_advice(
    binary: Res<Binary>,
    sites: Res<BoltSites>,
    plan: Res<Plan>,
    options: Res<Options>,
    mut commands: Commands,
) {
    commands.insert_resource(PlanAdvice(sites.advice_for(&binary, &plan, &options)));
}

fn write_skipped(binary: Res<Binary>, view: Res<BoltView>, tables: Res<Tables>) {
    let skipped = skipped_functions(&view, &binary).into_iter();
    tables.write(skipped.map(|(id, reason)| SkippedRow {
        address: binary.function(id).address,
        reason,
    }));
}

fn write_options(advice: Res<PlanAdvice>, tables: Res<Tables>) {
    let PlanAdvice(advice) = &*advice;
    tables.write([OptionsRow {
        arguments: (!advice.arguments.is_empty()).then(|| advice.arguments.join("\n")),
        fewer_indirect_calls: advice.fewer_indirect_calls,
        caveat: advice.caveat.clone(),
    }]);
}

fn write_departures(advice: Res<PlanAdvice>, tables: Res<Tables>) {
    let PlanAdvice(advice) = &*advice;
    tables.write(advice.departures.iter().map(|departure| DepartureRow {
        address: departure.address,
        promoted: departure.is_promoted,
        promoted_executions: Some(departure.made_direct),
        reason: Some(&departure.reason),
    }));
}
