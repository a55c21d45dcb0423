//! The verdict on a site, and its wording.

use super::options::Options;
use super::site::{Site, SiteKind, Target, total_count};

/// Which targets of a [`Site`] get a guard, and why the others do not.
#[derive(Debug)]
#[non_exhaustive]
pub struct Decision {
    /// The site's targets by rank: the promoted ones first, in the order of their guards.
    pub targets: Vec<Target>,
    /// How many targets are promoted; 0 if the site is rejected.
    pub promoted: usize,
    /// [`Reason::Promoted`], or the rule that rejected the site.
    pub reason: Reason,
    /// Whether the guards test vtables, so that only the fallback loads the method.
    pub eliminates_load: bool,
    /// Why the first target after the promoted ones was left out.
    pub(super) next_reason: Reason,
    /// Memory records chose the promoted indices of the jump table.
    pub(crate) uses_hot_indices: bool,
    /// The site makes the cut of `--icp-top-callsites`.
    pub(crate) is_hot: bool,
    /// Transfers that passed the share tests, even if a later rule rejected the site.
    pub(crate) frequent: i64,
}

impl Decision {
    /// Whether any target is promoted.
    pub fn is_promoted(&self) -> bool {
        self.promoted > 0
    }

    /// The targets that get a guard, in the order of their guards.
    pub fn promoted_targets(&self) -> &[Target] {
        &self.targets[..self.promoted]
    }

    /// Transfers to the promoted targets, which promotion makes direct.
    pub fn saved(&self) -> i64 {
        total_count(self.promoted_targets())
    }

    /// The verdict on the target at this position in [`Self::targets`].
    ///
    /// # Panics
    ///
    /// If there is no such target.
    pub fn reason_of(&self, rank: usize) -> Reason {
        if rank < self.promoted {
            Reason::Promoted
        } else if self.targets[rank].address.is_none() {
            Reason::OutsideBinary
        } else if self.is_promoted() {
            self.next_reason
        } else {
            self.reason
        }
    }

    /// How many guards the promoted targets need.
    pub(crate) fn guards(&self) -> usize {
        self.promoted_targets().iter().map(Target::guards).sum()
    }

    /// Takes back the promotion of all but the first `kept` targets.
    pub(crate) fn keep_first(&mut self, kept: usize, reason: Reason) {
        if kept >= self.promoted {
            return;
        }
        self.promoted = kept;
        self.next_reason = reason;
        if kept == 0 {
            self.reason = reason;
        }
    }

    /// The verdict in words.
    #[doc(hidden)]
    pub fn explain(&self, site: &Site, options: &Options) -> String {
        let total = site.total();
        match self.reason {
            Reason::Promoted => {
                let percent = 100.0 * self.saved() as f64 / total as f64;
                let targets = self.targets.len();
                format!("{} of {targets} targets take {percent:.1}%", self.promoted)
            }
            Reason::FlagsLive => {
                "a target reads the flags, which a guard would overwrite".to_owned()
            }
            Reason::ExecutionThreshold { threshold } => {
                let executions = site.executions;
                format!("ran {executions} times, under --execution-count-threshold={threshold}")
            }
            Reason::NoTargets => "the profile shows no target".to_owned(),
            Reason::Cold { cut, percent } => {
                format!("ran {total} times; --icp-top-callsites={percent} stops at {cut}")
            }
            Reason::TotalThreshold { percent, threshold } => {
                explain_share(site.kind, "total", percent, threshold)
            }
            Reason::RemainingThreshold { percent, threshold } => {
                explain_share(site.kind, "remaining", percent, threshold)
            }
            Reason::TopN { guards, limit } => {
                format!("the top target needs {guards} guards, over the top-N limit of {limit}")
            }
            Reason::MispredictThreshold { percent } if options.mispredict_threshold > 0 => format!(
                "the top targets mispredict {percent:.1}%, under --icp-mp-threshold={}",
                options.mispredict_threshold
            ),
            Reason::MispredictThreshold { .. } | Reason::EnoughMispredicts => {
                "--icp-use-mp promotes nothing with --icp-mp-threshold=0".to_owned()
            }
            Reason::OutsideBinary => format!("all {total} transfers leave the binary"),
            Reason::NotInlinable => {
                "the top target cannot be inlined, which --icp-inline asks for".to_owned()
            }
            Reason::NotListed => "its function is not in --icp-funcs".to_owned(),
            Reason::SharedThunk => {
                "several sites share this retpoline; a build without them tells them apart"
                    .to_owned()
            }
            Reason::NoIndex => {
                "the entry is loaded before the jump, so no index is left to compare".to_owned()
            }
            Reason::NoRoom => {
                "the guards are unlikely to fit where the function is; link with -Wl,--emit-relocs"
                    .to_owned()
            }
        }
    }
}

/// `test` is the share test that failed, as its flag spells it.
fn explain_share(kind: SiteKind, test: &str, percent: f64, threshold: u32) -> String {
    let sites = match kind {
        SiteKind::JumpTable => "jt",
        SiteKind::Call | SiteKind::TailCall => "calls",
    };
    let flag = format!("--icp-{sites}-{test}-percent-threshold");
    format!("the top target takes {percent:.1}%, under {flag}={threshold}")
}

/// The rule that settled a site or a target, with its numbers. Percentages run from 0 to 100.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Reason {
    /// It passed every rule.
    Promoted,
    /// A target of the jump table reads the flags, which a guard would overwrite.
    FlagsLive,
    /// The site ran too seldom.
    #[non_exhaustive]
    ExecutionThreshold {
        /// The value of `--execution-count-threshold`.
        threshold: i64,
    },
    /// The profile shows no target, or no further one that could be promoted.
    NoTargets,
    /// The site is not among the hottest.
    #[non_exhaustive]
    Cold {
        /// The least [`Site::total`] among the hottest sites.
        cut: i64,
        /// The percentage of all transfers that they must make up: `--icp-top-callsites`.
        percent: u32,
    },
    /// The target takes too little of the site's transfers.
    #[non_exhaustive]
    TotalThreshold {
        /// The percentage that it takes.
        percent: f64,
        /// The percentage that it needs.
        threshold: u32,
    },
    /// The target takes too little of the transfers that earlier targets left.
    #[non_exhaustive]
    RemainingThreshold {
        /// The percentage of those that it takes.
        percent: f64,
        /// The percentage that it needs.
        threshold: u32,
    },
    /// With this target the site would have too many guards.
    #[non_exhaustive]
    TopN {
        /// How many it would have.
        guards: usize,
        /// How many it may have.
        limit: usize,
    },
    /// The chosen targets are mispredicted less often than `--icp-mp-threshold` asks.
    #[non_exhaustive]
    MispredictThreshold {
        /// Their mispredictions, as a percentage of the site's transfers.
        percent: f64,
    },
    /// With `--icp-use-mp`, earlier targets had reached `--icp-mp-threshold` already.
    EnoughMispredicts,
    /// The target has no [`address`](Target::address) that a guard could point to.
    OutsideBinary,
    /// BOLT could not inline the callee, which `--icp-inline` asks for.
    NotInlinable,
    /// The site's function is not among those of `--icp-funcs`.
    NotListed,
    /// It is a retpoline thunk, and the profile does not say which of its users went where.
    SharedThunk,
    /// In BOLT's view alone: a table's entry is loaded before the jump, and BOLT forgets its index.
    NoIndex,
    /// In BOLT's view alone: the function would outgrow its place, and cannot be moved.
    NoRoom,
}

impl Reason {
    /// The text that stands for it in the `icp_sites` and `icp_targets` tables.
    pub const fn label(self) -> &'static str {
        match self {
            Self::Promoted => "promoted",
            Self::FlagsLive => "flags_live",
            Self::ExecutionThreshold { .. } => "execution_threshold",
            Self::NoTargets => "no_targets",
            Self::Cold { .. } => "top_callsites",
            Self::TotalThreshold { .. } => "total_threshold",
            Self::RemainingThreshold { .. } => "remaining_threshold",
            Self::TopN { .. } => "top_n",
            Self::MispredictThreshold { .. } | Self::EnoughMispredicts => "mispredict_threshold",
            Self::OutsideBinary => "outside_binary",
            Self::NotInlinable => "not_inlinable",
            Self::NotListed => "not_listed",
            Self::SharedThunk => "shared_thunk",
            Self::NoIndex => "no_index",
            Self::NoRoom => "no_room",
        }
    }
}
