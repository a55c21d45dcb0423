//! The rules of promotion at their boundaries. `tests/peers` compares each mode with llvm-bolt.

use serde_json::Value;

use crate::support::*;

pub const DEMO: &str = "../../src/demo/shapes";
const CALLEES: [&str; 5] = ["complain", "count_down", "leaf", "recurse", "never_called"];

/// A profile in which the indirect call of `apply` goes to `CALLEES` in turn, with these counts and mispredicts.
pub fn call_profile(scratch: &Scratch, targets: &[(i64, i64)], outside: i64) -> String {
    let text = read("flow.fdata");
    let site = text
        .lines()
        .find_map(|line| line.strip_prefix("1 apply ")?.split(' ').next())
        .unwrap();
    let total = targets.iter().map(|(count, _)| count).sum::<i64>() + outside;
    let calls: String = targets
        .iter()
        .zip(CALLEES)
        .map(|((count, missed), callee)| format!("1 apply {site} 1 {callee} 0 {missed} {count}\n"))
        .collect();
    scratch.write(
        "calls.fdata",
        format!(
            "0 [unknown] 0 1 apply 0 0 {total}\n1 apply {site} 0 [unknown] 0 0 {outside}\n{calls}"
        ),
    )
}

fn site(targets: &[(i64, i64)], outside: i64, flags: &str) -> Value {
    let scratch = Scratch::new();
    json(&format!(
        "icp flow -p {} {flags}",
        call_profile(&scratch, targets, outside)
    ))["sites"][0]
        .take()
}

/// How many targets are promoted, and the site's reason.
fn verdict(site: &Value) -> (usize, &str) {
    (
        site["targets"]
            .as_array()
            .unwrap()
            .iter()
            .filter(|target| target["promoted"] == true)
            .count(),
        site["reason"].as_str().unwrap(),
    )
}

#[test]
fn call_thresholds_pass_at_equality() {
    let no_remaining = "--icp-calls-remaining-percent-threshold=0 --icp-topn=1";
    let cases: [(&[i64], &str, (usize, &str)); 14] = [
        (&[499, 301, 200], "", (0, "remaining_threshold")),
        (&[500, 300, 200], "", (2, "promoted")),
        (&[501, 299, 200], "", (1, "promoted")),
        (&[299, 250, 250, 201], no_remaining, (0, "total_threshold")),
        (&[300, 250, 250, 200], no_remaining, (1, "promoted")),
        (&[301, 250, 250, 199], no_remaining, (1, "promoted")),
        (
            &[80, 40, 20, 10, 5],
            "--icp-calls-total-percent-threshold=0",
            (3, "promoted"),
        ),
        (
            &[80, 40, 20, 10, 5],
            "--icp-calls-total-percent-threshold=0 --icp-topn=0",
            (5, "promoted"),
        ),
        (
            &[80, 40, 20, 10, 5],
            "--icp-calls-total-percent-threshold=0 --icp-topn=1 --icp-calls-topn=4",
            (4, "promoted"),
        ),
        (&[100], "--execution-count-threshold=99", (1, "promoted")),
        (&[100], "--execution-count-threshold=100", (1, "promoted")),
        (
            &[100],
            "--execution-count-threshold=101",
            (0, "execution_threshold"),
        ),
        (&[100], "--icp-funcs=main,leaf", (0, "not_listed")),
        (&[100], "--icp-funcs=main,apply", (1, "promoted")),
    ];
    for (counts, flags, expected) in cases {
        let targets: Vec<_> = counts.iter().map(|count| (*count, 0)).collect();
        for view in ["", "--bolt"] {
            assert_eq!(
                verdict(&site(&targets, 0, &format!("{flags} {view}"))),
                expected,
                "{counts:?} {flags} {view}"
            );
        }
    }
}

#[test]
fn mispredict_thresholds_pass_at_equality() {
    for mode in ["", "--icp-use-mp"] {
        for (missed, expected) in [
            (99, (0, "mispredict_threshold")),
            (100, (1, "promoted")),
            (101, (1, "promoted")),
        ] {
            assert_eq!(
                verdict(&site(
                    &[(1000, missed)],
                    0,
                    &format!("--icp-mp-threshold=10 {mode}")
                )),
                expected,
                "{missed} {mode}"
            );
        }
    }
    assert_eq!(
        verdict(&site(
            &[(400, 50), (350, 50), (250, 50)],
            0,
            "--icp-use-mp --icp-mp-threshold=10"
        )),
        (2, "promoted")
    );
    assert_eq!(
        verdict(&site(&[(1000, 500)], 0, "--icp-use-mp")),
        (0, "mispredict_threshold")
    );
}

#[test]
fn ties_go_to_more_mispredicts_then_to_the_name() {
    assert_eq!(
        site(&[(50, 1), (50, 2)], 0, "--icp-topn=1")["targets"][0]["name"],
        "count_down"
    );
    assert_eq!(
        site(&[(50, 1), (50, 1)], 0, "--icp-topn=1")["targets"][0]["name"],
        "complain"
    );
}

#[test]
fn calls_that_leave_the_binary_count_only_in_the_true_view() {
    assert_eq!(verdict(&site(&[(10, 0)], 90, "")), (0, "total_threshold"));
    assert_eq!(verdict(&site(&[(10, 0)], 90, "--bolt")), (1, "promoted"));
}

/// In `shapes.cpp` the virtual call runs 20,000 times, 90% to one target. The table runs 4,800 times:
/// 3,800 to one case (79.2%), and 200 (4.2%, which is 20% of the rest) to each of five others.
#[test]
fn table_thresholds_and_the_cut_of_hot_sites() {
    let cases = [
        ("--icp-jt-total-percent-threshold=79", (1, "promoted")),
        (
            "--icp-jt-total-percent-threshold=80",
            (0, "total_threshold"),
        ),
        (
            "--icp-jt-total-percent-threshold=5 --icp-jt-remaining-percent-threshold=20",
            (1, "promoted"),
        ),
        (
            "--icp-jt-total-percent-threshold=4 --icp-jt-remaining-percent-threshold=21",
            (1, "promoted"),
        ),
        (
            "--icp-jt-total-percent-threshold=4 --icp-jt-remaining-percent-threshold=20",
            (3, "promoted"),
        ),
        (
            "--icp-jt-total-percent-threshold=4 --icp-jt-remaining-percent-threshold=19 --icp-jt-topn=2",
            (2, "promoted"),
        ),
        // The call alone is 80.6% of all transfers.
        ("--icp-top-callsites=80", (0, "top_callsites")),
        ("--icp-top-callsites=81", (1, "promoted")),
    ];
    for (flags, expected) in cases {
        assert_eq!(
            verdict(&json(&format!("icp {DEMO} -p {DEMO}.preagg {flags}"))["sites"][1]),
            expected,
            "{flags}"
        );
    }
}

#[test]
fn promotion_changes_the_counters_as_derived() {
    let plan = json(&format!("icp {DEMO} -p {DEMO}.preagg"));
    let change = |counter: &str| int(&plan["after"][counter]) - int(&plan["before"][counter]);
    assert_eq!(
        [
            change("indirect_calls"),
            change("jump_table_branches"),
            change("calls")
        ],
        [-18_000, -3_800, 0]
    );
    // A compare and a branch at each site, a jump back from the call's fallback, and no table jump after a match.
    assert_eq!(
        [change("conditional_branches"), change("instructions")],
        [24_800, 2 * 24_800 + 2_000 - 3_800]
    );
    assert_eq!(
        plan["before"],
        json(&format!("stats {DEMO} -p {DEMO}.preagg"))["counters"]
    );
    assert_mentions(&succeed("demo").out, &["18,000", "Circle::area() const"]);
}

#[test]
fn sites_that_bolt_cannot_follow_are_included_and_marked() {
    for (binary, obstacle) in [("flow", "cannot follow"), ("flow-arm64", "AArch64")] {
        let tables = Tables::of(binary, &[&format!("{binary}.fdata")]);
        let site = tables.within("icp_sites", "run_switch")[0];
        assert!(
            site["promoted"] == true
                && site["executions"] == 40 * 25
                && site["promoted_executions"] == 40 * 14,
            "{site}"
        );
        assert_mentions(site["bolt_obstacle"].as_str().unwrap(), &[obstacle]);
    }
    // `_start` calls through a slot of the GOT.
    assert!(
        Tables::of("flow", &["flow.fdata"])
            .within("icp_sites", "_start")
            .is_empty()
    );
}
