//! Finds the reasons why a gate cannot judge two builds. With any of them, a rise could hide.

use std::path::Path;

use dynoscope_schemas::{ProfileKind, RecordStatus};

use super::build::ProfiledBuild;
use crate::analysis::inputs::folder::file_name;
use crate::core::Result;
use crate::profile::callgrind::PARTIAL_COLLECTION;
use crate::profile::{CUT_SHORT, Ending, ONLY_FUNCTION};

/// The warnings that say that work is missing from the totals, or may be of another build.
const BLOCKING_WARNINGS: [&str; 8] = [
    CUT_SHORT,
    "binary_not_found",
    "changed_binary",
    "stale_functions",
    "unknown_counts",
    "lost_samples",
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

/// A sentence for each reason.
pub(super) fn find(old: &ProfiledBuild, new: &ProfiledBuild) -> Result<Vec<String>> {
    let mut doubts = Vec::new();
    for (build, other) in [(old, new), (new, old)] {
        let path = build.folder.path.display();
        let mut causes = warnings_of(build)?;
        if build.is_carried {
            causes.push("its counts were carried over from another build, not recorded".to_owned());
        }
        causes.extend(dropped_binaries(build, other)?);
        doubts.extend(causes.iter().map(|cause| format!("{path}: {cause}")));
    }
    doubts.extend(unlike_parts(old, new)?);
    doubts.extend(unlike_endings(old.folder.path, new.folder.path));
    Ok(doubts)
}

/// A sentence, if the two count different parts of their runs.
pub(super) fn unlike_parts(old: &ProfiledBuild, new: &ProfiledBuild) -> Result<Option<String>> {
    let (old, new) = (counted_part(old)?, counted_part(new)?);
    Ok((old != new).then(|| format!("the old folder counts {old}, and the new one {new}")))
}

fn counted_part(build: &ProfiledBuild) -> Result<String> {
    let table = build.folder.table("diagnostics", &["code", "message"])?;
    let codes = table.texts("code")?;
    let messages = table.texts("message")?;
    let row_of = |code| (0..table.rows()).find(|row| codes.text(*row) == code);
    let part = match (row_of(ONLY_FUNCTION), row_of(PARTIAL_COLLECTION)) {
        (Some(row), _) => messages.text(row),
        (None, Some(_)) => "a part of its run",
        (None, None) => "the whole run",
    };
    Ok(part.to_owned())
}

fn warnings_of(build: &ProfiledBuild) -> Result<Vec<String>> {
    let table = build
        .folder
        .table("diagnostics", &["severity", "code", "weight", "message"])?;
    let severities = table.texts("severity")?;
    let codes = table.texts("code")?;
    let weights = table.numbers("weight")?;
    let messages = table.texts("message")?;

    let mut causes = Vec::new();
    let mut misfit_weight = 0.0;
    for row in 0..table.rows() {
        let code = codes.text(row);
        if severities.text(row) == "warning" && BLOCKING_WARNINGS.contains(&code) {
            causes.push(messages.text(row).to_owned());
        }
        if MISFITS.iter().any(|status| status.label() == code) {
            misfit_weight += weights.amount(row) as f64;
        }
    }

    let share = misfit_weight / (misfit_weight + attached_weight(build)?);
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
    Ok(causes)
}

fn attached_weight(build: &ProfiledBuild) -> Result<f64> {
    let table = build.folder.table("profiles", &["weight_attached"])?;
    let weights = table.numbers("weight_attached")?;
    Ok((0..table.rows())
        .map(|row| weights.amount(row) as f64)
        .sum())
}

/// The binaries that ran in both builds, but are counted only in `other`.
fn dropped_binaries(build: &ProfiledBuild, other: &ProfiledBuild) -> Result<Vec<String>> {
    let table = build.folder.table("binaries", &["path", "analyzed"])?;
    let paths = table.texts("path")?;
    let analyzed = table.numbers("analyzed")?;

    let mut causes = Vec::new();
    for row in (0..table.rows()).filter(|&row| analyzed.int(row) != Some(1)) {
        let name = file_name(paths.text(row));
        if other.folder.analyzes(name) && !build.folder.analyzes(name) {
            causes.push(format!(
                "{name} ran but was not analysed, as it is in the other folder"
            ));
        }
    }
    Ok(causes)
}

/// A folder that `record` did not make stores no ending, which raises no doubt.
fn unlike_endings(old: &Path, new: &Path) -> Vec<String> {
    let old_ending = Ending::stored_in(old);
    let new_ending = Ending::stored_in(new);

    let mut doubts = Vec::new();
    for (path, ending) in [(old, old_ending), (new, new_ending)] {
        if let Some(Ending::Signal(signal)) = ending {
            doubts.push(format!(
                "{}: signal {signal} ended the program",
                path.display()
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
