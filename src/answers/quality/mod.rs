//! What a result rests on: the profile's kind, how well it fits, and what to do if it is poor.

use std::cmp::Reverse;

use dynoscope_schemas::tables::ProfileRow;
use dynoscope_schemas::{Counters, KnownCounters, ProfileKind};
use dynoscope_systems::core::Result;
use dynoscope_systems::core::diagnostics::{plural, some_of};
use dynoscope_systems::core::file::file_name;
use dynoscope_systems::count::SAMPLE_SCALE;
use dynoscope_systems::profile::{CarriedShares, CostUnit, SIMULATED_EVENT};
use dynoscope_systems::resolve::{Elsewhere, Spending};
use serde::Serialize;

use crate::render::{SampleColumns, WARNING, clean, cost_text, number, paint, words};
use crate::results::{AnalyzedBinary, Results, RunFacts, spending_in};

/// Limits past which advice is given.
const POOR_FIT: f64 = 0.95;
const POOR_BALANCE: f64 = 0.15;
const POOR_BRANCH_DENSITY: f64 = 30.0;
const POOR_SAMPLE_DENSITY: f64 = 2.0;
const NOTABLE_REPETITIONS: f64 = 0.01;

const NO_PROFILE: &str =
    "No profile: the tables hold the code and its control flow, with null counts.\n";
const NOT_MULTIPLIED: &str =
    "Counts are estimates, as sampled: they are not multiplied by the period.";
const NOT_COUNTS: &str =
    "Samples estimate where the cost is, and not how often code ran; `record --exact` counts.";
const DOES_NOT_FIT: &str = "Much of the profile does not fit: check that it was recorded on this very build, or give --recorded-on.";
const OUT_OF_BALANCE: &str =
    "Flow is badly out of balance: record for longer, or with `record --exact`.";
const SPARSE: &str =
    "Samples are sparse: record for longer, sample more often, or use `record --exact`.";

/// The `profile` object of every command's JSON.
#[derive(Serialize)]
pub struct ProfileQuality {
    /// `None` without a profile.
    kind: Option<&'static str>,
    pub estimated: bool,
    pub event: Option<String>,
    period: Option<i64>,
    attached_share: Option<f64>,
    flow_imbalance: Option<f64>,
    sample_density: Option<f64>,
    unknown_functions: usize,
    simulated_mispredicts: bool,
    pub has_mispredicts: bool,
    /// `None` without a profile.
    pub cost_unit: Option<String>,
    /// Present if the profile was recorded on another build.
    carried: Option<CarriedFrom>,
    /// The parts of the recording that were not analysed, the largest first.
    pub elsewhere: Vec<UnanalyzedShare>,
    #[serde(skip)]
    pub counts_executions: bool,
    #[serde(skip)]
    has_many_repetitions: bool,
    /// Present for plain samples.
    #[serde(skip)]
    pub sample_columns: Option<SampleColumns>,
}

#[derive(Serialize)]
struct CarriedFrom {
    recorded_on: String,
    #[serde(flatten)]
    shares: CarriedShares,
}

#[derive(Serialize)]
pub struct UnanalyzedShare {
    pub name: String,
    pub self_cost: Option<i64>,
    share: f64,
    #[serde(skip)]
    pub spending: Spending,
}

impl ProfileQuality {
    /// For an answer about one binary, to which all others are elsewhere.
    pub fn of_binary_alone(facts: &RunFacts, binary: &AnalyzedBinary) -> Self {
        Self {
            elsewhere: elsewhere(facts, |binary_id, _| binary_id != &*binary.id),
            ..Self::of(facts, binary)
        }
    }

    /// For an answer about a whole run, in which the costliest binary speaks for all. `None` if no
    /// binary was analysed.
    pub fn of_run(results: &Results) -> Result<Option<Self>> {
        let facts = results.facts()?;
        Ok(results
            .binaries
            .first()
            .map(|binary| Self::of(&facts, binary)))
    }

    /// Only what was not analysed is elsewhere.
    pub fn of(facts: &RunFacts, binary: &AnalyzedBinary) -> Self {
        let profiles: Vec<&ProfileRow> = facts.profiles_of(binary).collect();
        let first = profiles.first();
        let whole = facts.whole_spending();
        let has_plain_samples = facts.has_plain_samples();

        Self {
            kind: first.map(|profile| profile.kind.label()),
            estimated: facts.is_carried()
                || first.is_some_and(|profile| profile.kind != ProfileKind::Exact),
            event: facts.event().map(str::to_owned),
            period: facts.period(),
            attached_share: attached_share(&profiles),
            flow_imbalance: first.and_then(|profile| profile.flow_imbalance),
            sample_density: first.and_then(|profile| profile.sample_density),
            unknown_functions: facts
                .binary(binary)
                .unknown_functions
                .map_or(0, |count| count.max(0) as usize),
            simulated_mispredicts: facts.has_mispredicts()
                && facts.event() == Some(SIMULATED_EVENT),
            has_mispredicts: facts.has_mispredicts(),
            cost_unit: first.map(|_| facts.cost_unit().label().to_owned()),
            carried: first.and_then(|profile| CarriedFrom::of(profile)),
            elsewhere: unanalyzed(facts),
            counts_executions: facts.counts_executions(),
            has_many_repetitions: !has_plain_samples
                && whole.repetitions() as f64 > NOTABLE_REPETITIONS * whole.cost as f64,
            sample_columns: has_plain_samples.then(|| SampleColumns {
                unit: facts.cost_unit(),
                whole_cost: whole.cost,
            }),
        }
    }

    /// The columns to print in place of counts, if the profile tells no counts.
    pub fn instead_of_counts(&self) -> Option<&SampleColumns> {
        self.sample_columns
            .as_ref()
            .filter(|_| !self.counts_executions)
    }

    pub fn known<'a>(&self, counters: &'a Counters) -> KnownCounters<'a> {
        KnownCounters {
            counters,
            has_mispredicts: self.has_mispredicts,
            has_zeros: self.counts_executions,
        }
    }

    pub fn has_profile(&self) -> bool {
        self.kind.is_some()
    }

    /// A heading for counts.
    pub fn label(&self, what: &str) -> String {
        if self.estimated {
            format!("{what} (estimated)")
        } else {
            what.to_owned()
        }
    }

    /// What the profile is, what to beware of, and how much of it lies outside the binary.
    pub fn describe(&self) -> String {
        self.describe_source() + &self.describe_elsewhere()
    }

    /// A line that names the largest parts which were not analysed, if there are any.
    pub fn describe_elsewhere(&self) -> String {
        if self.elsewhere.is_empty() {
            return String::new();
        }
        let parts = self.elsewhere.iter().map(|place| {
            format!(
                "{:.1}% in {}",
                100.0 * place.share,
                clean(file_name(&place.name))
            )
        });
        let whole = if self.kind == Some(ProfileKind::BranchSamples.label()) {
            "branches"
        } else {
            "recording"
        };
        format!("Not analysed, of the {whole}: {}\n", some_of(parts))
    }

    /// One line of facts, then a line for each caveat.
    pub fn describe_source(&self) -> String {
        let Some(kind) = self.kind else {
            return NO_PROFILE.to_owned();
        };
        let mut text = self.facts(kind).join(", ") + "\n";
        for caveat in self.limits().iter().chain(&self.advice()) {
            text += &format!("{}\n", paint(WARNING, caveat));
        }
        text
    }

    fn facts(&self, kind: &str) -> Vec<String> {
        let mut source = format!("Profile: {}", words(kind));
        if let Some(event) = &self.event
            && self.is_sampled()
        {
            source += &format!(" of {}", clean(event));
        }

        let mut facts = vec![source];
        if let Some(period) = self.period {
            let interval = match &self.sample_columns {
                Some(SampleColumns {
                    unit: unit @ CostUnit::Nanoseconds,
                    ..
                }) => format!("every {}", cost_text(period, unit)),
                _ => format!("one in {}", number(period)),
            };
            facts.push(interval);
        }
        if let Some(share) = self.attached_share {
            facts.push(format!("{:.1}% attached", 100.0 * share));
        }
        if let Some(share) = self.flow_imbalance {
            facts.push(format!("flow imbalance {:.2}%", 100.0 * share));
        }
        if let Some(density) = self.sample_density {
            facts.push(format!("density {density:.1}"));
        }
        facts
    }

    /// What the counts do not mean.
    fn limits(&self) -> Vec<String> {
        let mut limits = Vec::new();
        if let Some(CarriedFrom {
            recorded_on,
            shares,
        }) = &self.carried
        {
            limits.push(format!(
                "Counts are estimates, carried from {}: {:.1}% exactly, {:.1}% inferred, {:.1}% lost.",
                clean(recorded_on),
                100.0 * shares.exact,
                100.0 * shares.inferred,
                100.0 * shares.lost
            ));
        }
        if !self.counts_executions {
            limits.push(NOT_COUNTS.to_owned());
        } else if self.is_plain() {
            limits.push(format!(
                "Counts are estimates: one sample stands for {} instructions.",
                number(SAMPLE_SCALE)
            ));
        } else if self.is_sampled() {
            limits.push(NOT_MULTIPLIED.to_owned());
        }
        if self.is_sampled() && !self.is_plain() && self.measures_time() {
            limits.push("The stacks were sampled by time, so slow code weighs more.".to_owned());
        }
        if self.has_many_repetitions {
            limits.push(
                "Costs count each pass of a `rep` instruction, and counters do not.".to_owned(),
            );
        }
        if self.simulated_mispredicts {
            limits.push("Mispredicts are simulated, not the CPU's.".to_owned());
        }
        if self.unknown_functions > 0 {
            limits.push(format!(
                "Totals leave out {} whose counts are unknown.",
                plural(self.unknown_functions, "function")
            ));
        }
        limits
    }

    /// What to do about a poor profile.
    fn advice(&self) -> Vec<String> {
        let poor_density = if self.is_plain() {
            POOR_SAMPLE_DENSITY
        } else {
            POOR_BRANCH_DENSITY
        };

        let mut advice = Vec::new();
        if self.attached_share.is_some_and(|share| share < POOR_FIT) {
            advice.push(DOES_NOT_FIT.to_owned());
        }
        if self.flow_imbalance > Some(POOR_BALANCE) {
            advice.push(OUT_OF_BALANCE.to_owned());
        }
        if self
            .sample_density
            .is_some_and(|density| density < poor_density)
        {
            advice.push(SPARSE.to_owned());
        }
        advice
    }

    fn is_sampled(&self) -> bool {
        self.kind != Some(ProfileKind::Exact.label())
    }

    fn is_plain(&self) -> bool {
        self.kind == Some(ProfileKind::PlainSamples.label())
    }

    fn measures_time(&self) -> bool {
        let event = self.event.as_deref().unwrap_or_default();
        event.contains("clock") || event.contains("cycles")
    }
}

impl CarriedFrom {
    fn of(profile: &ProfileRow) -> Option<Self> {
        let shares = CarriedShares {
            exact: profile.carried_exact_share?,
            inferred: profile.carried_inferred_share?,
            lost: profile.carried_lost_share?,
        };
        Some(Self {
            recorded_on: profile.recorded_on?.to_owned(),
            shares,
        })
    }
}

/// The parts of the recording that were not analysed, the largest first.
pub fn unanalyzed(facts: &RunFacts) -> Vec<UnanalyzedShare> {
    elsewhere(facts, |_, is_analyzed| !is_analyzed)
}

/// `is_elsewhere` is given a binary's id, and whether it was analysed.
fn elsewhere(facts: &RunFacts, is_elsewhere: impl Fn(&str, bool) -> bool) -> Vec<UnanalyzedShare> {
    let whole = facts.whole_spending();
    let mut places: Vec<_> = facts
        .binaries
        .iter()
        .filter(|(id, row)| is_elsewhere(id, row.analyzed) && row.observations > 0)
        .collect();
    places.sort_by_key(|(id, row)| (Reverse((row.observed_cost, row.observations)), id));

    let mut shares = Vec::new();
    for (binary_id, row) in places {
        let spending = spending_in(row);
        let label = if row.path.is_empty() {
            binary_id
        } else {
            row.path
        };
        shares.push(UnanalyzedShare {
            name: Elsewhere::name_of_path(label).to_owned(),
            self_cost: spending.known_cost(),
            share: spending.share_of(whole),
            spending,
        });
    }
    shares
}

/// Over all of a binary's profiles.
fn attached_share(profiles: &[&ProfileRow]) -> Option<f64> {
    if let [only] = profiles {
        return only.attached_share;
    }
    let mut attached = 0.0;
    let mut meant = 0.0;
    for profile in profiles {
        attached += profile.weight_attached as f64;
        meant += match profile.attached_share {
            None => 0.0,
            Some(0.0) => profile.weight_read as f64,
            Some(share) => (profile.weight_attached as f64 / share).round(),
        };
    }
    (meant > 0.0).then(|| attached / meant)
}
