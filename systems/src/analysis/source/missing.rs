//! Says which debug information is missing, and how much of the cost that concerns.

use std::collections::{BTreeMap, BTreeSet};
use std::mem::discriminant;
use std::ops::Range;

use dynoscope_schemas::Address;

use super::dwarf::Gap;
use super::files::is_installed;
use crate::binary::Binary;
use crate::binary::debug_file::{self, Absence, DebugRole, MissingFile};
use crate::core::counts::total;
use crate::core::diagnostics::some_of;
use crate::core::{Diagnostic, Diagnostics};
use crate::count::DecodedCode;
use crate::resolve::records::Inputs;

/// What each address of a binary cost, and the whole that shares are of.
#[derive(Default)]
pub struct AddressCosts {
    pub costs: Vec<(Address, i64)>,
    pub whole: i64,
    /// What the whole is, such as "the cost".
    pub noun: &'static str,
}

impl AddressCosts {
    pub(super) fn of_run(inputs: &Inputs, decoded: &DecodedCode) -> Self {
        let bound = &inputs.bound;
        if bound.costs.by_location.is_some() {
            return Self {
                costs: bound.costs_by_address(inputs.binary).collect(),
                whole: bound.costs.whole.cost,
                noun: "the cost",
            };
        }

        let mut costs = Vec::new();
        let functions = bound.binaries[inputs.binary].functions().iter();
        for function in functions.filter(|function| decoded.is_decoded(function.id)) {
            let counted = decoded.counted(function.id);
            let counts = counted
                .iter()
                .filter_map(|(_, executions)| executions.get());
            costs.push((function.address, total(counts)));
        }
        Self::of_instructions(costs)
    }

    pub fn of_instructions(executions: Vec<(Address, i64)>) -> Self {
        Self {
            whole: total(executions.iter().map(|(_, count)| *count)),
            costs: executions,
            noun: "its executed instructions",
        }
    }
}

/// For a binary with no DWARF at all. Few people have that of the system's own binaries, so only a
/// server that failed is worth a word then.
pub(super) fn missing_debug_file(binary: &Binary) -> Option<Gap> {
    let stated = || {
        debug_file::stated(binary.image())
            .filter(|_| !is_installed(binary.path(), binary.sysroot()))
    };
    Some(Gap {
        missing: binary.failed_download().cloned().or_else(stated)?,
        code: Vec::from([Address(0)..Address(u64::MAX)]),
    })
}

pub(super) fn report(
    binary: &Binary,
    gaps: Vec<Gap>,
    costs: impl FnOnce() -> AddressCosts,
    diagnostics: &Diagnostics,
) {
    if !gaps.is_empty() {
        let warnings = warnings(binary, gaps, &costs());
        warnings
            .into_iter()
            .for_each(|warning| diagnostics.add(warning));
    }
}

/// One for each kind of file and cause.
pub fn warnings(binary: &Binary, mut gaps: Vec<Gap>, costs: &AddressCosts) -> Vec<Diagnostic> {
    let kind = |gap: &Gap| (gap.missing.role, discriminant(&gap.missing.cause));
    gaps.sort_by(|left, right| left.missing.cmp(&right.missing));
    let alike = gaps.chunk_by(|left, right| kind(left) == kind(right));
    alike.map(|gaps| warning(binary, gaps, costs)).collect()
}

fn warning(binary: &Binary, gaps: &[Gap], costs: &AddressCosts) -> Diagnostic {
    let first = &gaps[0].missing;
    let paths: BTreeSet<_> = gaps
        .iter()
        .map(|gap| gap.missing.path.to_string_lossy())
        .collect();
    let lost = match first.role {
        DebugRole::Main => "source lines",
        DebugRole::Split => "inlined calls",
        DebugRole::Supplement => "the names of inlined functions",
    };
    let cost = cost_in(gaps, costs);
    let extent = match 100.0 * cost as f64 / costs.whole as f64 {
        _ if costs.whole == 0 => String::new(),
        percent if cost > 0 && percent < 0.1 => format!(" for under 0.1% of {}", costs.noun),
        percent => format!(" for {percent:.1}% of {}", costs.noun),
    };

    let (cause, remedy) = explain(first, &some_of(paths.iter()), binary);
    let message = format!(
        "{}: {lost} are missing{extent}, because {cause}; {remedy}",
        binary.path().display()
    );
    let code = match first.cause {
        Absence::Damaged(_) => "bad_debug_info",
        _ => "missing_debug_info",
    };
    Diagnostic::warning(code, message).about(paths.len(), (costs.whole > 0).then_some(cost))
}

fn cost_in(gaps: &[Gap], costs: &AddressCosts) -> i64 {
    let ranges = gaps.iter().flat_map(|gap| &gap.code);
    let ends: BTreeMap<Address, Address> =
        ranges.map(|Range { start, end }| (*start, *end)).collect();
    let is_inside = |address: Address| {
        let before = ends.range(..=address).next_back();
        before.is_some_and(|(_, end)| address < *end)
    };
    let inside = costs.costs.iter().filter(|(at, _)| is_inside(*at));
    total(inside.map(|(_, cost)| *cost))
}

/// The cause and the remedy.
fn explain(missing: &MissingFile, files: &str, binary: &Binary) -> (String, String) {
    let cause = match &missing.cause {
        Absence::NotFound => format!("{files} cannot be found"),
        Absence::OfAnotherBuild => format!("another build has written {files}"),
        Absence::Damaged(damage) => format!("{files} cannot be read ({damage})"),
        Absence::NotServed(failure) => format!("the debuginfod server failed ({failure})"),
    };
    let remedy = match (&missing.cause, missing.role) {
        (Absence::NotServed(_), _) => {
            "try again, raise DEBUGINFOD_TIMEOUT, or unset DEBUGINFOD_URLS".to_owned()
        }
        (Absence::Damaged(_), _) => "copy or build it again".to_owned(),
        (_, DebugRole::Main) => {
            "put this build's debug file beside the binary, or give it with --debug-file".to_owned()
        }
        (_, DebugRole::Split) => format!(
            "put this build's .dwo files or {}.dwp beside the binary, or build again",
            binary.file_name()
        ),
        (_, DebugRole::Supplement) => {
            "put this build's dwz file beside the debug file, or install its package".to_owned()
        }
    };
    (cause, remedy)
}
