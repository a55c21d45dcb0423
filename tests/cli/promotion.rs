//! The rules of promotion at their boundaries. `tests/peers` compares each mode with llvm-bolt.
//!
//! The expected verdicts follow from the rules in `docs/promotion.md`, and the default thresholds in
//! `docs/commands.md`.

use std::iter;

use serde_json::Value;

pub use crate::support::DEMO;
use crate::support::{
    ROUNDS, Scratch, Tables, assert_mentions, int, items, json, read, succeed, text,
};

/// The targets of a made-up call site, in order.
const CALLEES: [&str; 5] = ["complain", "count_down", "leaf", "recurse", "never_called"];

/// Writes a profile in which the indirect call of `apply` goes to `CALLEES` in turn, and returns
/// its path. Each target is given as its calls and its mispredicts.
pub fn call_profile(scratch: &Scratch, targets: &[(i64, i64)], calls_outside: i64) -> String {
    let recorded = read("flow.fdata");
    let first_branch = recorded
        .lines()
        .find_map(|line| line.strip_prefix("1 apply "))
        .unwrap();
    let (offset, _rest) = first_branch.split_once(' ').unwrap();
    let calls_inside: i64 = targets.iter().map(|(calls, _)| calls).sum();
    let entries = calls_inside + calls_outside;

    let mut lines = format!("0 [unknown] 0 1 apply 0 0 {entries}\n");
    lines += &format!("1 apply {offset} 0 [unknown] 0 0 {calls_outside}\n");
    for ((calls, mispredicts), callee) in targets.iter().zip(CALLEES) {
        lines += &format!("1 apply {offset} 1 {callee} 0 {mispredicts} {calls}\n");
    }
    scratch.write("calls.fdata", lines)
}

/// Made-up counts for the indirect call of `apply`.
#[derive(Debug, Default)]
struct CallCounts<'a> {
    /// The calls to each of `CALLEES`.
    calls: &'a [i64],
    /// The mispredicted calls to each of `CALLEES`. A missing entry means none.
    mispredicts: &'a [i64],
    /// The calls that leave the binary.
    calls_outside: i64,
}

impl<'a> CallCounts<'a> {
    fn new(calls: &'a [i64]) -> Self {
        Self {
            calls,
            ..Self::default()
        }
    }

    fn with_mispredicts(self, mispredicts: &'a [i64]) -> Self {
        Self {
            mispredicts,
            ..self
        }
    }

    /// Runs `icp` with `flags` on these counts, and returns its plan for the site.
    fn plan(&self, flags: &str) -> Value {
        let scratch = Scratch::new();
        let mispredicts = self.mispredicts.iter().copied().chain(iter::repeat(0));
        let targets: Vec<_> = self.calls.iter().copied().zip(mispredicts).collect();
        let profile = call_profile(&scratch, &targets, self.calls_outside);

        let mut plan = json(&format!("icp flow -p {profile} {flags}"));
        plan["sites"][0].take()
    }

    #[track_caller]
    fn assert_verdict(&self, flags: &str, expected: Verdict) {
        let site = self.plan(flags);
        assert_eq!(Verdict::of(&site), expected, "{self:?} {flags}");
    }
}

/// What `icp` decided for a site.
#[derive(Clone, Copy, Debug, PartialEq)]
struct Verdict<'a> {
    promoted_targets: usize,
    reason: &'a str,
}

impl<'a> Verdict<'a> {
    fn of(site: &'a Value) -> Self {
        let promoted_targets = items(&site["targets"])
            .iter()
            .filter(|target| target["promoted"] == true)
            .count();
        Self {
            promoted_targets,
            reason: text(&site["reason"]),
        }
    }
}

fn promoted(targets: usize) -> Verdict<'static> {
    Verdict {
        promoted_targets: targets,
        reason: "promoted",
    }
}

fn rejected(reason: &str) -> Verdict<'_> {
    Verdict {
        promoted_targets: 0,
        reason,
    }
}

/// Asserts that the true view and BOLT's view both reach a verdict on a call site.
#[track_caller]
fn assert_call_verdict(calls: &[i64], flags: &str, expected: Verdict) {
    let counts = CallCounts::new(calls);
    counts.assert_verdict(flags, expected);
    counts.assert_verdict(&format!("{flags} --bolt"), expected);
}

/// By default a target needs 50% of the calls that earlier targets left, and 30% of all.
#[test]
fn the_remaining_threshold_passes_at_equality() {
    assert_call_verdict(&[499, 301, 200], "", rejected("remaining_threshold"));
    assert_call_verdict(&[500, 300, 200], "", promoted(2));
    assert_call_verdict(&[501, 299, 200], "", promoted(1));
}

/// By default a target needs 30% of all calls.
#[test]
fn the_total_threshold_passes_at_equality() {
    let flags = "--icp-calls-remaining-percent-threshold=0 --icp-topn=1";

    assert_call_verdict(&[299, 250, 250, 201], flags, rejected("total_threshold"));
    assert_call_verdict(&[300, 250, 250, 200], flags, promoted(1));
    assert_call_verdict(&[301, 250, 250, 199], flags, promoted(1));
}

/// The default limit is 3, a limit of 0 means none, and the limit for calls overrides the other.
#[test]
fn top_n_limits_the_targets() {
    let calls = [80, 40, 20, 10, 5];
    let flags = |limits: &str| format!("--icp-calls-total-percent-threshold=0 {limits}");

    assert_call_verdict(&calls, &flags(""), promoted(3));
    assert_call_verdict(&calls, &flags("--icp-topn=0"), promoted(5));
    assert_call_verdict(
        &calls,
        &flags("--icp-topn=1 --icp-calls-topn=4"),
        promoted(4),
    );
}

#[test]
fn the_execution_threshold_passes_at_equality() {
    let threshold = |count: i64| format!("--execution-count-threshold={count}");

    assert_call_verdict(&[100], &threshold(99), promoted(1));
    assert_call_verdict(&[100], &threshold(100), promoted(1));
    assert_call_verdict(&[100], &threshold(101), rejected("execution_threshold"));
}

#[test]
fn only_listed_functions_are_promoted() {
    assert_call_verdict(&[100], "--icp-funcs=main,leaf", rejected("not_listed"));
    assert_call_verdict(&[100], "--icp-funcs=main,apply", promoted(1));
}

#[test]
fn the_mispredict_threshold_passes_at_equality() {
    let below = CallCounts::new(&[1000]).with_mispredicts(&[99]);
    let equal = CallCounts::new(&[1000]).with_mispredicts(&[100]);
    let above = CallCounts::new(&[1000]).with_mispredicts(&[101]);

    for flags in [
        "--icp-mp-threshold=10",
        "--icp-mp-threshold=10 --icp-use-mp",
    ] {
        below.assert_verdict(flags, rejected("mispredict_threshold"));
        equal.assert_verdict(flags, promoted(1));
        above.assert_verdict(flags, promoted(1));
    }
}

#[test]
fn use_mp_takes_targets_until_their_mispredicts_reach_the_threshold() {
    let counts = CallCounts::new(&[400, 350, 250]).with_mispredicts(&[50, 50, 50]);

    counts.assert_verdict("--icp-use-mp --icp-mp-threshold=10", promoted(2));
}

#[test]
fn use_mp_promotes_nothing_without_a_threshold() {
    let counts = CallCounts::new(&[1000]).with_mispredicts(&[500]);

    counts.assert_verdict("--icp-use-mp", rejected("mispredict_threshold"));
}

#[test]
fn ties_go_to_more_mispredicts_then_to_the_name() {
    let second_mispredicts_more = CallCounts::new(&[50, 50]).with_mispredicts(&[1, 2]);
    let all_equal = CallCounts::new(&[50, 50]).with_mispredicts(&[1, 1]);

    let by_mispredicts = second_mispredicts_more.plan("--icp-topn=1");
    let by_name = all_equal.plan("--icp-topn=1");

    assert_eq!(by_mispredicts["targets"][0]["name"], "count_down");
    assert_eq!(by_name["targets"][0]["name"], "complain");
}

#[test]
fn calls_that_leave_the_binary_count_only_in_the_true_view() {
    let counts = CallCounts {
        calls_outside: 90,
        ..CallCounts::new(&[10])
    };

    counts.assert_verdict("", rejected("total_threshold"));
    counts.assert_verdict("--bolt", promoted(1));
}

// These counts follow from `shapes.cpp`, which has one virtual call and one jump table.
const VIRTUAL_CALLS: i64 = 20_000;
const CALLS_TO_CIRCLE: i64 = 18_000;
const TABLE_JUMPS: i64 = 4_800;
const JUMPS_TO_FIRST_CASE: i64 = 3_800;

/// Asserts the verdict on the demo's jump table, which is its second hottest site.
#[track_caller]
fn assert_table_verdict(flags: &str, expected: Verdict) {
    let plan = json(&format!("icp {DEMO} -p {DEMO}.preagg {flags}"));
    assert_eq!(Verdict::of(&plan["sites"][1]), expected, "{flags}");
}

/// The first case takes 79.2% of the table's jumps. Each of the five others takes 4.2%, which is
/// 20% of the rest.
#[test]
fn table_thresholds_pass_at_equality() {
    let total = "--icp-jt-total-percent-threshold";
    let remaining = "--icp-jt-remaining-percent-threshold";

    assert_table_verdict(&format!("{total}=79"), promoted(1));
    assert_table_verdict(&format!("{total}=80"), rejected("total_threshold"));
    assert_table_verdict(&format!("{total}=5 {remaining}=20"), promoted(1));
    assert_table_verdict(&format!("{total}=4 {remaining}=21"), promoted(1));
    assert_table_verdict(&format!("{total}=4 {remaining}=20"), promoted(3));
    assert_table_verdict(
        &format!("{total}=4 {remaining}=19 --icp-jt-topn=2"),
        promoted(2),
    );
}

/// The virtual call alone makes 80.6% of all indirect transfers.
#[test]
fn sites_beyond_the_top_share_are_cut() {
    assert_table_verdict("--icp-top-callsites=80", rejected("top_callsites"));
    assert_table_verdict("--icp-top-callsites=81", promoted(1));
}

#[test]
fn promotion_changes_the_counters_as_derived() {
    let plan = json(&format!("icp {DEMO} -p {DEMO}.preagg"));
    let stats = json(&format!("stats {DEMO} -p {DEMO}.preagg"));

    assert_eq!(plan["before"], stats["counters"]);

    let change = |counter: &str| int(&plan["after"][counter]) - int(&plan["before"][counter]);
    assert_eq!(change("indirect_calls"), -CALLS_TO_CIRCLE);
    assert_eq!(change("jump_table_branches"), -JUMPS_TO_FIRST_CASE);
    assert_eq!(change("calls"), 0);

    // Each site gains a guard of a compare and a branch. The call's fallback gains a jump back,
    // and a match at the table skips the table's jump.
    let guards = VIRTUAL_CALLS + TABLE_JUMPS;
    let fallback_calls = VIRTUAL_CALLS - CALLS_TO_CIRCLE;
    assert_eq!(change("conditional_branches"), guards);
    assert_eq!(
        change("instructions"),
        2 * guards + fallback_calls - JUMPS_TO_FIRST_CASE
    );
}

#[test]
fn the_demo_names_the_favourite_target() {
    let demo = succeed("demo");

    assert_mentions(&demo.out, &["20,000 calls, 90.0% to `Circle::area`"]);
}

#[test]
fn sites_that_bolt_cannot_follow_are_included_and_marked() {
    for (binary, obstacle) in [("flow", "cannot follow"), ("flow-arm64", "AArch64")] {
        let tables = Tables::of(binary, &[&format!("{binary}.fdata")]);

        // In each round, 25 steps go through the table, and 14 of those to its first case.
        let site = tables.within("icp_sites", "run_switch")[0];
        assert_eq!(site["promoted"], true, "{site}");
        assert_eq!(site["executions"], ROUNDS * 25, "{site}");
        assert_eq!(site["promoted_executions"], ROUNDS * 14, "{site}");
        assert_mentions(text(&site["bolt_obstacle"]), &[obstacle]);
    }
}

#[test]
fn a_call_through_a_got_slot_is_no_site() {
    let tables = Tables::of("flow", &["flow.fdata"]);

    assert!(tables.within("icp_sites", "_start").is_empty());
}
