//! Prints BOLT's view in BOLT's own words, for scripts that read its log.

use dynoscope_schemas::{Counter, Counters, FunctionKind};

use super::view::{BoltFunction, BoltView};
use crate::analysis::opcodes::Opcode;
use crate::binary::Binary;
use crate::bolt_model::names;
use crate::core::diagnostics::{percent, plural};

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
    if binary.is_x86() {
        &LABELS[..LABELS.len() - 1]
    } else {
        &LABELS
    }
}

/// The counter that BOLT's `--print-sorted-by` calls `key`.
pub fn counter_for_key(key: &str) -> Option<Counter> {
    LABELS
        .iter()
        .find(|(_, label)| key_for_label(label) == key)
        .map(|(counter, _)| *counter)
}

fn key_for_label(label: &str) -> String {
    label.replace(' ', "-")
}

/// BOLT's label for a counter, or ours if it has none.
fn label_of(counter: Counter) -> &'static str {
    LABELS
        .iter()
        .find(|(labelled, _)| *labelled == counter)
        .map_or(counter.label(), |(_, label)| label)
}

/// How many functions have a profile, cannot be followed, or are stale. PLT stubs do not count.
pub fn coverage(binary: &Binary, view: &BoltView) -> Vec<String> {
    let in_binary = binary
        .functions()
        .iter()
        .filter(|function| function.kind != FunctionKind::PltStub)
        .count();
    let (simple, non_simple): (Vec<_>, Vec<_>) = view
        .functions
        .iter()
        .filter(|function| binary.function(function.id).kind != FunctionKind::PltStub)
        .partition(|function| function.obstacle.is_none());

    let mut lines = vec![format!(
        "BOLT-INFO: {} out of {in_binary} functions in the binary ({}) \
         have non-empty execution profile",
        simple.len(),
        percent(simple.len() as i64, in_binary as i64)
    )];
    if !non_simple.is_empty() {
        lines.push(format!(
            "BOLT-INFO: {} with profile could not be optimized",
            plural(non_simple.len(), "function")
        ));
    }
    lines.extend(stale_warnings(&simple));
    lines
}

fn stale_warnings(simple: &[&BoltFunction]) -> Vec<String> {
    let mut stale = simple.to_vec();
    stale.retain(|function| function.is_stale);
    if stale.is_empty() {
        return Vec::new();
    }

    let ending = if stale.len() == 1 { "" } else { "s" };
    let of_functions = format!(
        "BOLT-WARNING: {} ({} of all profiled) function{ending} have invalid (possibly stale) \
         profile. Use -report-stale to see the list.",
        stale.len(),
        percent(stale.len() as i64, simple.len() as i64)
    );

    let lost = total_weight(&stale);
    let total = total_weight(simple);
    let of_samples = format!(
        "BOLT-WARNING: {lost} out of {total} samples in the binary ({}) belong to functions with \
         invalid (possibly stale) profile.",
        percent(lost, total)
    );
    vec![of_functions, of_samples]
}

fn total_weight(functions: &[&BoltFunction]) -> i64 {
    functions
        .iter()
        .map(|function| function.weight)
        .fold(0, i64::saturating_add)
}

/// The heading and the table of `before`, then a second table if `after` differs.
pub fn tables(binary: &Binary, before: &Counters, after: &Counters, scale: i64) -> Vec<String> {
    let labels = labels(binary);
    let has_changed = labels
        .iter()
        .any(|&(counter, _)| before[counter] != after[counter]);
    let note = if has_changed { "" } else { " (no change)" };
    let heading = format!(
        "BOLT-INFO: program-wide dynostats after all optimizations before SCTC and FOP{note}:"
    );

    let mut lines = vec![heading, String::new()];
    for &(counter, label) in labels {
        lines.push(table_row(before[counter], label, scale));
    }
    lines.push(String::new());

    if has_changed {
        for &(counter, label) in labels {
            let row = table_row(after[counter], label, scale);
            let change = relative_change(before[counter], after[counter]);
            lines.push(format!("{row} ({change})"));
        }
        lines.push(String::new());
    }
    lines
}

fn table_row(value: i64, label: &str, scale: i64) -> String {
    format!("{:>20} : {label}", value.saturating_mul(scale))
}

fn relative_change(old: i64, new: i64) -> String {
    if old == new {
        return "=".to_owned();
    }
    // BOLT rounds both to `f32`, and takes an old value of 0 for 1.
    let base = old.max(1) as f32;
    let change = f64::from(new as f32 - base) * 100.0 / f64::from(base);
    format!("{change:+.1}%")
}

/// The list of `--print-sorted-by`, for functions that are already in order.
pub fn ranking(
    binary: &Binary,
    functions: &[&BoltFunction],
    keys: &[Counter],
    scale: i64,
) -> Vec<String> {
    let key_labels: Vec<&str> = keys.iter().copied().map(label_of).collect();
    let mut lines = vec![format!(
        "BOLT-INFO: top functions sorted by ({}) are:",
        key_labels.join(", ")
    )];

    for function in functions {
        let mut values = Vec::new();
        for (&key, label) in keys.iter().zip(&key_labels) {
            let value = function.counters[key].saturating_mul(scale);
            values.push(format!("{}={value}", key_for_label(label)));
        }
        let name = names::printed_name(binary, binary.function(function.id));
        lines.push(format!("  {name} ({})", values.join(", ")));
    }
    lines
}

/// The histogram of `--print-dyno-opcode-stats`, by mnemonic rather than by LLVM's opcode.
pub fn opcodes(binary: &Binary, view: &BoltView, scale: i64) -> Vec<String> {
    let Some(histogram) = &view.opcodes else {
        return Vec::new();
    };
    let title = "Program-wide opcode histogram:";
    let heading =
        "              Opcode,   Execution Count,     Max Exec Count, Function Name:Offset ...";

    let mut lines = vec![title.to_owned(), heading.to_owned()];
    for opcode in histogram.ranked() {
        lines.push(opcode_row(binary, opcode, scale));
    }
    lines
}

fn opcode_row(binary: &Binary, opcode: &Opcode, scale: i64) -> String {
    let total = opcode.executions.saturating_mul(scale);
    let mut row = format!("{:>20},{total:>18}", opcode.mnemonic);
    for place in &opcode.places {
        if let Some((function, offset)) = names::locate(binary, place.address) {
            let executions = place.executions.saturating_mul(scale);
            let name = names::plain_name(binary, function);
            row += &format!(", {executions:>18}, {name}:{offset}");
        }
    }
    row
}
