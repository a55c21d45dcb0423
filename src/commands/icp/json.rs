//! The promotion plan, or BOLT's, as JSON.

use bevy_ecs::world::World;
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

    let mut sites = Vec::new();
    for planned in &plan.sites {
        let mut site = site_json(binary, &planned.site, &planned.decision, options);
        site["bolt_obstacle"] = json!(advice.obstacle_to(planned));
        sites.push(site);
    }
    let extra_sites: Value = advice.extra.iter().map(|address| address.0).collect();

    json!({
        "view": "true",
        "profile": ProfileQuality::of(world),
        "sites": sites,
        "before": counters_json(world.resource::<Totals>()),
        "after": counters_json(&plan.after),
        "bolt_options": advice.arguments,
        "bolt_caveat": advice.caveat,
        "bolt_extra_sites": extra_sites,
    })
}

pub fn bolt_view(world: &World, options: &Options) -> Value {
    let binary = world.resource::<Binary>();
    let view = world.resource::<BoltView>();
    let (decided, after) = world.resource::<BoltSites>().outcome(binary, view, options);
    let sites: Value = decided
        .iter()
        .map(|(site, decision)| site_json(binary, site, decision, options))
        .collect();

    json!({
        "view": "bolt",
        "sites": sites,
        "before": counters_json(&view.totals),
        "after": counters_json(&after),
    })
}

fn site_json(binary: &Binary, site: &Site, decision: &Decision, options: &Options) -> Value {
    let mut targets = Vec::new();
    for (rank, target) in decision.targets.iter().enumerate() {
        targets.push(json!({
            "address": target.address.map(|address| address.0),
            "name": place_name(binary, target.address),
            "executions": target.count,
            "mispredicts": target.mispredicts,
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
