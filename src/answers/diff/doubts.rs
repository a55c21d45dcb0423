//! Finds the reasons why a gate cannot judge two builds. With any of them, a rise could hide.

use dynoscope_schemas::{ProfileKind, RecordStatus};
use dynoscope_systems::core::file::file_name;
use dynoscope_systems::profile::event_name::is_user_only;
use dynoscope_systems::profile::{
    ATTACHED_WINDOW, CUT_SHORT, Ending, KERNEL_AS_ROW, ONLY_FUNCTION, PARTIAL_COLLECTION,
    TIME_WINDOW,
};

use super::build::ProfiledBuild;
use super::measure::Measure;
use super::scope::{Divisor, Scope};

/// The warnings that say that work is missing from the totals, or may be of another build.
const BLOCKING_WARNINGS: [&str; 9] = [
    CUT_SHORT,
    "binary_not_found",
    "changed_binary",
    "stale_functions",
    "unknown_counts",
    "lost_samples",
    "throttled",
    "malformed_samples",
    "no_jumps",
];

/// The buckets of records that were meant for an analysed binary, and count for nothing.
const MISFITS: [RecordStatus; 4] = [
    RecordStatus::UnknownFunction,
    RecordStatus::OutsideCode,
    RecordStatus::NotAnInstruction,
    RecordStatus::ImpossibleBranch,
];

/// The share of the weight that may be misfits. Hardware branch stacks hold some wrong entries.
const MOST_EXACT_MISFITS: f64 = 0.001;
const MOST_SAMPLED_MISFITS: f64 = 0.05;

const NOTABLE_KERNEL_SHARE: f64 = 0.01;

const WINDOW: &str = "it is a window on a running process, whose totals tell only how long the window was; \
                      give --shares with --function or, if calls were counted, --per a function that is called for each request";

/// A sentence for each reason.
pub(super) fn find(
    old: &ProfiledBuild,
    new: &ProfiledBuild,
    scope: &Scope,
    measures: &[Measure],
) -> Vec<String> {
    let mut doubts = Vec::new();
    for (build, other) in [(old, new), (new, old)] {
        let mut causes = warnings_of(build);
        if build.is_carried {
            causes.push("its counts were carried over from another build, not recorded".to_owned());
        }
        if matches!(scope.divisor, Divisor::None) && message_of(build, ATTACHED_WINDOW).is_some() {
            causes.push(WINDOW.to_owned());
        }
        causes.extend(dropped_binaries(build, other));
        if scope.is_whole_run() || measures.contains(&Measure::InclusiveCost) {
            causes.extend(unseen_kernel(build, other, scope));
        }
        doubts.extend(
            causes
                .iter()
                .map(|cause| format!("{}: {cause}", build.results.origin().display())),
        );
    }
    doubts.extend(unlike_parts(old, new));
    doubts.extend(unlike_samplers(old, new));
    doubts.extend(unlike_endings(old, new));
    doubts
}

/// A sentence, if the two count different parts of their runs.
pub(super) fn unlike_parts(old: &ProfiledBuild, new: &ProfiledBuild) -> Option<String> {
    let [old, new] = [old, new].map(|build| {
        let partial = message_of(build, PARTIAL_COLLECTION).map(|_| "a part of its run");
        message_of(build, ONLY_FUNCTION)
            .or(partial)
            .or(message_of(build, TIME_WINDOW))
            .unwrap_or("the whole run")
    });
    (old != new).then(|| format!("the old folder counts {old}, and the new one {new}"))
}

/// A sentence, if only one was sampled by ptrace, whose stops fall more often in system calls.
pub(super) fn unlike_samplers(old: &ProfiledBuild, new: &ProfiledBuild) -> Option<String> {
    (old.machine.is_by_ptrace != new.machine.is_by_ptrace).then(|| {
        "only one run was sampled by ptrace, which divides time a little otherwise; record both with --ptrace, or neither".to_owned()
    })
}

fn message_of<'a>(build: &ProfiledBuild<'a>, code: &str) -> Option<&'a str> {
    let row = build
        .facts
        .diagnostics
        .iter()
        .find(|row| row.code == code)?;
    Some(row.message)
}

fn warnings_of(build: &ProfiledBuild) -> Vec<String> {
    let facts = &build.facts;
    let blocking = facts
        .warnings()
        .filter(|row| BLOCKING_WARNINGS.contains(&row.code));
    let mut causes: Vec<String> = blocking.map(|row| row.message.to_owned()).collect();

    let misfits = facts
        .diagnostics
        .iter()
        .filter(|row| MISFITS.iter().any(|status| status.label() == row.code));
    let misfit_weight: f64 = misfits
        .filter_map(|row| row.weight)
        .map(|weight| weight as f64)
        .sum();
    let attached_weight: f64 = facts
        .profiles
        .iter()
        .map(|(_, row)| row.weight_attached as f64)
        .sum();
    let share = misfit_weight / (misfit_weight + attached_weight);
    let limit = if build.sampling.kind == ProfileKind::Exact {
        MOST_EXACT_MISFITS
    } else {
        MOST_SAMPLED_MISFITS
    };
    if share > limit {
        let percent = 100.0 * share;
        causes.push(format!(
            "{percent:.1}% of the profile does not fit its binaries"
        ));
    }
    causes
}

/// The binaries that ran in both builds, but are counted only in `other`.
fn dropped_binaries(build: &ProfiledBuild, other: &ProfiledBuild) -> Vec<String> {
    let analyzes = |build: &ProfiledBuild, name: &str| {
        build
            .results
            .binaries
            .iter()
            .any(|binary| binary.file_name() == name)
    };
    let names = build
        .facts
        .binaries
        .iter()
        .map(|(_, binary)| file_name(binary.path));
    let dropped = names.filter(|name| analyzes(other, name) && !analyzes(build, name));
    dropped
        .map(|name| format!("{name} ran but was not analysed, as it is in the other folder"))
        .collect()
}

/// A sentence, if `build` sampled only user code, and the kernel counts for something in `other`.
fn unseen_kernel(build: &ProfiledBuild, other: &ProfiledBuild, scope: &Scope) -> Option<String> {
    let share = other
        .facts
        .kernel_spending()
        .share_of(other.facts.whole_spending());
    // One row for the kernel counts in the whole run, and under no function.
    let rows = [build, other].map(|build| build.facts.has_diagnostic(KERNEL_AS_ROW));
    let is_blind = (build.facts.has_plain_samples()
        && build.facts.event().is_some_and(is_user_only))
        || (rows == [true, false] && !scope.is_whole_run());
    (is_blind && share > NOTABLE_KERNEL_SHARE).then(|| {
        let percent = 100.0 * share;
        format!("it leaves out the kernel, which has {percent:.1}% of the other folder's cost; record both alike")
    })
}

/// A folder that `record` did not make stores no ending, which raises no doubt.
fn unlike_endings(old: &ProfiledBuild, new: &ProfiledBuild) -> Vec<String> {
    let [old_ending, new_ending] = [old, new].map(|build| {
        build
            .facts
            .profiles
            .iter()
            .filter_map(|(_, row)| Ending::of(row))
            .max()
    });

    let mut doubts = Vec::new();
    for (build, ending) in [(old, old_ending), (new, new_ending)] {
        if let Some(Ending::Signal(signal)) = ending {
            doubts.push(format!(
                "{}: signal {signal} ended the program",
                build.results.origin().display()
            ));
        }
    }
    if let Some(Ending::ExitStatus(old_status)) = old_ending
        && let Some(Ending::ExitStatus(new_status)) = new_ending
        && old_status != new_status
    {
        doubts.push(format!(
            "the program's exit status was {old_status} in the old run, and {new_status} in the new"
        ));
    }
    doubts
}
