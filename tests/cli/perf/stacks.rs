//! Call stacks from the CPU and from frame pointers.

use std::collections::BTreeMap;

use proptest::collection::vec;
use proptest::prelude::*;

use super::writer::{BASE, Branch, Event, Mapping, SAMPLE_BRANCH_ANY};
use super::{address_of, recording_of_flow};
use crate::properties::{assert_tree_adds_up, config};
use crate::support::{Scratch, Tables, address, assert_mentions, int, items, json, succeed, text};

const WITH_CHAINS: Event = Event {
    has_call_chains: true,
    ..Event::CYCLES
};
/// Bytes in a direct call.
const CALL_SIZE: u64 = 5;

/// The run-time address of the first call from one function of `flow` to another.
fn call(caller: &str, callee: &str) -> u64 {
    let tables = Tables::of("flow", &[]);
    let mut calls = tables.within("calls", caller).into_iter();
    BASE + address(&calls.find(|call| call["callee_name"] == callee).unwrap()["address"])
}

fn folded(arguments: &str) -> BTreeMap<String, i64> {
    let finished = succeed(&format!("convert flow {arguments} --to folded -o -"));
    let paths = finished
        .out
        .lines()
        .map(|line| line.rsplit_once(' ').unwrap());
    paths
        .map(|(path, cost)| (path.to_owned(), cost.parse().unwrap()))
        .collect()
}

fn paths<const N: usize>(expected: [(&str, i64); N]) -> BTreeMap<String, i64> {
    expected.map(|(path, cost)| (path.to_owned(), cost)).into()
}

#[test]
fn the_cpus_call_stack_gives_callers_and_counts_recursion_once() {
    const SAMPLE_BRANCH_CALL_STACK: u64 = 1 << 11;
    let mut recording = recording_of_flow(&[Event {
        branch_sample_type: SAMPLE_BRANCH_CALL_STACK,
        ..WITH_CHAINS
    }]);
    let entry = BASE + address_of("recurse");
    let outer = Branch::new(call("main", "recurse"), entry);
    let inner = Branch::new(call("recurse", "recurse"), entry);
    recording.sample_with_callers(entry, &[], &[inner, inner, outer]);
    recording.sample_with_callers(entry, &[], &[outer]);
    recording.sample_with_callers(entry, &[], &[inner]);
    let scratch = Scratch::new();
    let profile = scratch.write("perf.data", recording.bytes());

    let tables = Tables::of("flow", &[&profile]);

    let expected = [
        ("main;recurse;recurse;recurse", 1000),
        ("main;recurse", 1000),
        ("[incomplete stack];recurse;recurse", 1000),
    ];
    assert_eq!(folded(&format!("-p {profile}")), paths(expected));
    assert_eq!(tables.function("recurse")["inclusive_cost"], 3000);
    assert_eq!(tables.function("main")["inclusive_cost"], 2000);
    assert_eq!(tables.function("main")["state"], "ran");
    let inner_calls = tables.rows_where("calls", "address", call("recurse", "recurse") - BASE);
    assert_eq!(inner_calls[0]["inclusive_cost"], 2000);

    let tree = json(&format!("tree flow -p {profile} --function main"));
    let nodes = items(&tree["nodes"]).iter();
    let names: Vec<_> = nodes
        .map(|node| (text(&node["demangled"]), int(&node["self_cost"])))
        .collect();
    assert_eq!(names, [("main", 0), ("recurse", 2000)]);

    let callers = json(&format!(
        "tree flow -p {profile} --function recurse --callers"
    ));
    let nodes = items(&callers["nodes"]).iter();
    let costs: Vec<_> = nodes
        .map(|node| (text(&node["demangled"]), int(&node["inclusive_cost"])))
        .collect();
    assert_eq!(
        costs,
        [
            ("recurse", 3000),
            ("main", 2000),
            ("[incomplete stack]", 1000)
        ]
    );
}

#[test]
fn a_chain_is_cut_at_garbage_and_samples_without_one_say_so() {
    let entry = BASE + address_of("recurse");
    let from_main = call("main", "recurse") + CALL_SIZE;
    let mut chained = recording_of_flow(&[WITH_CHAINS]);
    chained.sample_with_callers(entry, &[from_main, 0x1234], &[]);
    chained.sample_with_callers(entry, &[0x1234, from_main], &[]);
    let mut plain = recording_of_flow(&[Event::CYCLES]);
    plain.sample(entry);
    plain.sample(entry);
    let scratch = Scratch::new();
    let chained = scratch.write("chained", chained.bytes());
    let plain = scratch.write("plain", plain.bytes());
    let inputs = format!("-p {chained} -p {plain}");

    let expected = [
        ("main;recurse", 1000),
        ("[incomplete stack];recurse", 1000),
        ("[no stack];recurse", 2000),
    ];
    assert_eq!(folded(&inputs), paths(expected));
    let tree = succeed(&format!("tree flow {inputs}"));
    assert_mentions(
        &tree.out,
        &[
            "The callers of 25.0% of the cost are not all known",
            "No callers were recorded for 50.0%",
        ],
    );
}

#[test]
fn generated_code_is_named_from_its_processs_map() {
    const GENERATED: u64 = 0x7000_0000;
    let mut recording = recording_of_flow(&[WITH_CHAINS]);
    recording.map(Mapping {
        base: GENERATED,
        ..Mapping::of("//anon")
    });
    let from_main = call("main", "recurse") + CALL_SIZE;
    recording.sample_with_callers(GENERATED + 0x1010, &[from_main], &[]);
    recording.sample_with_callers(GENERATED + 0x1800, &[from_main], &[]);
    let scratch = Scratch::new();
    let profile = scratch.write("perf.data", recording.bytes());
    scratch.write(
        "tmp/perf-1.map",
        "nonsense\r\n0x70001000  20 JS:*hot; loop\r\n",
    );

    let expected = [
        ("main;JS:*hot, loop", 1000),
        ("main;[generated code]", 1000),
    ];
    let inputs = format!("-p {profile} --sysroot {}", scratch.root());
    assert_eq!(folded(&inputs), paths(expected));
}

#[test]
fn beside_branch_stacks_call_stacks_share_out_counted_instructions() {
    let mut recording = recording_of_flow(&[Event {
        branch_sample_type: SAMPLE_BRANCH_ANY,
        ..WITH_CHAINS
    }]);
    let tables = Tables::of("flow", &[]);
    let leaf = BASE + tables.address("leaf");
    let last = BASE + address(&tables.within("instructions", "leaf").last().unwrap()["address"]);
    let site = call("main", "recurse");
    let branches = [Branch::new(last, 0x10), Branch::new(0x10, leaf)];
    recording.sample_with_callers(leaf, &[site + CALL_SIZE], &branches);
    let scratch = Scratch::new();
    let profile = scratch.write("perf.data", recording.bytes());

    let length = tables.within("instructions", "leaf").len() as i64;
    assert_eq!(
        folded(&format!("-p {profile}")),
        paths([("main;leaf", length)])
    );
}

proptest! {
    #![proptest_config(config(16))]

    #[test]
    fn any_stacks_add_up(samples in vec((vec(0x0f00..0x1700_u64, 1..9), 1..5000_u64), 1..40)) {
        check_stacks(&samples);
    }
}

/// Each sample is some offsets in `flow`, and a period.
fn check_stacks(samples: &[(Vec<u64>, u64)]) {
    let mut recording = recording_of_flow(&[WITH_CHAINS]);
    let leaf = BASE + address_of("leaf");
    recording.period = 1;
    recording.sample_with_callers(leaf, &[], &[]);
    for (offsets, period) in samples {
        let addresses: Vec<u64> = offsets.iter().map(|offset| BASE + offset).collect();
        recording.period = *period;
        recording.sample_with_callers(leaf, &addresses, &[]);
    }
    let scratch = Scratch::new();
    let profile = scratch.write("perf.data", recording.bytes());

    let total = 1 + samples
        .iter()
        .map(|(_, period)| *period as i64)
        .sum::<i64>();
    assert_tree_adds_up(&Tables::of("flow", &[&profile]), total);

    // A folder and a merged table are the whole recording, with its stacks.
    let (folder, table) = (scratch.path("out"), scratch.path("merged.parquet"));
    succeed(&format!("analyze flow -p {profile} -o {folder}"));
    succeed(&format!("merge {profile} -o {table}"));
    let expected = folded(&format!("-p {profile}"));
    assert_eq!(folded(&format!("-p {folder}")), expected);
    assert_eq!(folded(&format!("-p {table}")), expected);
}
