//! What the counts are worth: whether they are exact, how well they conserve flow, and how many
//! samples stand behind them.

use std::cmp::Reverse;

use bevy_ecs::prelude::*;
use dynoscope_schemas::{Basis, Counters, Evidence, KnownCounters, ProfileKind};
use rustc_hash::FxHashMap;

use super::function::{BalanceByBasis, CountsByFunction, FlowBalance};
use super::samples::SAMPLE_SCALE;
use crate::core::diagnostics::some_of;
use crate::core::{Error, Result};
use crate::profile::Profile;

/// Signals, exits and BOLT's own slips disturb an exact profile less than this. Sampling disturbs
/// it far more.
const MOST_EXACT_IMBALANCE: f64 = 0.001;
/// Density is measured in the hottest code that makes up this share of the executed instructions.
const DENSITY_WORK_SHARE: f64 = 0.99;

/// What this binary's counts are worth.
#[derive(Resource, Clone, Debug, Default)]
#[non_exhaustive]
pub struct Quality {
    /// Whether the profile is exact, or how it was sampled; `None` without a profile.
    pub kind: Option<ProfileKind>,
    /// The flow that appears or vanishes inside functions, as a share of all taken branches, 0 to
    /// 1; `None` if no taken branch was counted, as with plain samples.
    pub flow_imbalance: Option<f64>,
    /// Observations per instruction, in the hottest code that makes up 99% of the work; `None` if
    /// the profile is exact or nothing ran.
    pub sample_density: Option<f64>,
    /// How many functions ran, but have unknown or stale counts. Totals leave them out.
    pub unknown_functions: usize,
    /// Whether the profile records mispredictions. If not, every count of them is 0 and means
    /// nothing.
    pub has_mispredicts: bool,
    /// Whether the profile was recorded on another build, and carried over to this one.
    pub is_carried: bool,
    /// Whether the counts are guessed from samples of time, or of any event but instructions. Such
    /// a count of 0 only says that no sample fell there, and the ratio of two counts is no
    /// frequency.
    pub is_rough: bool,
}

impl Quality {
    #[doc(hidden)]
    pub fn known<'a>(&self, counters: &'a Counters) -> KnownCounters<'a> {
        KnownCounters {
            counters,
            has_mispredicts: self.has_mispredicts,
            has_zeros: !self.is_rough,
        }
    }

    /// The evidence that is reported for a count: [`Evidence::Unknown`] for a rough 0.
    #[inline]
    pub fn evidence_of(&self, evidence: Evidence, count: i64) -> Evidence {
        if self.is_telling(count) {
            evidence
        } else {
            Evidence::Unknown
        }
    }

    /// A count as it is reported: `None` for a rough 0.
    #[inline]
    pub fn known_count(&self, count: Option<i64>) -> Option<i64> {
        count.filter(|count| self.is_telling(*count))
    }

    /// False for a rough 0.
    #[inline]
    pub(crate) fn is_telling(&self, count: i64) -> bool {
        count != 0 || !self.is_rough
    }

    /// A count of mispredictions with this evidence, or `None` if it means nothing.
    #[inline]
    pub fn known_mispredicts(&self, evidence: Evidence, count: i64) -> Option<i64> {
        evidence.if_known(count).filter(|_| self.has_mispredicts)
    }

    /// Whether the counts come from samples or from another build. False without a profile.
    pub fn is_estimated(&self) -> bool {
        self.is_carried || self.kind.is_some_and(|kind| kind != ProfileKind::Exact)
    }
}

/// The one kind that all of the profile's sources are of.
///
/// BOLT's formats look the same whether they are exact or sampled, but only an exact profile
/// conserves flow.
pub fn judge_kind(profile: &Profile, balances: &BalanceByBasis) -> Result<ProfileKind> {
    let mut kinds = Vec::new();
    kinds.extend(profile.declared_kind());
    if profile.sources.iter().any(|source| source.kind.is_none()) {
        kinds.extend(measured_kind(balances[Basis::Flow as usize]));
        kinds.extend(measured_kind(balances[Basis::Runs as usize]));
    }

    let kind = kinds.first().copied().unwrap_or(ProfileKind::Exact);
    if kinds.iter().any(|other| *other != kind) {
        let paths = some_of(profile.sources.iter().map(|source| &source.path));
        return Err(Error::new(format_args!(
            "of {paths}, some are exact and some are sampled; \
             unlike profiles cannot be added up, so analyse them separately"
        )));
    }
    Ok(kind)
}

fn measured_kind(balance: FlowBalance) -> Option<ProfileKind> {
    if balance.taken_branches <= 0.0 {
        None
    } else if balance.imbalance <= MOST_EXACT_IMBALANCE * balance.taken_branches {
        Some(ProfileKind::Exact)
    } else {
        Some(ProfileKind::BranchSamples)
    }
}

pub fn flow_imbalance(balances: &BalanceByBasis) -> Option<f64> {
    let mut total = FlowBalance::default();
    for balance in balances {
        total.add(balance);
    }
    (total.taken_branches > 0.0).then(|| (total.imbalance / total.taken_branches).min(1.0))
}

pub fn sample_density(counts: &CountsByFunction, kind: ProfileKind) -> Option<f64> {
    if kind == ProfileKind::Exact {
        return None;
    }
    let mut instructions_by_count: FxHashMap<i64, f64> = FxHashMap::default();
    for span in counts.spans() {
        *instructions_by_count.entry(span.executions).or_default() += f64::from(span.instructions);
    }
    let mut hottest_first = Vec::from_iter(instructions_by_count);
    hottest_first.sort_unstable_by_key(|(executions, _)| Reverse(*executions));

    let work_of = |&(executions, instructions): &(i64, f64)| executions as f64 * instructions;
    let hot_work = DENSITY_WORK_SHARE * hottest_first.iter().map(work_of).sum::<f64>();
    let mut work_left = hot_work;
    let mut hot_instructions = 0.0;
    for group in &hottest_first {
        let work = work_of(group).min(work_left);
        work_left -= work;
        hot_instructions += work / group.0 as f64;
    }

    let observations = match kind {
        ProfileKind::PlainSamples => hot_work / SAMPLE_SCALE as f64,
        _ => hot_work,
    };
    (hot_instructions > 0.0).then(|| observations / hot_instructions)
}
