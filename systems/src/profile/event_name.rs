//! Tells which event a name of perf's stands for, whatever terms and modifiers it has.

/// The letters that perf allows after the colon of an event's name.
const MODIFIERS: &str = "ukhIGHpPSDWebRX";

/// The terms that say how an event is sampled, and not which it is.
const SAMPLING_TERMS: [&str; 18] = [
    "period",
    "freq",
    "time",
    "call-graph",
    "stack-size",
    "max-stack",
    "branch_type",
    "inherit",
    "no-inherit",
    "overwrite",
    "no-overwrite",
    "nr",
    "percore",
    "aux-output",
    "aux-sample-size",
    "name",
    "metric-id",
    "cpu",
];

/// An event's name without its core type, sampling terms and modifiers.
///
/// `cycles:ppp`, `cpu-cycles`, `cycles/freq=99/u` and `cpu_atom/cycles/u` are all `cycles`.
pub fn event_family(name: &str) -> String {
    let mut parts = name.split('/');
    let before_terms = parts.next().unwrap_or_default();
    let mut terms: Vec<&str> = parts.next().unwrap_or_default().split(',').collect();
    terms.retain(|term| !term.is_empty() && !is_sampling_term(term));

    // With any other terms, what stands before them is the PMU.
    let event = if terms.is_empty() {
        before_terms.to_owned()
    } else {
        terms.join(",")
    };
    let family = match without_modifiers(&event) {
        "cpu-cycles" => "cycles",
        "branch-instructions" => "branches",
        "faults" => "page-faults",
        "cs" => "context-switches",
        family => family,
    };
    family.to_owned()
}

pub fn is_same_event(left: &str, right: &str) -> bool {
    event_family(left) == event_family(right)
}

pub fn is_user_only(name: &str) -> bool {
    let modifiers = name
        .rsplit_once([':', '/'])
        .map_or("", |(_, suffix)| suffix);
    modifiers.chars().all(|letter| MODIFIERS.contains(letter))
        && modifiers.contains('u')
        && !modifiers.contains('k')
}

/// Whether the event's period is in nanoseconds.
pub fn is_clock(name: &str) -> bool {
    matches!(event_family(name).as_str(), "cpu-clock" | "task-clock")
}

pub fn is_instructions(name: &str) -> bool {
    let family = event_family(name).to_lowercase();
    matches!(family.as_str(), "instructions" | "ex_ret_instr") || family.starts_with("inst_retired")
}

fn is_sampling_term(term: &str) -> bool {
    let key = term.split('=').next().unwrap_or(term);
    SAMPLING_TERMS.contains(&key)
}

fn without_modifiers(name: &str) -> &str {
    let is_modifier = |letter| MODIFIERS.contains(letter);
    match name.rsplit_once(':') {
        Some((event, suffix)) if suffix.chars().all(is_modifier) => event,
        _ => name,
    }
}

#[cfg(test)]
mod tests {
    use super::event_family;

    /// The spellings are those of `perf-list(1)` and `perf-record(1)`.
    #[test]
    fn only_terms_that_choose_the_event_stay() {
        for (name, family) in [
            ("cpu-cycles:ppp", "cycles"),
            ("cpu_atom/cycles/u", "cycles"),
            ("cpu_core/cycles:P/", "cycles"),
            ("cpu/cycles,period=1000/", "cycles"),
            ("task-clock/call-graph=fp,freq=99/u", "task-clock"),
            ("faults/no-inherit/", "page-faults"),
            (
                "cpu/event=0xc4,period=7,umask=0x20/",
                "event=0xc4,umask=0x20",
            ),
            ("sched:sched_switch", "sched:sched_switch"),
        ] {
            assert_eq!(event_family(name), family, "{name}");
        }
    }
}
