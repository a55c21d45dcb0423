//! What a reader must know before believing a figure. Each caveat is said only beside the figures
//! that it bears on.

use dynoscope_systems::core::diagnostics::{plural, some_of};
use dynoscope_systems::core::file::file_name;
use dynoscope_systems::count::SAMPLE_SCALE;

use super::{CarriedFrom, ProfileQuality};
use crate::render::{counted, number};

/// Limits past which something is said.
const POOR_FIT: f64 = 0.95;
const POOR_BALANCE: f64 = 0.15;
const POOR_BRANCH_DENSITY: f64 = 30.0;
const POOR_SAMPLE_DENSITY: f64 = 2.0;
const NOTABLE_REPETITIONS: f64 = 0.1;
const NOTABLE_ELSEWHERE: f64 = 0.01;
/// With fewer, a share of a half may be off by over five points in one run of four.
const ENOUGH_SAMPLES: i64 = 130;

const NOT_COUNTS: &str =
    "Samples show where the cost is, and not how often code ran; `record --exact` counts.";
const AS_SAMPLED: &str =
    "These are the instructions that the samples saw. The whole run executed far more.";
const SAMPLED_BY_TIME: &str = "The samples were taken by time, so slow code is counted too often.";
const OUT_OF_BALANCE: &str = "Many of these counts contradict each other, so they are rough. \
    Record for longer, or use `record --exact`.";
const SPARSE: &str = "There are too few samples for good counts. \
    Record for longer, or use `record --exact`.";
const SIMULATED: &str = "Mispredicts are those of a simulated CPU, and not of this one.";

/// What an answer shows.
#[derive(Clone, Copy, PartialEq)]
pub enum Figures {
    Costs,
    /// How often code ran.
    Counts,
    /// Costs and, if the profile tells them, counts.
    Both,
}

impl ProfileQuality {
    pub fn caveats(&self, figures: Figures) -> Vec<String> {
        if !self.has_profile() {
            return Vec::new();
        }
        let mut caveats = self.caveats_of_any_figure();
        if figures != Figures::Counts {
            caveats.extend(self.repetitions());
        }
        if figures == Figures::Counts || (figures == Figures::Both && self.counts_executions) {
            caveats.extend(self.caveats_of_counts());
        }
        caveats
    }

    /// As [`Self::caveats`], for an answer about one binary.
    pub fn caveats_of_binary(&self, figures: Figures) -> Vec<String> {
        let mut caveats = self.caveats(figures);
        let notable = (self.elsewhere.iter()).filter(|place| place.share >= NOTABLE_ELSEWHERE);
        let parts: Vec<String> = notable
            .map(|place| format!("{:.1}% in {}", 100.0 * place.share, file_name(&place.name)))
            .collect();
        if !parts.is_empty() {
            let parts = some_of(parts.iter());
            caveats.push(format!("This leaves out the rest of the run: {parts}."));
        }
        caveats
    }

    fn caveats_of_any_figure(&self) -> Vec<String> {
        let mut caveats = Vec::from_iter(self.carried.as_ref().map(CarriedFrom::describe));
        if let Some(share) = self.attached_share.filter(|share| *share < POOR_FIT) {
            caveats.push(format!(
                "{:.1}% of the profile does not fit this binary, and is left out. \
                 If it was recorded on another build, give that with --recorded-on.",
                100.0 * (1.0 - share)
            ));
        }
        if self.has_branch_samples() {
            caveats.push(AS_SAMPLED.to_owned());
        }
        if let Some(samples) = self.samples.filter(|samples| *samples < ENOUGH_SAMPLES) {
            caveats.push(format!(
                "With only {}, shares are rough. Give the program more work, or use `record --exact`.",
                counted(samples, "sample")
            ));
        }
        if self.unknown_functions > 0 {
            caveats.push(format!(
                "Totals leave out {} whose counts are unknown.",
                plural(self.unknown_functions, "function")
            ));
        }
        caveats
    }

    fn repetitions(&self) -> Option<String> {
        (self.repeated_share >= NOTABLE_REPETITIONS).then(|| {
            format!(
                "{:.0}% of the cost is the passes of `rep` instructions, as in memset and memcpy. \
                 Each counts as an instruction, but takes far less time.",
                100.0 * self.repeated_share
            )
        })
    }

    fn caveats_of_counts(&self) -> Vec<String> {
        if !self.counts_executions {
            return vec![NOT_COUNTS.to_owned()];
        }
        let mut caveats = Vec::new();
        let mut poor_density = POOR_BRANCH_DENSITY;
        if self.samples.is_some() {
            poor_density = POOR_SAMPLE_DENSITY;
            caveats.push(format!(
                "Counts are estimates: one sample stands for {} instructions.",
                number(SAMPLE_SCALE)
            ));
        }
        let event = self.event.as_deref().unwrap_or_default();
        if self.has_branch_samples() && (event.contains("clock") || event.contains("cycles")) {
            caveats.push(SAMPLED_BY_TIME.to_owned());
        }
        if self.simulated_mispredicts {
            caveats.push(SIMULATED.to_owned());
        }
        if self.flow_imbalance > Some(POOR_BALANCE) {
            caveats.push(OUT_OF_BALANCE.to_owned());
        } else if (self.sample_density).is_some_and(|density| density < poor_density) {
            caveats.push(SPARSE.to_owned());
        }
        caveats
    }
}

impl CarriedFrom {
    fn describe(&self) -> String {
        format!(
            "These are estimates from a profile of another build, {}. Of that profile, {:.1}% \
             matches this build, {:.1}% is fitted to changed code, and {:.1}% is lost.",
            self.recorded_on,
            100.0 * self.shares.exact,
            100.0 * self.shares.inferred,
            100.0 * self.shares.lost
        )
    }
}
