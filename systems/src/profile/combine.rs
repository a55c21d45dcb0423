//! The rules for adding profiles up: which are alike, and how unlike periods are reconciled.

use dynoscope_schemas::ProfileKind;

use super::model::{Record, Source};
use crate::core::{Diagnostic, Error, Result};

/// The letters that perf allows after the colon of an event's name.
const EVENT_MODIFIERS: &str = "ukhIGHpPSDWeb";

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

pub(super) fn is_same_event(left: &str, right: &str) -> bool {
    event_family(left) == event_family(right)
}

/// An event's name without its core type and modifiers, which do not make it another event.
///
/// `cycles:ppp`, `cpu-cycles` and `cpu_atom/cycles/u` are all `cycles`.
pub(super) fn event_family(name: &str) -> &str {
    match without_modifiers(without_terms(without_pmu(name))) {
        "cpu-cycles" => "cycles",
        "branch-instructions" => "branches",
        family => family,
    }
}

/// Takes `cycles` out of `cpu_atom/cycles/u`.
fn without_pmu(name: &str) -> &str {
    match name.split('/').nth(1) {
        Some(inner) if !inner.is_empty() => inner,
        _ => name,
    }
}

/// Takes `cycles` out of `cycles,period=1000`. A raw event, such as `event=0xc4,umask=0x20`, is its
/// terms.
fn without_terms(name: &str) -> &str {
    let is_raw = name.starts_with("event") && name.contains('=');
    match name.split_once(',') {
        Some((event, _)) if !is_raw => event,
        _ => name,
    }
}

/// Takes `cycles` out of `cycles:ppp`.
fn without_modifiers(name: &str) -> &str {
    let is_modifier = |letter| EVENT_MODIFIERS.contains(letter);
    match name.rsplit_once(':') {
        Some((event, suffix)) if suffix.chars().all(is_modifier) => event,
        _ => name,
    }
}

/// Brings every count to the shortest period. Returns a warning for each source that had a longer
/// one.
pub(super) fn rescale(
    records: &mut [Record],
    sources: &[Source],
    shortest: i64,
) -> Vec<Diagnostic> {
    let longer_period = |source: &Source| source.period.filter(|period| *period > shortest);

    for record in records {
        if let Some(period) = longer_period(&sources[record.source as usize]) {
            record.count = rescale_count(record.count, period, shortest);
            record.mispredicts = rescale_count(record.mispredicts, period, shortest);
        }
    }

    let mut warnings = Vec::new();
    for source in sources {
        if let Some(period) = longer_period(source) {
            let factor = period as f64 / shortest as f64;
            let message = format!(
                "{}: counts were multiplied by {factor:.3}, to match the shortest period, {shortest}",
                source.path
            );
            warnings.push(Diagnostic::warning("rescaled", message));
        }
    }
    warnings
}

/// Rounds to the nearest count, and saturates.
fn rescale_count(count: i64, old_period: i64, new_period: i64) -> i64 {
    let events = i128::from(count) * i128::from(old_period);
    let rounded = (events + i128::from(new_period / 2)) / i128::from(new_period);
    rounded.try_into().unwrap_or(i64::MAX)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn core_types_terms_and_modifiers_make_no_other_event() {
        for name in [
            "cycles:ppp",
            "cpu-cycles",
            "cpu_atom/cycles/u",
            "cpu/cycles,period=1000/",
        ] {
            assert_eq!(event_family(name), "cycles");
        }
    }

    #[test]
    fn raw_events_and_tracepoints_keep_their_whole_names() {
        assert_eq!(
            event_family("cpu/event=0xc4,umask=0x20/u"),
            "event=0xc4,umask=0x20"
        );
        assert_eq!(event_family("sched:sched_switch"), "sched:sched_switch");
    }
}
