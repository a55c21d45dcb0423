//! What is kept of each binary's world for the summary, so that the world can be freed.

use bevy_ecs::world::World;
use dynoscope_schemas::Counters;
use dynoscope_systems::analysis::dyno::Totals;
use dynoscope_systems::analysis::functions::{self, FunctionActivity, FunctionTally};
use dynoscope_systems::analysis::inputs::binary_cost;
use dynoscope_systems::analysis::promotion::{Plan, PlannedSite, SiteKind};
use dynoscope_systems::binary::Binary;
use dynoscope_systems::core::diagnostics::plural;
use dynoscope_systems::core::{Engine, Scheduled};
use dynoscope_systems::resolve::records::Inputs;
use serde_json::{Value, json};

use crate::render::counters_json;
use crate::render::quality::ProfileQuality;

/// How many functions, and how many promoted sites, the summary lists.
pub const LISTED_FUNCTIONS: usize = 6;
pub const LISTED_PROMOTIONS: usize = 3;

pub struct BinarySummary {
    pub binary: Binary,
    pub quality: ProfileQuality,
    pub counters: Counters,
    /// `None` without a profile.
    pub self_cost: Option<i64>,
    pub samples: i64,
    pub functions: FunctionTally,
    pub hottest: Vec<HotFunction>,
    /// `None` if no table needed the plan.
    pub promotion: Option<PromotionSummary>,
}

pub struct HotFunction {
    pub name: String,
    pub activity: FunctionActivity,
}

pub struct PromotionSummary {
    pub sites: usize,
    pub promoted_sites: usize,
    /// The promoted sites that save the most.
    pub best: Vec<PromotionLine>,
}

pub struct PromotionLine {
    pub description: String,
    pub made_direct: i64,
    pub transfers: i64,
}

impl BinarySummary {
    /// Schedules what a summary reads, whichever tables are made.
    pub fn request_inputs(engine: &mut Engine) {
        engine.needs::<Totals>();
    }

    pub fn of(world: &mut World) -> Self {
        let binary = world.resource::<Binary>().clone();
        let mut hottest = Vec::new();
        for function in functions::hottest(world, LISTED_FUNCTIONS) {
            hottest.push(HotFunction {
                name: binary.demangled(function.function.id).into_owned(),
                activity: function,
            });
        }

        let functions = FunctionTally::of(world);
        let inputs = world.resource::<Inputs>();
        // Plain samples show no branches, so an empty plan would claim what they cannot tell.
        let is_planned = world.resource::<Scheduled>().provides::<Plan>()
            && !inputs.bound.profile.has_plain_samples();
        Self {
            quality: ProfileQuality::of(world),
            counters: Counters::clone(world.resource::<Totals>()),
            self_cost: binary_cost(inputs, world.resource()),
            samples: inputs.bound.costs.by_binary[inputs.binary].observations,
            functions,
            hottest,
            promotion: is_planned.then(|| PromotionSummary::of(world.resource(), &binary)),
            binary,
        }
    }

    pub fn to_json(&self) -> Value {
        let has_profile = self.quality.has_profile();
        let hottest: Value = self.hottest.iter().map(HotFunction::to_json).collect();
        let counters = has_profile.then(|| counters_json(self.quality.known(&self.counters)));
        json!({
            "path": self.binary.path().to_string_lossy(),
            "binary_id": self.binary.id(),
            "architecture": self.binary.architecture().label(),
            "profile": self.quality,
            "functions": self.functions.total,
            "functions_run": has_profile.then_some(self.functions.run),
            "counters": counters,
            "self_cost": self.self_cost,
            "hottest": hottest,
            "promoted_sites": self.promotion.as_ref().map(|plan| plan.promoted_sites),
        })
    }
}

impl HotFunction {
    fn to_json(&self) -> Value {
        json!({
            "demangled": self.name,
            "instructions": self.activity.instructions,
            "hit_count": self.activity.hits.count,
            "self_cost": self.activity.self_cost,
        })
    }
}

impl PromotionSummary {
    fn of(plan: &Plan, binary: &Binary) -> Self {
        let best = plan.promoted().iter().take(LISTED_PROMOTIONS);
        Self {
            sites: plan.sites.len(),
            promoted_sites: plan.promoted().len(),
            best: best.map(|site| PromotionLine::of(site, binary)).collect(),
        }
    }
}

impl PromotionLine {
    fn of(planned: &PlannedSite, binary: &Binary) -> Self {
        let PlannedSite { site, decision, .. } = planned;
        let callees: Vec<_> = decision.targets[..decision.promoted]
            .iter()
            .filter_map(|target| binary.function_at(target.address?))
            .map(|function| binary.demangled(function.id))
            .collect();
        let targets = if site.kind == SiteKind::JumpTable {
            format!("{} of a jump table", plural(callees.len(), "case"))
        } else {
            callees.join(", ")
        };
        Self {
            description: format!("{} -> {targets}", binary.demangled(site.function)),
            made_direct: decision.saved(),
            transfers: site.total(),
        }
    }
}
