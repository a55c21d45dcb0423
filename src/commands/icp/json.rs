//! The promotion plan, or BOLT's, as JSON.

use bevy_ecs::world::World;
use dynoscope_schemas::KnownCounters;
use dynoscope_systems::analysis::dyno::Totals;
use dynoscope_systems::analysis::promotion::{Options, Verdict};
use dynoscope_systems::binary::Binary;
use dynoscope_systems::bolt::icp::BoltSites;
use dynoscope_systems::bolt::view::BoltView;
use serde_json::{Value, json};

use super::outcome::Outcome;
use crate::render::quality::ProfileQuality;
use crate::render::{counters_json, place_name};

pub fn plan(world: &World, outcome: &Outcome) -> Value {
    let binary = world.resource::<Binary>();
    let quality = ProfileQuality::of(world);
    let advice = outcome.advice.as_ref();
    let mut sites = Vec::new();
    for verdict in &outcome.sites {
        let mut site = site_json(binary, verdict, quality.has_mispredicts);
        site["bolt_obstacle"] = json!(match advice {
            Some(advice) => advice.obstacle_to(verdict),
            None => verdict.bolt_obstacle.as_deref(),
        });
        sites.push(site);
    }
    let extra_sites = advice.map(|advice| Value::from_iter(advice.extra.iter().map(|site| site.0)));

    json!({
        "view": "true",
        "profile": quality,
        "sites": sites,
        "before": counters_json(quality.known(world.resource::<Totals>())),
        "after": counters_json(quality.known(&outcome.after)),
        "bolt_options": advice.map(|advice| &advice.arguments),
        "bolt_caveat": advice.map(|advice| &advice.caveat),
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
        .map(|(site, decision)| Verdict::of(site, decision, options))
        .map(|verdict| site_json(binary, &verdict, has_mispredicts))
        .collect();

    json!({
        "view": "bolt",
        "sites": sites,
        "before": all_of(&view.totals),
        "after": all_of(&after),
    })
}

fn site_json(binary: &Binary, site: &Verdict, has_mispredicts: bool) -> Value {
    let mut targets = Vec::new();
    for target in &site.targets {
        targets.push(json!({
            "address": target.address.map(|address| address.0),
            "name": place_name(binary, target.address),
            "executions": target.transfers,
            "mispredicts": has_mispredicts.then_some(target.mispredicts),
            "promoted": target.is_promoted,
            "reason": &*target.reason,
        }));
    }

    json!({
        "address": site.address.0,
        "function": binary.name(site.function),
        "kind": site.kind.label(),
        "executions": site.transfers,
        "promoted": site.is_promoted(),
        "promoted_executions": site.made_direct,
        "reason": &*site.reason,
        "explanation": &*site.explanation,
        "load_eliminated": site.eliminates_load,
        "targets": targets,
    })
}
