//! BOLT's dyno stats text, for scripts that read its log.

use dynoscope_schemas::{Counter, Counters, FunctionKind};

use super::view::{BoltFunction, BoltView};
use crate::binary::Binary;
use crate::bolt_model::names;

/// BOLT's counters and their labels, in its order. The last is printed on AArch64 only.
pub const LABELS: [(Counter, &str); 19] = [
    (Counter::ForwardBranches, "executed forward branches"),
    (Counter::ForwardBranchesTaken, "taken forward branches"),
    (Counter::BackwardBranches, "executed backward branches"),
    (Counter::BackwardBranchesTaken, "taken backward branches"),
    (
        Counter::UnconditionalBranches,
        "executed unconditional branches",
    ),
    (Counter::Calls, "all function calls"),
    (Counter::IndirectCalls, "indirect calls"),
    (Counter::PltCalls, "PLT calls"),
    (Counter::Instructions, "executed instructions"),
    (Counter::Loads, "executed load instructions"),
    (Counter::Stores, "executed store instructions"),
    (Counter::JumpTableBranches, "taken jump table branches"),
    (
        Counter::UnknownIndirectBranches,
        "taken unknown indirect branches",
    ),
    (Counter::Branches, "total branches"),
    (Counter::BranchesTaken, "taken branches"),
    (
        Counter::ConditionalBranchesNotTaken,
        "non-taken conditional branches",
    ),
    (
        Counter::ConditionalBranchesTaken,
        "taken conditional branches",
    ),
    (Counter::ConditionalBranches, "all conditional branches"),
    (Counter::VeneerCalls, "linker-inserted veneer calls"),
];

/// The counters that BOLT prints for this binary.
pub fn labels(binary: &Binary) -> &'static [(Counter, &'static str)] {
    &LABELS[..LABELS.len() - usize::from(binary.is_x86())]
}

/// The counter that BOLT's `--print-sorted-by` calls `key`.
pub fn counter_for_key(key: &str) -> Option<Counter> {
    LABELS
        .iter()
        .find(|(_, label)| label.replace(' ', "-") == key)
        .map(|(counter, _)| *counter)
}

/// How many functions have a profile, cannot be followed, or are stale.
pub fn coverage(binary: &Binary, view: &BoltView) -> Vec<String> {
    let is_regular = |id| binary.function(id).kind != FunctionKind::PltStub;
    let all = binary
        .functions()
        .iter()
        .filter(|function| is_regular(function.id))
        .count();
    let (simple, others): (Vec<_>, Vec<_>) = view
        .functions
        .iter()
        .filter(|it| is_regular(it.id))
        .partition(|it| it.obstacle.is_none());
    let stale: Vec<_> = simple
        .iter()
        .copied()
        .filter(|function| function.is_stale)
        .collect();
    let percent = |part: f64, whole: f64| format!("{:.1}%", 100.0 * part / whole.max(1.0));
    let ending = |count: usize| if count == 1 { "" } else { "s" };
    let share = percent(simple.len() as f64, all as f64);
    let mut lines = vec![format!(
        "BOLT-INFO: {} out of {all} functions in the binary ({share}) have non-empty execution profile",
        simple.len()
    )];
    if !others.is_empty() {
        lines.push(format!(
            "BOLT-INFO: {} function{} with profile could not be optimized",
            others.len(),
            ending(others.len())
        ));
    }
    if !stale.is_empty() {
        let weight = |functions: &[&BoltFunction]| {
            functions
                .iter()
                .fold(0_i64, |sum, it| sum.saturating_add(it.weight))
        };
        let (lost, total, share) = (
            weight(&stale),
            weight(&simple),
            percent(stale.len() as f64, simple.len() as f64),
        );
        lines.push(format!(
            "BOLT-WARNING: {} ({share} of all profiled) function{} have invalid (possibly stale) profile. Use -report-stale to see the list.",
            stale.len(),
            ending(stale.len())
        ));
        lines.push(format!(
            "BOLT-WARNING: {lost} out of {total} samples in the binary ({}) belong to functions with invalid (possibly stale) profile.",
            percent(lost as f64, total as f64)
        ));
    }
    lines
}

/// The heading and the table, then a second table if `after` differs.
pub fn tables(binary: &Binary, before: &Counters, after: &Counters, scale: i64) -> Vec<String> {
    let has_changed = labels(binary)
        .iter()
        .any(|(counter, _)| before[*counter] != after[*counter]);
    let note = if has_changed { "" } else { " (no change)" };
    let row = |value: i64, label: &str| format!("{:>20} : {label}", value.saturating_mul(scale));
    let mut lines = vec![
        format!(
            "BOLT-INFO: program-wide dynostats after all optimizations before SCTC and FOP{note}:"
        ),
        String::new(),
    ];
    lines.extend(
        labels(binary)
            .iter()
            .map(|(counter, label)| row(before[*counter], label))
            .chain([String::new()]),
    );
    let changed_row = |(counter, label): &(Counter, &str)| {
        let (old, new) = (before[*counter], after[*counter]);
        let percent =
            f64::from(new as f32 - old.max(1) as f32) * 100.0 / f64::from(old.max(1) as f32);
        format!(
            "{} ({})",
            row(new, label),
            if old == new {
                "=".to_owned()
            } else {
                format!("{percent:+.1}%")
            }
        )
    };
    if has_changed {
        lines.extend(
            labels(binary)
                .iter()
                .map(changed_row)
                .chain([String::new()]),
        );
    }
    lines
}

/// The list of `--print-sorted-by`, for functions that are already in order.
pub fn ranking(
    binary: &Binary,
    functions: &[&BoltFunction],
    keys: &[Counter],
    scale: i64,
) -> Vec<String> {
    let label = |key: &Counter| {
        LABELS
            .iter()
            .find(|(counter, _)| counter == key)
            .map_or(key.label(), |(_, label)| *label)
    };
    let row = |function: &&BoltFunction| {
        let value = |key: &Counter| {
            format!(
                "{}={}",
                label(key).replace(' ', "-"),
                function.counters[*key].saturating_mul(scale)
            )
        };
        format!(
            "  {} ({})",
            names::printed(binary, binary.function(function.id)),
            keys.iter().map(value).collect::<Vec<_>>().join(", ")
        )
    };
    let heading = format!(
        "BOLT-INFO: top functions sorted by ({}) are:",
        keys.iter().map(label).collect::<Vec<_>>().join(", ")
    );
    std::iter::once(heading)
        .chain(functions.iter().map(row))
        .collect()
}

/// The histogram of `--print-dyno-opcode-stats`, by mnemonic rather than by LLVM's opcode.
pub fn opcodes(binary: &Binary, view: &BoltView, scale: i64) -> Vec<String> {
    let Some(histogram) = &view.opcodes else {
        return Vec::new();
    };
    let heading =
        "              Opcode,   Execution Count,     Max Exec Count, Function Name:Offset ...";
    let mut lines = vec![
        "Program-wide opcode histogram:".to_owned(),
        heading.to_owned(),
    ];
    for opcode in histogram.ranked() {
        let mnemonic = opcode.mnemonic;
        let place = |place: &crate::analysis::opcodes::OpcodePlace| {
            let (function, offset) = names::locate(binary, place.address)?;
            Some(format!(
                ", {:>18}, {}:{offset}",
                place.executions.saturating_mul(scale),
                names::plain(binary, function)
            ))
        };
        let places: String = opcode.places.iter().filter_map(place).collect();
        lines.push(format!(
            "{mnemonic:>20},{:>18}{places}",
            opcode.executions.saturating_mul(scale)
        ));
    }
    lines
}
