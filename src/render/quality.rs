//! What a result rests on: the profile's kind, how well it fits, and what to do if it is poor.

use bevy_ecs::world::World;
use dynoscope_schemas::ProfileKind;
use dynoscope_systems::core::diagnostics::plural;
use dynoscope_systems::count::{Fit, Quality, SAMPLE_SCALE};
use dynoscope_systems::resolve::records::Inputs;
use serde::Serialize;

use super::{WARNING, clean, number, paint};

/// Limits past which advice is given.
const POOR_FIT: f64 = 0.95;
const POOR_BALANCE: f64 = 0.15;
const POOR_BRANCH_DENSITY: f64 = 30.0;
const POOR_SAMPLE_DENSITY: f64 = 2.0;

#[derive(Serialize)]
pub struct ProfileQuality {
    /// `None` without a profile.
    kind: Option<&'static str>,
    pub estimated: bool,
    event: Option<String>,
    period: Option<i64>,
    attached_share: Option<f64>,
    flow_imbalance: Option<f64>,
    sample_density: Option<f64>,
    pub unknown_functions: usize,
    simulated_mispredicts: bool,
}

impl ProfileQuality {
    pub fn of(world: &World) -> Self {
        let (quality, profile) = (
            world.resource::<Quality>(),
            &world.resource::<Inputs>().bound.profile,
        );
        Self {
            kind: quality.kind.map(ProfileKind::label),
            estimated: quality.is_estimated(),
            event: profile.event().map(str::to_owned),
            period: profile.period(),
            attached_share: world.resource::<Fit>().overall.share(),
            flow_imbalance: quality.flow_imbalance,
            sample_density: quality.sample_density,
            unknown_functions: quality.unknown_functions,
            simulated_mispredicts: profile.simulates_mispredicts(),
        }
    }

    pub fn has_profile(&self) -> bool {
        self.kind.is_some()
    }

    pub fn is_plain(&self) -> bool {
        self.kind == Some(ProfileKind::PlainSamples.label())
    }

    /// A heading for counts.
    pub fn label(&self, what: &str) -> String {
        if self.estimated {
            format!("{what} (estimated)")
        } else {
            what.to_owned()
        }
    }

    /// One line of facts, then a line for each caveat.
    pub fn describe(&self) -> String {
        let Some(kind) = self.kind else {
            return "No profile: the tables hold the code and its control flow, with null counts.\n".to_owned();
        };
        let event = self
            .event
            .as_ref()
            .filter(|_| self.estimated)
            .map(|event| format!(" of {}", clean(event)));
        let facts = [
            Some(format!(
                "Profile: {}{}",
                kind.replace('_', " "),
                event.unwrap_or_default()
            )),
            self.period
                .map(|period| format!("one in {}", number(period))),
            self.attached_share
                .map(|share| format!("{:.1}% attached", 100.0 * share)),
            self.flow_imbalance
                .map(|share| format!("flow imbalance {:.2}%", 100.0 * share)),
            self.sample_density
                .map(|density| format!("density {density:.1}")),
        ];
        let is_time = self
            .event
            .as_ref()
            .is_some_and(|event| event.contains("clock") || event.contains("cycles"));
        let unit = format!(
            "Counts are estimates: one sample stands for {} instructions.",
            number(SAMPLE_SCALE)
        );
        let left_out = format!(
            "Totals leave out {} whose counts are unknown.",
            plural(self.unknown_functions, "function")
        );
        let least_density = if self.is_plain() {
            POOR_SAMPLE_DENSITY
        } else {
            POOR_BRANCH_DENSITY
        };
        let caveats = [
            (self.is_plain(), &*unit),
            (
                self.estimated && !self.is_plain(),
                "Counts are estimates, as sampled: they are not multiplied by the period.",
            ),
            (
                self.estimated && is_time,
                "These samples measure time, not executions.",
            ),
            (
                self.simulated_mispredicts,
                "Mispredicts are simulated, not the CPU's.",
            ),
            (self.unknown_functions > 0, &left_out),
            (
                self.attached_share.is_some_and(|it| it < POOR_FIT),
                "Much of the profile does not fit: check that it was recorded on this very build.",
            ),
            (
                self.flow_imbalance.is_some_and(|it| it > POOR_BALANCE),
                "Flow is badly out of balance: record for longer, or with `record --exact`.",
            ),
            (
                self.sample_density.is_some_and(|it| it < least_density),
                "Samples are sparse: record for longer, sample more often, or use `record --exact`.",
            ),
        ];
        let caveats: String = caveats
            .iter()
            .filter(|(holds, _)| *holds)
            .map(|(_, text)| paint(WARNING, text) + "\n")
            .collect();
        facts.into_iter().flatten().collect::<Vec<_>>().join(", ") + "\n" + &caveats
    }
}
