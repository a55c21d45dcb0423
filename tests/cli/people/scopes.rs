//! `diff` on a part of a run, and on samples.

use serde_json::Value;

use super::analyze_text;
use crate::support::*;

const TRIPPED: Option<i32> = Some(3);

fn sampled(scratch: &Scratch, name: &str, [leaf, recurse]: [i64; 2]) -> String {
    let profile = format!("no_lbr cycles\n1 leaf 0 {leaf}\n1 recurse 0 {recurse}\n");
    analyze_text(scratch, name, &profile)
}

fn self_cost(arguments: &str) -> Value {
    json(&format!("diff {arguments}"))["costs"]["self_cost"].take()
}

#[test]
fn a_gate_sees_only_its_scope() {
    let scratch = Scratch::new();
    let old = sampled(&scratch, "old", [90_000, 1000]);
    let new = sampled(&scratch, "new", [89_000, 2000]);
    let gate = format!("diff {old} {new} --fail-above self_cost=5");

    succeed(&gate);
    succeed(&format!("{gate} --function '^leaf$'"));
    assert_eq!(run(&format!("{gate} --function recurse")).status, TRIPPED);
    assert_eq!(
        self_cost(&format!("{old} {new} --function recurse"))["change"],
        1000
    );
    refused(&format!("{gate} --function absent"), &["`absent`"]);
    refused(&format!("{gate} --binary absent"), &["`absent`", "flow"]);
    succeed(&format!("{gate} --binary ../fixtures/flow"));
}

#[test]
fn a_longer_run_is_no_slower_for_each_call_or_as_a_share() {
    let scratch = Scratch::new();
    let old = analyze_text(&scratch, "old", &read("flow.preagg"));
    let new = analyze_text(&scratch, "new", &read("flow.preagg").repeat(3));
    let gate = format!("diff {old} {new} --function run_switch --fail-above inclusive_cost=1");

    assert_eq!(run(&gate).status, TRIPPED);
    succeed(&format!("{gate} --per leaf_alias"));
    succeed(&format!("{gate} --shares"));
}

#[test]
fn a_function_that_costs_the_same_can_lose_share() {
    let scratch = Scratch::new();
    let old = sampled(&scratch, "old", [1000, 1000]);
    let new = sampled(&scratch, "new", [1000, 3000]);

    let diff = json(&format!("diff {old} {new} --shares --sort-by self_cost"));

    let mut listed = names(&diff["functions"]);
    listed.sort_unstable();
    assert_eq!(listed, ["leaf", "recurse"]);
}

#[test]
fn a_gate_trips_only_beyond_three_standard_errors() {
    let scratch = Scratch::new();
    let old = sampled(&scratch, "old", [300, 100]);
    // The variance of a difference of Poisson counts is their sum: 3 √(400 + 480) is 89.
    let within = sampled(&scratch, "within", [380, 100]);
    // 3 √(400 + 500) is 90.
    let beyond = sampled(&scratch, "beyond", [400, 100]);
    let gate = |new: &str| run(&format!("diff {old} {new} --fail-above self_cost=1"));

    let noise = self_cost(&format!("{old} {beyond}"))["noise"].as_f64();
    assert!((noise.unwrap() - 90.0).abs() < 1e-9);
    assert_eq!(gate(&beyond).status, TRIPPED);
    let passed = gate(&within);
    assert_eq!(passed.status, Some(0));
    assert_mentions(&passed.err, &["noise", "over the limit"]);
}

#[test]
fn one_of_several_functions_must_pass_a_wider_noise() {
    let scratch = Scratch::new();
    let old = sampled(&scratch, "old", [400, 10_000]);
    // Of two functions, each has √(9 + 2 ln 2) = 3.22 standard errors. +95 is 95 / √895 = 3.18.
    let within = sampled(&scratch, "within", [495, 9900]);
    // +100 is 100 / √900 = 3.33.
    let beyond = sampled(&scratch, "beyond", [500, 9890]);
    let printed = |new: &str| succeed(&format!("diff {old} {new} --verbose")).out;

    let quiet = printed(&within);
    assert!(quiet.starts_with("No change beyond the noise"), "{quiet}");
    assert!(
        !quiet.contains("leaf") && !quiet.contains('+') && !quiet.contains('-'),
        "{quiet}"
    );
    assert_mentions(&printed(&beyond), &["leaf", "+100"]);

    let diff = json(&format!("diff {old} {beyond} --sort-by self_cost"));
    assert_eq!(names(&diff["functions"]), ["recurse", "leaf"]);
    let noise = diff["functions"][1]["noise"].as_f64().unwrap();
    assert!((noise - 30.0 * (9.0 + 2.0 * 2_f64.ln()).sqrt()).abs() < 1e-9);
}

#[test]
fn a_function_has_the_same_names_in_every_command() {
    let inputs = "flow -p flow.preagg";
    let inside = Tables::of("flow", &[]).address("leaf") + 1;
    let shown = json(&format!("show {inputs} leaf"));
    let callers = json(&format!("tree {inputs} --callers --function leaf"));

    for name in ["leaf_alias", "eaf", "'flow: leaf'", &format!("{inside:#x}")] {
        assert_eq!(json(&format!("show {inputs} {name}")), shown);
        let tree = json(&format!("tree {inputs} --callers --function {name}"));
        assert_eq!(tree["nodes"], callers["nodes"], "{name}");
    }
}

#[test]
fn top_0_lists_all() {
    for command in ["functions", "lines", "stats --sort-by loads"] {
        let listing = |top: u32| json(&format!("{command} flow -p flow.preagg --top {top}"));
        assert_eq!(listing(0), listing(1000), "{command}");
        assert_ne!(listing(0), listing(1), "{command}");
    }
}
