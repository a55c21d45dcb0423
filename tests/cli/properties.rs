//! What must hold for any input. Seeds are fixed, so that a failure repeats.
//!
//! The `proptest!` blocks only make the inputs, since rustfmt does not reach into them.

use bevy_ecs::entity_disabling::Disabled;
use bevy_ecs::prelude::*;
use dynoscope::{Analysis, BlockCounts, Blocks, Dynoscope, Edge, Edges};
use dynoscope_systems::analysis::promotion::{self, Promoted, PromotedBlock};
use dynoscope_systems::run::{Request, Run};
use proptest::collection::vec;
use proptest::option;
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::RngSeed;

use crate::promotion::call_profile;
use crate::support::{DEMO, Scratch, Tables, bytes, fixture, int, read, succeed, sum_of};

/// Positions among the space-separated fields of a profile's line.
const FDATA_MISPREDICTS_FIELD: usize = 6;
const FDATA_COUNT_FIELD: usize = 7;
const PREAGG_COUNT_FIELD: usize = 3;

/// How many counts each of the profiles to merge repeats.
const COUNTS_PER_PART: usize = 11;

/// The binaries and profiles to damage.
const INPUT_PAIRS: [[&str; 2]; 4] = [
    ["flow", "flow.fdata"],
    ["flow-arm64", "flow-arm64.preagg"],
    ["throws", "throws.preagg"],
    ["flow", "flow.yaml"],
];

proptest! {
    #![proptest_config(config(24))]

    #[test]
    fn promotion_conserves_flow(
        targets in vec((1..1000_i64, 0..50_i64), 1..=5),
        calls_outside in 0..500_i64,
        top_n in 0..4_u32,
        jump_tables_by_target: bool,
    ) {
        let options = promotion::Options { top_n, jump_tables_by_target, ..no_thresholds() };
        check_promotion(&targets, calls_outside, &options);
    }

    #[test]
    fn converting_and_reading_back_keeps_the_counts(counts in vec(1..9999_u32, 7..40)) {
        check_round_trip("fdata", &counts);
        check_round_trip("preagg", &counts);
    }

    #[test]
    fn merging_in_any_order_gives_the_sum(
        counts_by_part in vec(vec(0..9999_u32, COUNTS_PER_PART), 3),
        order in Just(vec![0, 1, 2]).prop_shuffle(),
    ) {
        check_merge(&counts_by_part, &order);
    }

    #[test]
    fn every_record_is_attached_or_in_a_bucket(strays in vec(stray_record(), 0..30)) {
        check_totals_reconcile(&strays);
    }
}

proptest! {
    #![proptest_config(config(300))]

    /// Overflow checks are on in tests, so this also finds arithmetic that would wrap.
    #[test]
    fn damage_gives_a_result_or_an_error_that_names_a_file(
        file: Index,
        changed_bytes in vec(any::<(Index, u8)>(), 1..12),
        cut in option::weighted(0.2, any::<Index>()),
    ) {
        let file = file.index(2 * INPUT_PAIRS.len());
        let mut pair = INPUT_PAIRS[file / 2].map(bytes);
        damage(&mut pair[file % 2], &changed_bytes, cut);
        let [binary, profile] = pair;
        check_result_or_named_error(&binary, &profile);
    }
}

pub fn config(cases: u32) -> ProptestConfig {
    ProptestConfig {
        cases,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        max_shrink_iters: 50,
        ..ProptestConfig::default()
    }
}

fn no_thresholds() -> promotion::Options {
    promotion::Options {
        calls_total_threshold: 0,
        calls_remaining_threshold: 0,
        jump_tables_total_threshold: 0,
        jump_tables_remaining_threshold: 0,
        top_callsites: 0,
        ..promotion::Options::DEFAULT
    }
}

/// Promotes a made-up call site with these targets, and then the fixtures' own sites.
fn check_promotion(targets: &[(i64, i64)], calls_outside: i64, options: &promotion::Options) {
    let scratch = Scratch::new();
    let profile = call_profile(&scratch, targets, calls_outside);
    let expected_guards = match options.top_n {
        0 => targets.len(),
        top_n => targets.len().min(top_n as usize),
    };
    let mut world = promote("flow", &profile, options);
    assert_flow_is_conserved(&mut world);
    assert_eq!(count_guards(&mut world), expected_guards);

    for binary in ["flow", "flow-arm64", DEMO] {
        let mut world = promote(binary, &format!("{binary}.preagg"), options);
        assert_flow_is_conserved(&mut world);
        assert!(count_guards(&mut world) > 1, "{binary}");
    }
}

fn promote(binary: &str, profile: &str, options: &promotion::Options) -> World {
    let request = Request {
        binary: Some(fixture(binary).into()),
        profiles: vec![fixture(profile).into()],
        ..Request::default()
    };
    let run = Run::open(&request, &|_| {}).unwrap();
    let world = run.analyze(0, |engine| {
        engine
            .insert_resource(options.clone())
            .require(promotion::plugin);
    });
    world.unwrap().into_world()
}

/// Each promoted function's blocks must be entered and left as often as they run.
fn assert_flow_is_conserved(world: &mut World) {
    let mut promoted =
        world.query_filtered::<(&Blocks, &Edges), (With<Promoted>, Allow<Disabled>)>();
    for (blocks, edges) in promoted.iter(world) {
        for (index, block) in blocks.iter().enumerate() {
            let counts = world.get::<BlockCounts>(block).unwrap();
            if index > 0 {
                let inflow = total_flow(edges.iter().filter(|edge| edge.to as usize == index));
                assert_eq!(inflow, counts.executions, "block {index} of {edges:?}");
            }

            let leaving = edges.leaving(index);
            if !leaving.is_empty() {
                let outflow = total_flow(leaving);
                assert_eq!(outflow, counts.completions, "block {index} of {edges:?}");
            }
        }
    }
}

fn total_flow<'a>(edges: impl IntoIterator<Item = &'a Edge>) -> i64 {
    edges.into_iter().map(|edge| edge.executions).sum()
}

fn count_guards(world: &mut World) -> usize {
    world
        .query_filtered::<&PromotedBlock, Allow<Disabled>>()
        .iter(world)
        .filter(|role| **role == PromotedBlock::Guard)
        .count()
}

fn check_round_trip(format: &str, counts: &[u32]) {
    let scratch = Scratch::new();
    let original = scratch.write("original", with_counts(&format!("flow.{format}"), counts));
    let copy = scratch.path("copy");

    succeed(&format!(
        "convert flow -p {original} --to {format} -o {copy}"
    ));

    assert_eq!(
        Tables::of("flow", &[&copy]).executed(),
        Tables::of("flow", &[&original]).executed()
    );
}

/// A fixture's profile, with `counts` in turn in place of its lines' own.
fn with_counts(profile: &str, counts: &[u32]) -> String {
    let count_field = if profile.ends_with("fdata") {
        FDATA_COUNT_FIELD
    } else {
        PREAGG_COUNT_FIELD
    };
    let mut text = String::new();
    for (line, count) in read(profile).lines().zip(counts.iter().cycle()) {
        let count = count.to_string();
        let mut fields: Vec<&str> = line.split(' ').collect();
        fields[count_field] = &count;
        text += &fields.join(" ");
        text.push('\n');
    }
    text
}

fn check_merge(counts_by_part: &[Vec<u32>], order: &[usize]) {
    let scratch = Scratch::new();
    let mut parts = Vec::new();
    for (index, counts) in counts_by_part.iter().enumerate() {
        parts.push(scratch.write(&index.to_string(), with_counts("flow.fdata", counts)));
    }
    let shuffled: Vec<String> = order.iter().map(|&index| parts[index].clone()).collect();
    let sums: Vec<u32> = (0..COUNTS_PER_PART)
        .map(|line| counts_by_part.iter().map(|counts| counts[line]).sum())
        .collect();

    let merged = merge(&shuffled, &scratch.path("shuffled"));

    assert_eq!(
        sorted_lines_without_mispredicts(&merged),
        sorted_lines_without_mispredicts(&with_counts("flow.fdata", &sums))
    );
    assert_eq!(merged, merge(&parts, &scratch.path("ordered")));
}

/// Merges profiles into the file `output`, and returns its text.
fn merge(profiles: &[String], output: &str) -> String {
    succeed(&format!("merge {} -o {output}", profiles.join(" ")));
    read(output)
}

fn sorted_lines_without_mispredicts(fdata: &str) -> Vec<String> {
    let mut lines = Vec::new();
    for line in fdata.lines() {
        let mut fields: Vec<&str> = line.split(' ').collect();
        fields.remove(FDATA_MISPREDICTS_FIELD);
        lines.push(fields.join(" "));
    }
    lines.sort();
    lines
}

/// A record between two arbitrary addresses in or near the code of `flow`.
#[derive(Debug)]
struct StrayRecord {
    from: u32,
    to: u32,
    count: i64,
}

fn stray_record() -> impl Strategy<Value = StrayRecord> {
    let fields = (0x1000..0x1800_u32, 0x1000..0x1800_u32, 1..99_i64);
    fields.prop_map(|(from, to, count)| StrayRecord { from, to, count })
}

/// Adds each stray as a branch and as a run, with a branch in another binary, and checks that the
/// tables account for all of the weight.
fn check_totals_reconcile(strays: &[StrayRecord]) {
    let mut profile = read("flow.preagg");
    for StrayRecord { from, to, count } in strays {
        profile += &format!("B {from:x} {to:x} {count} 0\n");
        profile += &format!("F {from:x} {to:x} {count}\n");
        profile += "B X:1 X:2 1 0\n";
    }
    let weight: i64 = profile.lines().map(preagg_count).sum();

    let scratch = Scratch::new();
    let tables = Tables::of("flow", &[&scratch.write("profile", profile)]);

    let sum = |table, column| sum_of(column, tables.rows(table));
    assert_eq!(sum("profiles", "weight_read"), weight);
    assert_eq!(sum("branch_records", "executions"), weight);
    let weight_in_buckets = sum("diagnostics", "weight");
    assert_eq!(
        sum("profiles", "weight_attached") + weight_in_buckets,
        weight
    );
    assert_eq!(
        sum("functions", "instructions"),
        sum("instructions", "executions")
    );
    assert_eq!(
        tables.rows("dyno_stats")[0]["value"],
        sum("opcodes", "executions")
    );
}

fn preagg_count(line: &str) -> i64 {
    let field = line.split(' ').nth(PREAGG_COUNT_FIELD).unwrap();
    field.parse().unwrap()
}

fn damage(contents: &mut Vec<u8>, changed_bytes: &[(Index, u8)], cut: Option<Index>) {
    for (position, byte) in changed_bytes {
        *position.get_mut(contents) = *byte;
    }
    if let Some(cut) = cut {
        contents.truncate(cut.index(contents.len()));
    }
}

fn check_result_or_named_error(binary: &[u8], profile: &[u8]) {
    let scratch = Scratch::new();
    let analysis = Analysis::new()
        .binary(scratch.write("binary", binary))
        .profile(scratch.write("profile", profile))
        .all_functions();

    match Dynoscope::new().analyze(analysis) {
        Ok(tables) => assert!(tables["functions"][0].num_rows() > 0),
        Err(error) => assert!(error.to_string().starts_with(&scratch.path("")), "{error}"),
    }
}

proptest! {
    #![proptest_config(config(16))]

    #[test]
    fn any_calls_add_up(calls in vec((any::<Index>(), 1..100_000_i64), 0..12)) {
        check_estimated_tree(&calls);
    }
}

/// Sends the indirect call of `apply` to any functions, which makes cycles and unbalanced counts.
fn check_estimated_tree(calls: &[(Index, i64)]) {
    const CALLEES: [&str; 6] = ["main", "apply", "leaf", "recurse", "tail_caller", "attempt"];
    let mut profile = read("flow.fdata");
    let indirect = profile
        .lines()
        .find(|line| line.starts_with("1 apply "))
        .unwrap();
    let offset = indirect.split(' ').nth(2).unwrap().to_owned();
    for (callee, count) in calls {
        profile += &format!("1 apply {offset} 1 {} 0 0 {count}\n", callee.get(&CALLEES));
    }
    let scratch = Scratch::new();

    let tables = Tables::of("flow", &[&scratch.write("profile", profile)]);

    assert_tree_adds_up(&tables, int(&tables.rows("binaries")[0]["self_cost"]));
}

/// Self costs add up to the total, and each node's inclusive cost is its own plus its children's.
pub fn assert_tree_adds_up(tables: &Tables, total: i64) {
    let nodes = tables.rows("stacks");
    assert_eq!(sum_of("self_cost", nodes), total);
    for node in nodes {
        let children = tables.rows_where("stacks", "parent_id", int(&node["stack_id"]));
        let expected = int(&node["self_cost"]) + sum_of("inclusive_cost", children);
        assert_eq!(node["inclusive_cost"], expected);
    }

    for function in tables.rows("functions") {
        if let Some(self_cost) = function["self_cost"].as_i64() {
            let own_nodes =
                tables.rows_where("stacks", "function_address", function["address"].clone());
            assert_eq!(sum_of("self_cost", own_nodes), self_cost);
            assert!((self_cost..=total).contains(&int(&function["inclusive_cost"])));
        }
    }
    assert!(sum_of("own_cost", tables.rows("source_lines")) <= total);
}
