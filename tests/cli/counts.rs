//! Counts against what qemu, gcov and llvm-bolt saw of the same programs.

use std::collections::{BTreeMap, BTreeSet};
use std::iter;

use serde_json::Value;

use crate::support::{
    ROUNDS, SAMPLE_SCALE, Scratch, TRACED_BINARIES, Tables, address, assert_mentions, gcov_calls,
    int, items, json, lines_where, names, read, run, succeed, sum_of, taken_branches, text, truth,
};

const FLOW_BINARIES: [&str; 2] = ["flow", "flow-arm64"];
const FORMATS: [&str; 2] = ["preagg", "fdata"];

#[test]
fn instruction_counts_equal_the_trace() {
    for binary in TRACED_BINARIES {
        for format in FORMATS {
            let profile = format!("{binary}.{format}");

            let tables = Tables::of(binary, &[&profile]);

            assert_eq!(tables.executed(), truth(binary), "{profile}");
            assert_eq!(tables.rows("profiles")[0]["kind"], "exact", "{profile}");
        }
    }
}

/// `stats` leaves out the blocks that no record reaches, but not with `--opcodes`. A profile that
/// lacks lines leaves the most to inference.
#[test]
fn the_blocks_that_stats_leaves_out_count_nothing() {
    let scratch = Scratch::new();
    for binary in TRACED_BINARIES {
        for format in FORMATS {
            let whole = read(&format!("{binary}.{format}"));
            for step in [1, 2, 3, 7] {
                let lines: Vec<&str> = whole.lines().step_by(step).collect();
                let profile = scratch.write("thinned", lines.join("\n") + "\n");
                let command = format!("stats {binary} -p {profile} --force --sort-by all");

                let of_reached_blocks = json(&command);
                let mut of_all_blocks = json(&format!("{command} --opcodes 1"));

                let fields = of_all_blocks.as_object_mut().unwrap();
                fields.remove("opcodes").unwrap();
                assert_eq!(
                    of_reached_blocks, of_all_blocks,
                    "{binary}.{format} by {step}"
                );
            }
        }
    }
}

#[test]
fn taken_branches_alone_give_the_same_counts() {
    let scratch = Scratch::new();
    let branch_lines = lines_where("flow.preagg", |line| line.starts_with('B'));
    let profile = scratch.write("branches", branch_lines);

    let tables = Tables::of("flow", &[&profile]);

    assert_eq!(tables.executed(), truth("flow"));
}

#[test]
fn unlike_formats_of_one_kind_add_up() {
    let mut doubled = truth("flow");
    for executions in doubled.values_mut() {
        *executions *= 2;
    }

    let tables = Tables::of("flow", &["flow.fdata", "flow.preagg"]);

    assert_eq!(tables.executed(), doubled);
}

#[test]
fn hit_counts_equal_gcovs() {
    for binary in FLOW_BINARIES {
        let tables = Tables::of(binary, &[&format!("{binary}.fdata")]);

        for (name, calls) in gcov_calls() {
            let hits = &tables.function(&name)["hit_count"];
            assert_eq!(*hits, calls, "{name} in {binary}");
        }
    }
}

/// The comparison with gcov proves little unless the compiler really made these cases.
#[test]
fn the_fixture_has_the_cases_that_make_a_hit_ambiguous() {
    let tables = Tables::of("flow", &["flow.fdata"]);

    // The first instruction of `count_down` is the header of a loop that runs five times a call.
    assert_eq!(truth("flow")[&tables.address("count_down")], ROUNDS * 5);

    // `main` calls `tail_caller` in each round, and `apply` does in every fourth.
    let tail_calls = &tables.function("tail_caller")["tail_calls"];
    assert_eq!(*tail_calls, ROUNDS + ROUNDS / 4);

    let cold_part = tables.function("mostly_fine.cold");
    assert_eq!(cold_part["parent_address"], tables.address("mostly_fine"));
    assert_eq!(cold_part["hit_count"], Value::Null);
}

/// In `throws.cpp`, 10 of 30 calls throw through `passes_on` to a landing pad in `cleans_up`.
#[test]
fn instructions_after_a_throwing_call_run_less_often() {
    let tables = Tables::of("throws", &["throws.fdata"]);

    let instructions = tables.within("instructions", "passes_on");
    let call_index = instructions
        .iter()
        .position(|row| row["mnemonic"] == "call")
        .unwrap();
    assert_eq!(instructions[call_index]["executions"], 30);
    assert_eq!(instructions[call_index + 1]["executions"], 20);

    let mut exception_edges = tables.within("edges", "cleans_up");
    exception_edges.retain(|edge| edge["kind"] == "exception");
    assert_eq!(sum_of("executions", exception_edges), 10);
}

/// How often qemu saw the instructions of `flow` with a wanted mnemonic execute, in total.
fn traced_executions(tables: &Tables, is_wanted: impl Fn(&str) -> bool) -> i64 {
    let traced = truth("flow");
    tables
        .rows("instructions")
        .iter()
        .filter(|row| is_wanted(text(&row["mnemonic"])))
        .filter_map(|row| traced.get(&address(&row["address"])))
        .sum()
}

fn traced_total() -> i64 {
    truth("flow").values().sum()
}

fn recorded_mispredicts() -> i64 {
    const MISPREDICTS_FIELD: usize = 6;

    read("flow.fdata")
        .lines()
        .map(|line| line.split(' ').nth(MISPREDICTS_FIELD).unwrap())
        .map(|field| field.parse::<i64>().unwrap())
        .sum()
}

#[test]
fn counters_follow_from_the_trace() {
    let tables = Tables::of("flow", &["flow.fdata"]);
    let calls = traced_executions(&tables, |mnemonic| mnemonic == "call");
    let returns = traced_executions(&tables, |mnemonic| mnemonic == "ret");
    let conditional_branches = traced_executions(&tables, |mnemonic| {
        mnemonic.starts_with('j') && mnemonic != "jmp"
    });

    let stats = json("stats flow -p flow.fdata");

    let counters = &stats["counters"];
    assert_eq!(counters["instructions"], traced_total());
    assert_eq!(counters["calls"], calls);
    assert_eq!(counters["returns"], returns);
    assert_eq!(counters["conditional_branches"], conditional_branches);
    assert_eq!(counters["mispredicts"], recorded_mispredicts());
    // In each round of `flow.c`, 25 of the 26 steps are within the switch's range, the interpreter
    // dispatches 6 times, and `apply` makes one indirect call.
    assert_eq!(counters["jump_table_branches"], ROUNDS * (25 + 6));
    assert_eq!(tables.function("apply")["indirect_calls"], ROUNDS);
}

/// The executions of every edge and call with a known target, by source and target address.
fn transfer_counts(tables: &Tables) -> BTreeMap<(u64, u64), i64> {
    let mut counts = BTreeMap::new();
    for edge in tables.rows("edges") {
        let ends = (address(&edge["from_address"]), address(&edge["to_address"]));
        counts.insert(ends, int(&edge["executions"]));
    }
    for call in tables.rows("calls") {
        if let Some(callee) = call["callee_address"].as_u64() {
            let ends = (address(&call["address"]), callee);
            counts.insert(ends, int(&call["executions"]));
        }
    }
    counts
}

#[test]
fn edges_and_calls_equal_the_trace() {
    for binary in TRACED_BINARIES {
        let tables = Tables::of(binary, &[&format!("{binary}.fdata")]);
        let counts = transfer_counts(&tables);

        // A return is a taken branch, but is neither an edge nor a call.
        let returns: BTreeSet<u64> = tables
            .rows_where("instructions", "mnemonic", "ret")
            .into_iter()
            .map(|row| address(&row["address"]))
            .collect();
        let mut branches = taken_branches(binary);
        branches.retain(|branch| !returns.contains(&branch.from));

        for branch in branches {
            assert_eq!(
                counts.get(&(branch.from, branch.to)),
                Some(&branch.count),
                "{:x} to {:x} in {binary}",
                branch.from,
                branch.to
            );
        }
    }
}

fn distinct_jump_table_targets(tables: &Tables, function: &str) -> usize {
    let targets: BTreeSet<u64> = tables
        .within("edges", function)
        .into_iter()
        .filter(|edge| edge["kind"] == "jump_table")
        .map(|edge| address(&edge["to_address"]))
        .collect();
    targets.len()
}

#[test]
fn tables_and_computed_gotos_are_followed_without_a_profile() {
    for binary in FLOW_BINARIES {
        let tables = Tables::of(binary, &[]);

        // The switch has 11 cases, and its table fills the gap between them with the default.
        let cases = distinct_jump_table_targets(&tables, "run_switch");
        assert_eq!(cases, 11 + 1, "{binary}");
        // The interpreter has 4 handlers.
        let handlers = distinct_jump_table_targets(&tables, "interpret");
        assert_eq!(handlers, 4, "{binary}");
        for instruction in tables.rows("instructions") {
            assert_eq!(instruction["executions"], Value::Null, "{binary}");
        }
    }
}

/// Each round of `flow.c` calls `nested_loops(3, 7)`, and counts down from 5.
#[test]
fn loops_have_depth_entries_and_trip_counts() {
    let tables = Tables::of("flow", &["flow.fdata"]);

    let [outer, inner] = tables.within("loops", "nested_loops")[..] else {
        panic!("`nested_loops` has two loops");
    };
    assert_eq!(outer["depth"], 1);
    assert_eq!(outer["entries"], ROUNDS);
    assert_eq!(outer["iterations"], ROUNDS * 3);
    assert_eq!(inner["depth"], 2);
    assert_eq!(inner["entries"], ROUNDS * 3);
    assert_eq!(inner["iterations"], ROUNDS * 3 * 7);
    assert_eq!(inner["mean_trip_count"], 7.0);

    let [countdown] = tables.within("loops", "count_down")[..] else {
        panic!("`count_down` has one loop");
    };
    assert_eq!(countdown["depth"], 1);
    assert_eq!(countdown["entries"], ROUNDS);
    assert_eq!(countdown["iterations"], ROUNDS * 5);
}

#[test]
fn a_function_without_records_inside_is_unknown_not_zero() {
    let scratch = Scratch::new();
    let kept_lines = lines_where("flow.fdata", |line| !line.starts_with("1 interpret "));
    let profile = scratch.write("partial.fdata", kept_lines);

    let tables = Tables::of("flow", &[&profile]);
    let stats = succeed(&format!("stats flow -p {profile}"));

    let function = tables.function("interpret");
    assert_eq!(function["hit_count"], ROUNDS);
    assert_eq!(function["instructions"], Value::Null);
    assert_eq!(function["state"], "unknown");
    assert_eq!(tables.rows("dyno_stats")[0]["unknown_functions"], 1);
    assert_mentions(&stats.out, &["leave out 1 function"]);
}

#[test]
fn the_bolt_view_prints_llvm_bolts_table() {
    for binary in TRACED_BINARIES {
        let llvm_bolts_table = read(&format!("{binary}.bolt"));

        for format in FORMATS {
            let stats = succeed(&format!("stats {binary} -p {binary}.{format} --bolt"));
            assert_mentions(&stats.out, &[&llvm_bolts_table]);
        }
    }
}

#[test]
fn the_bolt_gap_starts_with_the_functions_that_bolt_cannot_follow() {
    let stats = json("stats flow -p flow.fdata --bolt-gap");

    assert_eq!(names(&stats["bolt_gap"])[..2], ["run_switch", "interpret"]);
}

#[test]
fn stats_scales_counts_lists_opcodes_and_ranks_functions() {
    let scaled_total = 10 * traced_total();

    let stats = json("stats flow -p flow.fdata --opcodes 2 --sort-by calls --scale 10");

    let opcodes = items(&stats["opcodes"]);
    assert_eq!(stats["counters"]["instructions"], scaled_total);
    assert_eq!(sum_of("executions", opcodes), scaled_total);
    assert_eq!(items(&opcodes[0]["places"]).len(), 2);
    // In each round, 14 steps of `run_switch` call `leaf`, and `main` makes 12 calls.
    assert_eq!(names(&stats["functions"])[..2], ["run_switch", "main"]);
}

/// A profile with a plain sample for one in every `period` instructions of the trace of `flow`.
fn sampled_trace(period: i64) -> String {
    truth("flow")
        .into_iter()
        .flat_map(|(address, executions)| iter::repeat_n(address, executions as usize))
        .step_by(period as usize)
        .map(|address| format!("S {address:x} 1\n"))
        .collect()
}

#[test]
fn plain_samples_give_estimates_that_conserve_flow() {
    const PERIOD: i64 = 20;

    let scratch = Scratch::new();
    let profile = scratch.write("samples", sampled_trace(PERIOD));

    let tables = Tables::of("flow", &[&profile]);

    // The first block is left out, because calls enter it.
    for block in &tables.within("blocks", "run_switch")[1..] {
        let mut entering = tables.within("edges", "run_switch");
        entering.retain(|edge| edge["to_address"] == block["address"]);
        let inflow = sum_of("executions", entering);
        assert_eq!(block["executions"], inflow, "{block}");
        assert_eq!(block["evidence"], "estimated", "{block}");
    }

    let estimates = tables.executed();
    let mut error = 0;
    for (address, traced) in truth("flow") {
        let estimate = estimates.get(&address).unwrap_or(&0) * PERIOD / SAMPLE_SCALE;
        error += (estimate - traced).abs();
    }
    assert!(error * 10 < traced_total(), "{error} is 10% or more");

    let unseen = tables.function("never_called");
    assert_eq!(unseen["state"], "not_seen");
    assert_eq!(unseen["hit_count"], Value::Null);
}

/// Samples on the instructions that qemu saw run most, which are all inside loops.
fn samples_in_loops(scratch: &Scratch, event: &str) -> String {
    let traced = truth("flow");
    let most = *traced.values().max().unwrap();
    let hottest = traced.iter().filter(|(_, count)| **count * 2 > most);
    let lines: String = hottest.map(|(at, _)| format!("S {at:x} 300\n")).collect();
    scratch.write("samples", format!("E {event}\n{lines}"))
}

#[test]
fn a_loop_that_turned_never_has_0_entries() {
    for event in ["cpu-clock:u", "task-clock", "cycles", "instructions"] {
        let scratch = Scratch::new();
        let tables = Tables::of("flow", &[&samples_in_loops(&scratch, event)]);

        let loops = tables.rows("loops").iter();
        let turned: Vec<_> = loops.filter(|row| int(&row["iterations"]) > 0).collect();
        assert!(!turned.is_empty(), "{event}");
        for row in turned {
            assert_ne!(row["entries"], 0, "{event}: {row}");
            assert_eq!(row["estimated"], true, "{event}: {row}");
        }
    }
}

#[test]
fn samples_of_time_give_no_count_of_0_and_no_frequency() {
    let scratch = Scratch::new();
    let tables = Tables::of("flow", &[&samples_in_loops(&scratch, "cpu-clock")]);

    let counts: [(&str, &[&str]); 8] = [
        ("blocks", &["executions"]),
        ("edges", &["executions"]),
        ("calls", &["executions"]),
        ("instructions", &["executions"]),
        ("disassembly", &["executions"]),
        ("loops", &["iterations", "instructions"]),
        ("functions", &["instructions", "loads", "calls", "returns"]),
        ("dyno_stats", &["value"]),
    ];
    for (table, columns) in counts {
        for row in tables.rows(table) {
            assert!(columns.iter().all(|column| row[column] != 0), "{row}");
            if let Some(evidence) = row.get("evidence") {
                let is_known = !row["executions"].is_null();
                assert_eq!(evidence, if is_known { "estimated" } else { "unknown" });
            }
        }
    }
    let frequencies = [
        ("functions", "hit_count"),
        ("loops", "entries"),
        ("loops", "mean_trip_count"),
        ("blocks", "taken"),
    ];
    for (table, column) in frequencies {
        assert!(tables.rows(table).iter().all(|row| row[column].is_null()));
    }
    assert!(!tables.executed().is_empty());
}

#[test]
fn answers_from_samples_of_time_give_no_count_of_0() {
    let scratch = Scratch::new();
    let inputs = format!("flow -p {}", samples_in_loops(&scratch, "cpu-clock"));
    let out = scratch.path("out");
    succeed(&format!("analyze {inputs} -o {out}"));

    let stats = json(&format!("stats {out} --sort-by instructions"));
    let layout = json(&format!("layout {inputs}"));
    let hottest = &stats["functions"][0]["counters"];
    for counters in [&stats["counters"], hottest, &layout["after"]] {
        assert!(int(&counters["instructions"]) > 0);
        let mut values = counters.as_object().unwrap().values();
        assert!(values.all(|value| value != 0), "{counters}");
    }

    let diff = run(&format!(
        "diff {out} {out} --fail-above veneer_calls=1 --json"
    ));
    let diff: Value = serde_json::from_str(&diff.out).unwrap();
    assert_eq!(diff["counters"]["veneer_calls"]["old"], Value::Null);
    assert_mentions(text(&diff["not_judged"][0]), &["do not tell veneer_calls"]);

    let coverage = succeed(&format!("functions {inputs} --lcov -")).out;
    assert_mentions(&coverage, &["\nDA:"]);
    for line in coverage.lines() {
        let is_zero = line.ends_with(",0") || line.starts_with("FNDA:0,");
        assert!(!is_zero && !line.starts_with("BRDA:"), "{line}");
    }
}
