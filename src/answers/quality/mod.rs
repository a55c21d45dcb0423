//! What a result rests on: the profile's kind, and how well it fits.

mod caveats;

use std::cmp::Reverse;

use dynoscope_schemas::tables::ProfileRow;
use dynoscope_schemas::{Counters, KnownCounters, ProfileKind};
use dynoscope_systems::core::Result;
use dynoscope_systems::profile::{CarriedShares, CostUnit, SIMULATED_EVENT};
use dynoscope_systems::resolve::{Elsewhere, Spending};
use serde::Serialize;

pub use self::caveats::Figures;
use crate::render::{SampleColumns, clean, cost_text, number, words};
use crate::results::{AnalyzedBinary, Results, RunFacts, spending_in};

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
    /// The share of the cost that is passes of `rep` instructions.
    #[serde(skip)]
    repeated_share: f64,
    /// In any binary. `None` unless they are plain samples.
    pub samples: Option<i64>,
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
    pub binary_id: String,
    pub self_cost: Option<i64>,
    pub share: f64,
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
            repeated_share: if has_plain_samples {
                0.0
            } else {
                whole.repetitions() as f64 / whole.cost.max(1) as f64
            },
            samples: has_plain_samples.then(|| facts.samples_taken()),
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

    /// What the profile is and how well it fits, in a line. Empty without a profile.
    pub fn describe(&self) -> String {
        let Some(kind) = self.kind else {
            return String::new();
        };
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
        facts.join(", ") + "\n"
    }

    fn is_sampled(&self) -> bool {
        self.kind != Some(ProfileKind::Exact.label())
    }

    pub fn has_branch_samples(&self) -> bool {
        self.kind == Some(ProfileKind::BranchSamples.label())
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
            binary_id: binary_id.to_string(),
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
