//! The rules for adding profiles up: which are alike, and how unlike periods are reconciled.

use dynoscope_schemas::{ProfileKind, RecordKind};

use super::event_name::is_same_event;
use super::model::{Record, Source, rescale, sum};
use crate::core::{Diagnostic, Error, Result};

/// Fails unless the counts of the two sources mean the same thing.
pub(super) fn require_alike(earlier: &Source, later: &Source) -> Result<()> {
    let Some(cause) = describe_difference(earlier, later) else {
        return Ok(());
    };
    let remedy = "unlike profiles cannot be added up, so analyse them separately";
    Err(Error::in_file(&later.path, cause, remedy))
}

fn describe_difference(earlier: &Source, later: &Source) -> Option<String> {
    let earlier_path = &earlier.path;
    if kinds_conflict(earlier.kind, later.kind) {
        let earlier_kind = describe_kind(earlier.kind);
        let later_kind = describe_kind(later.kind);
        return Some(format!(
            "its kind is {later_kind}, but that of {earlier_path} is {earlier_kind}"
        ));
    }
    if let Some(earlier_event) = &earlier.event
        && let Some(later_event) = &later.event
        && !is_same_event(earlier_event, later_event)
    {
        return Some(format!(
            "its event is {later_event}, but that of {earlier_path} is {earlier_event}"
        ));
    }
    if earlier.is_bolted != later.is_bolted {
        return Some(format!(
            "only one of it and {earlier_path} is marked boltedcollection"
        ));
    }
    None
}

/// A source of unknown kind holds branches, so it goes with any kind but plain samples.
fn kinds_conflict(earlier: Option<ProfileKind>, later: Option<ProfileKind>) -> bool {
    match (earlier, later) {
        (Some(earlier), Some(later)) => earlier != later,
        (Some(known), None) | (None, Some(known)) => known == ProfileKind::PlainSamples,
        (None, None) => false,
    }
}

fn describe_kind(kind: Option<ProfileKind>) -> String {
    match kind {
        Some(kind) => kind.label().replace('_', " "),
        None => "branch records".to_owned(),
    }
}

/// Makes records of unlike periods add up: plain samples by their cost, and all others by
/// bringing their counts to the shortest period.
///
/// Returns a warning for each source that had a longer one.
pub(super) fn reconcile_periods(
    records: &mut Vec<Record>,
    sources: &[Source],
    shortest: i64,
) -> Vec<Diagnostic> {
    for record in records.iter_mut() {
        if record.kind == RecordKind::Sample && record.cost == 0 {
            record.cost = record.count.saturating_mul(shortest);
        }
    }

    let mut warnings = Vec::new();
    for (id, source) in (0..).zip(sources) {
        let Some(period) = source.period.filter(|period| *period > shortest) else {
            continue;
        };
        if warnings.is_empty() {
            sum(records);
        }
        let counted = records
            .iter_mut()
            .filter(|record| record.source == id && record.kind != RecordKind::Sample);
        rescale(counted, period, shortest);

        let factor = period as f64 / shortest as f64;
        let message = format!(
            "{}: it was sampled less often than another profile, so its counts were multiplied by {factor:.3}",
            source.path
        );
        // The kernel's own choice of a period differs a little from run to run.
        warnings.push(if factor < 1.1 {
            Diagnostic::note("rescaled", message)
        } else {
            Diagnostic::warning("rescaled", message)
        });
    }
    warnings
}
