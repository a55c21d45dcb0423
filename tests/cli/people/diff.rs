//! The `diff` command, on two output folders.

use serde_json::Value;

use super::analyze_text;
use crate::support::{
    Scratch, Tables, assert_mentions, int, items, json, names, read, renamed, run, succeed, text,
    truth,
};

const EXTRA_ITERATIONS: i64 = 1000;
const GATE_TRIPPED: i32 = 3;

/// Analyses a copy of `flow` in which `nested_loops` has another name, and returns the output
/// folder. `extra_lines` are added to the profile.
fn analyze_build(scratch: &Scratch, name: &str, extra_lines: &str) -> String {
    let binary = scratch.write(name, renamed("flow", "nested_loops", name));
    let lines = read("flow.fdata").replace("nested_loops", name) + extra_lines;
    let profile = scratch.write(&format!("{name}.fdata"), lines);
    let folder = scratch.path(&format!("{name}.out"));

    succeed(&format!("analyze {binary} -p {profile} -o {folder}"));
    folder
}

/// A profile line that takes the back edge of `count_down` another `EXTRA_ITERATIONS` times.
fn extra_iterations_line() -> String {
    // The checked-in profile takes that edge 160 times.
    read("flow.fdata")
        .lines()
        .find(|line| line.starts_with("1 count_down") && line.ends_with(" 160"))
        .unwrap()
        .replace(" 160", &format!(" {EXTRA_ITERATIONS}"))
}

fn extra_instructions() -> i64 {
    let tables = Tables::of("flow", &["flow.fdata"]);
    EXTRA_ITERATIONS * int(&tables.within("blocks", "count_down")[0]["instruction_count"])
}

#[test]
fn a_slower_function_heads_the_diff_and_a_changed_suffix_is_no_change() {
    let scratch = Scratch::new();
    let old = analyze_build(&scratch, "nests.isra.0", "");
    let new = analyze_build(&scratch, "nests.part.1", &extra_iterations_line());
    let extra_instructions = extra_instructions();

    let diff = json(&format!("diff {old} {new}"));

    assert_eq!(
        diff["counters"]["instructions"]["change"],
        extra_instructions
    );
    assert_eq!(names(&diff["functions"]), ["count_down"]);
    assert_eq!(diff["functions"][0]["change"], extra_instructions);
    assert!(items(&diff["added"]).is_empty(), "{diff}");
    assert!(items(&diff["gone"]).is_empty(), "{diff}");
}

#[test]
fn only_a_slowdown_trips_the_gate() {
    let scratch = Scratch::new();
    let fast = analyze_build(&scratch, "nests.isra.0", "");
    let slow = analyze_build(&scratch, "nests.part.1", &extra_iterations_line());
    let gate = "--fail-above instructions=2";

    let slowdown = run(&format!("diff {fast} {slow} {gate} --markdown"));
    let speedup = run(&format!("diff {slow} {fast} {gate}"));

    assert_eq!(slowdown.status, Some(GATE_TRIPPED));
    assert_mentions(&slowdown.out, &["Gate tripped", "| count\\_down |"]);
    assert_eq!(speedup.status, Some(0), "{}", speedup.err);
}

#[test]
fn the_verdict_comes_first() {
    let scratch = Scratch::new();
    let fast = analyze_build(&scratch, "nests.isra.0", "");
    let slow = analyze_build(&scratch, "nests.part.1", &extra_iterations_line());
    let old: i64 = truth("flow").values().sum();
    let added = extra_instructions();
    let [rise, fall] = [old, old + added].map(|whole| 100.0 * added as f64 / whole as f64);
    let gate = |limit: i32| format!("{fast} {slow} --fail-above instructions={limit}");
    let gated = |limit: i32| format!("instructions rose by {rise:.2}%, and the limit is {limit}%.");

    for (arguments, outcome, sentence) in [
        (
            format!("{fast} {slow}"),
            "slower",
            format!("Slower: instructions rose by {rise:.2}%."),
        ),
        (
            format!("{slow} {fast}"),
            "faster",
            format!("Faster: instructions fell by {fall:.2}%."),
        ),
        (
            format!("{fast} {fast}"),
            "unchanged",
            "Unchanged: the cost is the same in both runs.".into(),
        ),
        (gate(2), "tripped", format!("Gate tripped: {}", gated(2))),
        (gate(900), "passed", format!("Gate passed: {}", gated(900))),
        (
            format!("{fast} {slow} --fail-above l1_misses=1"),
            "not_judged",
            "Gate could not be judged: these runs cannot show whether l1_misses rose.".into(),
        ),
    ] {
        let printed = |flag: &str| run(&format!("diff {arguments} {flag}")).out;
        let verdict = &serde_json::from_str::<Value>(&printed("--json")).unwrap()["verdict"];

        assert_eq!(printed("").lines().next(), Some(&*sentence));
        let markdown = printed("--markdown").replace('\\', "");
        assert!(
            markdown.starts_with(&format!("**{sentence}**\n")),
            "{markdown}"
        );
        assert_eq!(verdict["outcome"], outcome);
        assert_eq!(verdict["text"], sentence);
    }
}

#[test]
fn other_counters_follow_the_answer_and_only_if_they_changed() {
    let scratch = Scratch::new();
    let fast = analyze_build(&scratch, "nests.isra.0", "");
    let slow = analyze_build(&scratch, "nests.part.1", &extra_iterations_line());
    let printed = |flag: &str| succeed(&format!("diff {fast} {slow} {flag}")).out;
    let markdown = printed("--markdown").replace('\\', "");
    let (answer, folded) = markdown.split_once("<details>").unwrap();

    for brief in [&printed(""), answer] {
        assert_mentions(brief, &["count_down"]);
        assert!(!brief.contains("branches"), "{brief}");
    }
    // The extra turns of the loop take a branch each, and call nothing.
    for details in [&printed("--verbose"), folded] {
        let row = details
            .lines()
            .find(|row| row.contains("backward_branches_taken"));
        assert_mentions(row.unwrap(), &["+1,000"]);
        assert!(!details.contains("calls"), "{details}");
    }
    assert!(printed("").contains("--verbose") && !printed("--verbose").contains("--verbose"));
}

#[test]
fn each_gate_has_its_own_outcome_and_the_one_that_tripped_leads() {
    let scratch = Scratch::new();
    let fast = analyze_build(&scratch, "nests.isra.0", "");
    let slow = analyze_build(&scratch, "nests.part.1", &extra_iterations_line());
    let line = format!("diff {fast} {slow} --fail-above calls=0 --fail-above branches=1");

    let diff: Value = serde_json::from_str(&run(&format!("{line} --json")).out).unwrap();

    let gates = items(&diff["gates"]).iter();
    let outcomes: Vec<_> = gates
        .map(|gate| (text(&gate["outcome"]), int(&gate["change"])))
        .collect();
    assert_eq!(outcomes, [("passed", 0), ("tripped", EXTRA_ITERATIONS)]);
    // Lines have no count of branches.
    assert_eq!(diff["causes"]["measure"], "branches");
    assert_eq!(names(&diff["causes"]["functions"]), ["count_down"]);
    assert_eq!(diff["causes"]["functions"][0]["change"], EXTRA_ITERATIONS);
    let phrases = [
        "Gate tripped: branches",
        "passed: calls=0",
        "Functions whose branches changed",
    ];
    assert_mentions(&run(&line).out, &phrases);
}

#[test]
fn top_limits_the_functions_of_json_only_if_it_is_given() {
    let scratch = Scratch::new();
    let once = analyze_text(&scratch, "once", &read("flow.preagg"));
    let twice = analyze_text(&scratch, "twice", &read("flow.preagg").repeat(2));
    let tables = Tables::of("flow", &["flow.preagg"]);
    // A cold part counts under the function that it was split from.
    let ran = tables.rows_where("functions", "state", "ran");
    let ran = ran.iter().filter(|row| row["kind"] != "cold_part").count();

    let all = json(&format!("diff {once} {twice}"));
    let two = json(&format!("diff {once} {twice} --top 2"));

    assert_eq!(items(&all["functions"]).len(), ran);
    assert_eq!(items(&two["functions"]), &items(&all["functions"])[..2]);
    assert_eq!(two["function_counts"]["changed"], ran);
}

#[test]
fn unlike_kinds_of_profile_get_a_warning() {
    let scratch = Scratch::new();
    let exact = analyze_build(&scratch, "nests.isra.0", "");
    let samples = scratch.write("samples", "no_lbr\n1 leaf 0 5\n");
    let sampled = scratch.path("sampled");
    succeed(&format!("analyze flow -p {samples} -o {sampled}"));

    let diff = succeed(&format!("diff {exact} {sampled}"));

    assert!(diff.out.starts_with("Not comparable"), "{}", diff.out);
    assert_mentions(&diff.err, &["not comparable"]);
}
