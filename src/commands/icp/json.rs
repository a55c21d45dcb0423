//! The promotion plan, or BOLT's, as JSON.

use bevy_ecs::world::World;
use dynoscope_schemas::KnownCounters;
use dynoscope_systems::analysis::dyno::Totals;
use dynoscope_systems::analysis::promotion::{Decision, Options, Plan, Site};
use dynoscope_systems::binary::Binary;
use dynoscope_systems::bolt::icp::{Advice, BoltSites};
use dynoscope_systems::bolt::view::BoltView;
use serde_json::{Value, json};

use crate::render::quality::ProfileQuality;
use crate::render::{counters_json, place_name};

pub fn plan(world: &World, advice: &Advice, options: &Options) -> Value {
    let binary = world.resource::<Binary>();
    let plan = world.resource::<Plan>();

    let quality = ProfileQuality::of(world);
    let mut sites = Vec::new();
    for planned in &plan.sites {
        let mut site = site_json(
            binary,
            &planned.site,
            &planned.decision,
            options,
            quality.has_mispredicts,
        );
        site["bolt_obstacle"] = json!(advice.obstacle_to(planned));
        sites.push(site);
    }
    let extra_sites: Value = advice.extra.iter().map(|address| address.0).collect();

    json!({
        "view": "true",
        "profile": quality,
        "sites": sites,
        "before": counters_json(quality.known(world.resource::<Totals>())),
        "after": counters_json(quality.known(&plan.after)),
        "bolt_options": advice.arguments,
        "bolt_caveat": advice.caveat,
        "bolt_extra_sites": extra_sites,
    })
}

pub fn bolt_view(world: &World, options: &Options) -> Value {
    let binary = world.resource::<Binary>();
    let view = world.resource::<BoltView>();
    let (decided, after) = world.resource::<BoltSites>().outcome(binary, view, options);
    // BOLT takes mispredictions that were not recorded for none.
    let has_mispredicts = true;
    let all_of = |counters| {
        counters_json(KnownCounters {
            counters,
            has_mispredicts,
        })
    };
    let sites: Value = decided
        .iter()
        .map(|(site, decision)| site_json(binary, site, decision, options, has_mispredicts))
        .collect();

    json!({
        "view": "bolt",
        "sites": sites,
        "before": all_of(&view.totals),
        "after": all_of(&after),
    })
}

fn site_json(
    binary: &Binary,
    site: &Site,
    decision: &Decision,
    options: &Options,
    has_mispredicts: bool,
) -> Value {
    let mut targets = Vec::new();
    for (rank, target) in decision.targets.iter().enumerate() {
        targets.push(json!({
            "address": target.address.map(|address| address.0),
            "name": place_name(binary, target.address),
            "executions": target.count,
            "mispredicts": has_mispredicts.then_some(target.mispredicts),
            "promoted": rank < decision.promoted,
            "reason": decision.reason_of(rank).label(),
        }));
    }

    json!({
        "address": site.address.0,
        "function": binary.name(site.function),
        "kind": site.kind.label(),
        "executions": site.total(),
        "promoted": decision.is_promoted(),
        "promoted_executions": decision.saved(),
        "reason": decision.reason.label(),
        "explanation": decision.explain(site, options),
        "load_eliminated": decision.eliminates_load,
        "targets": targets,
    })
}
