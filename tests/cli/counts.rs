//! Counts against what qemu, gcov and llvm-bolt saw of the same programs.

use std::collections::{BTreeMap, BTreeSet};

use crate::support::*;

const BINARIES: [&str; 3] = ["flow", "flow-arm64", "throws"];

#[test]
fn instruction_counts_equal_the_trace() {
    for (binary, format) in BINARIES
        .into_iter()
        .flat_map(|binary| [(binary, "preagg"), (binary, "fdata")])
    {
        let tables = Tables::of(binary, &[&format!("{binary}.{format}")]);
        assert_eq!(tables.executed(), truth(binary), "{binary}.{format}");
        assert_eq!(tables.rows("profiles")[0]["kind"], "exact");
    }
}

#[test]
fn taken_branches_alone_give_the_same_counts() {
    let scratch = Scratch::new();
    let branches: String = read("flow.preagg")
        .split_inclusive('\n')
        .filter(|line| line.starts_with('B'))
        .collect();
    assert_eq!(
        Tables::of("flow", &[&scratch.write("branches", branches)]).executed(),
        truth("flow")
    );
}

#[test]
fn unlike_formats_of_one_kind_add_up() {
    let doubled: BTreeMap<_, _> = truth("flow")
        .into_iter()
        .map(|(address, count)| (address, 2 * count))
        .collect();
    assert_eq!(
        Tables::of("flow", &["flow.fdata", "flow.preagg"]).executed(),
        doubled
    );
}

#[test]
fn hit_counts_equal_gcovs() {
    for binary in ["flow", "flow-arm64"] {
        let tables = Tables::of(binary, &[&format!("{binary}.fdata")]);
        for (name, calls) in read("flow.gcov")
            .lines()
            .map(|line| line.split_once(' ').unwrap())
        {
            assert_eq!(
                tables.function(name)["hit_count"].to_string(),
                calls,
                "{name} in {binary}"
            );
        }
    }
    // The cases that make a hit ambiguous are really in the fixture.
    let tables = Tables::of("flow", &["flow.fdata"]);
    assert_eq!(truth("flow")[&tables.address("count_down")], 40 * 5);
    assert_eq!(tables.function("tail_caller")["tail_calls"], 50);
    let cold = tables.function("mostly_fine.cold");
    assert!(cold["parent_address"] == tables.address("mostly_fine") && cold["hit_count"].is_null());
}

#[test]
fn instructions_after_a_throwing_call_run_less_often() {
    let tables = Tables::of("throws", &["throws.fdata"]);
    let code = tables.within("instructions", "passes_on");
    let call = code
        .iter()
        .position(|row| row["mnemonic"] == "call")
        .unwrap();
    assert_eq!(
        (
            int(&code[call]["executions"]),
            int(&code[call + 1]["executions"])
        ),
        (30, 20)
    );
    let thrown = tables
        .within("edges", "cleans_up")
        .into_iter()
        .filter(|edge| edge["kind"] == "exception");
    assert_eq!(thrown.map(|edge| int(&edge["executions"])).sum::<i64>(), 10);
}

/// Each expected value is the trace's count over instructions picked by mnemonic, or follows from `flow.c`.
#[test]
fn counters_follow_from_the_trace() {
    let (tables, truth) = (Tables::of("flow", &["flow.fdata"]), truth("flow"));
    let sum = |wanted: &dyn Fn(&str) -> bool| -> i64 {
        let rows = tables
            .rows("instructions")
            .iter()
            .filter(|row| wanted(row["mnemonic"].as_str().unwrap()));
        rows.filter_map(|row| truth.get(&row["address"].as_u64().unwrap()))
            .sum()
    };
    let counters = &json("stats flow -p flow.fdata")["counters"];
    assert_eq!(counters["instructions"], truth.values().sum::<i64>());
    assert_eq!(counters["calls"], sum(&|mnemonic| mnemonic == "call"));
    assert_eq!(counters["returns"], sum(&|mnemonic| mnemonic == "ret"));
    assert_eq!(
        counters["conditional_branches"],
        sum(&|mnemonic| mnemonic.starts_with('j') && mnemonic != "jmp")
    );
    // 25 of the 26 steps are within the switch's range, and the interpreter dispatches 6 times.
    assert_eq!(counters["jump_table_branches"], 40 * (25 + 6));
    assert_eq!(tables.function("apply")["indirect_calls"], 40);
    let mispredicts = read("flow.fdata")
        .lines()
        .map(|line| line.split(' ').nth(6).unwrap().parse::<i64>().unwrap())
        .sum::<i64>();
    assert_eq!(counters["mispredicts"], mispredicts);
}

#[test]
fn edges_and_calls_equal_the_trace() {
    for binary in BINARIES {
        let tables = Tables::of(binary, &[&format!("{binary}.fdata")]);
        let mut ours = BTreeMap::new();
        for (table, from, to) in [
            ("edges", "from_address", "to_address"),
            ("calls", "address", "callee_address"),
        ] {
            ours.extend(tables.rows(table).iter().map(|row| {
                (
                    (row[from].as_u64(), row[to].as_u64()),
                    int(&row["executions"]),
                )
            }));
        }
        let returns: BTreeSet<_> = tables
            .rows("instructions")
            .iter()
            .filter(|row| row["mnemonic"] == "ret")
            .map(|row| row["address"].as_u64())
            .collect();
        for (from, to, count) in branches(binary)
            .into_iter()
            .filter(|(from, ..)| !returns.contains(&Some(*from)))
        {
            assert_eq!(
                ours.get(&(Some(from), Some(to))),
                Some(&count),
                "{from:x} to {to:x} in {binary}"
            );
        }
    }
}

#[test]
fn tables_and_computed_gotos_are_followed_without_a_profile() {
    for binary in ["flow", "flow-arm64"] {
        let tables = Tables::of(binary, &[]);
        // 11 cases and the default for the gap; 4 handlers.
        for (function, expected) in [("run_switch", 12), ("interpret", 4)] {
            let targets = tables
                .within("edges", function)
                .into_iter()
                .filter(|edge| edge["kind"] == "jump_table");
            assert_eq!(
                targets
                    .map(|edge| edge["to_address"].as_u64())
                    .collect::<BTreeSet<_>>()
                    .len(),
                expected,
                "{function} in {binary}"
            );
        }
        assert!(
            tables
                .rows("instructions")
                .iter()
                .all(|row| row["executions"].is_null())
        );
    }
}

#[test]
fn loops_have_depth_entries_and_trip_counts() {
    let tables = Tables::of("flow", &["flow.fdata"]);
    let figures = |function| {
        let figures = |row: &serde_json::Value| {
            ["depth", "entries", "iterations"].map(|column| int(&row[column]))
        };
        tables
            .within("loops", function)
            .into_iter()
            .map(figures)
            .collect::<Vec<_>>()
    };
    assert_eq!(
        figures("nested_loops"),
        [[1, 40, 40 * 3], [2, 40 * 3, 40 * 3 * 7]]
    );
    assert_eq!(figures("count_down"), [[1, 40, 40 * 5]]);
    assert_eq!(
        tables.within("loops", "nested_loops")[1]["mean_trip_count"],
        7.0
    );
}

#[test]
fn a_function_without_records_inside_is_unknown_not_zero() {
    let scratch = Scratch::new();
    let kept: String = read("flow.fdata")
        .split_inclusive('\n')
        .filter(|line| !line.starts_with("1 interpret "))
        .collect();
    let profile = scratch.write("partial.fdata", kept);
    let tables = Tables::of("flow", &[&profile]);
    let function = tables.function("interpret");
    assert!(
        function["hit_count"] == 40
            && function["instructions"].is_null()
            && function["state"] == "unknown"
    );
    assert_eq!(tables.rows("dyno_stats")[0]["unknown_functions"], 1);
    assert_mentions(
        &succeed(&format!("stats flow -p {profile}")).out,
        &["leave out 1 function"],
    );
}

#[test]
fn the_bolt_view_prints_llvm_bolts_table() {
    for (binary, format) in BINARIES
        .into_iter()
        .flat_map(|binary| [(binary, "preagg"), (binary, "fdata")])
    {
        assert_mentions(
            &succeed(&format!("stats {binary} -p {binary}.{format} --bolt")).out,
            &[&read(&format!("{binary}.bolt"))],
        );
    }
    let gap = json("stats flow -p flow.fdata --bolt-gap");
    assert_eq!(
        [&gap["bolt_gap"][0]["name"], &gap["bolt_gap"][1]["name"]],
        ["run_switch", "interpret"]
    );
}

#[test]
fn opcodes_ranking_and_scale() {
    let (stats, total) = (
        json("stats flow -p flow.fdata --opcodes 2 --sort-by calls --scale 10"),
        truth("flow").values().sum::<i64>(),
    );
    assert_eq!(stats["counters"]["instructions"], 10 * total);
    assert_eq!(
        stats["opcodes"]
            .as_array()
            .unwrap()
            .iter()
            .map(|opcode| int(&opcode["executions"]))
            .sum::<i64>(),
        10 * total
    );
    assert_eq!(stats["opcodes"][0]["places"].as_array().unwrap().len(), 2);
    // 14 of its steps call `leaf`, and `main` makes 12 calls a round.
    assert_eq!(
        [
            &stats["functions"][0]["name"],
            &stats["functions"][1]["name"]
        ],
        ["run_switch", "main"]
    );
}

#[test]
fn plain_samples_give_estimates_that_conserve_flow() {
    let scratch = Scratch::new();
    let every_twentieth = truth("flow")
        .into_iter()
        .flat_map(|(address, count)| (0..count).map(move |_| address))
        .step_by(20);
    let tables = Tables::of(
        "flow",
        &[&scratch.write(
            "samples",
            every_twentieth
                .map(|address| format!("S {address:x} 1\n"))
                .collect::<String>(),
        )],
    );
    let edges = tables.within("edges", "run_switch");
    for block in tables.within("blocks", "run_switch").into_iter().skip(1) {
        let entering: i64 = edges
            .iter()
            .filter(|edge| edge["to_address"] == block["address"])
            .map(|edge| int(&edge["executions"]))
            .sum();
        assert!(
            block["executions"] == entering && block["evidence"] == "estimated",
            "{block}"
        );
    }
    let (estimate, truth) = (tables.executed(), truth("flow"));
    let error: i64 = truth
        .iter()
        .map(|(address, count)| (estimate.get(address).unwrap_or(&0) * 20 / 1000 - count).abs())
        .sum();
    assert!(error * 10 < truth.values().sum::<i64>(), "{error}");
    let unseen = tables.function("never_called");
    assert!(unseen["state"] == "not_seen" && unseen["hit_count"].is_null());
}
