//! The two ways to choose how many of a site's ranked targets to accept.

use super::decision::Reason;
use super::options::TargetLimits;
use super::site::Target;

/// How many targets pass, counted from the first, and why the next does not.
pub struct TargetSelection {
    pub accepted: usize,
    pub next_reason: Reason,
}

impl TargetSelection {
    fn up_to(accepted: usize, next_reason: Reason) -> Self {
        Self {
            accepted,
            next_reason,
        }
    }

    /// The verdict on the site as a whole.
    pub fn site_reason(&self) -> Reason {
        if self.accepted > 0 {
            Reason::Promoted
        } else {
            self.next_reason
        }
    }
}

/// Takes targets while each passes both share tests and the top-N limit.
pub fn select_by_frequency(
    targets: &[Target],
    total: i64,
    limits: TargetLimits,
) -> TargetSelection {
    let mut remaining = total;
    let mut guards = 0;
    for (rank, target) in targets.iter().enumerate() {
        if target.address.is_none() {
            return TargetSelection::up_to(rank, Reason::OutsideBinary);
        }
        if let Some(reason) = share_rejection(target.count, total, remaining, limits) {
            return TargetSelection::up_to(rank, reason);
        }

        guards += target.guards();
        let limit = limits.top_n;
        if guards > limit {
            return TargetSelection::up_to(rank, Reason::TopN { guards, limit });
        }
        remaining = remaining.saturating_sub(target.count);
    }
    TargetSelection::up_to(targets.len(), Reason::NoTargets)
}

/// The share test that a target with this count fails.
fn share_rejection(count: i64, total: i64, remaining: i64, limits: TargetLimits) -> Option<Reason> {
    if is_under_percent(count, total, limits.total_threshold) {
        Some(Reason::TotalThreshold {
            percent: percent_of(count, total),
            threshold: limits.total_threshold,
        })
    } else if is_under_percent(count, remaining, limits.remaining_threshold) {
        Some(Reason::RemainingThreshold {
            percent: percent_of(count, remaining),
            threshold: limits.remaining_threshold,
        })
    } else {
        None
    }
}

/// Takes up to `limit` targets, until their mispredictions make up `threshold` percent of `total`.
pub fn select_by_mispredicts(
    targets: &[Target],
    total: i64,
    limit: usize,
    threshold: f64,
) -> TargetSelection {
    let mut percent_wanted = threshold;
    for (rank, target) in targets.iter().enumerate() {
        if target.address.is_none() {
            return TargetSelection::up_to(rank, Reason::OutsideBinary);
        }
        if percent_wanted <= 0.0 {
            return TargetSelection::up_to(rank, Reason::EnoughMispredicts);
        }
        let guards = rank + 1;
        if guards > limit {
            return TargetSelection::up_to(rank, Reason::TopN { guards, limit });
        }
        percent_wanted -= percent_of(target.mispredicts, total);
    }
    TargetSelection::up_to(targets.len(), Reason::NoTargets)
}

/// Compares in integers, so that equality passes exactly.
fn is_under_percent(part: i64, whole: i64, percent: u32) -> bool {
    100 * i128::from(part) < i128::from(percent) * i128::from(whole)
}

pub fn percent_of(part: i64, whole: i64) -> f64 {
    100.0 * part as f64 / whole as f64
}
