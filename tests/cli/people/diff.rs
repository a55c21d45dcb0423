//! The `diff` command, on two output folders.

use crate::support::{
    Scratch, Tables, assert_mentions, int, items, json, names, read, renamed, run, succeed,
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

#[test]
fn a_slower_function_heads_the_diff_and_a_changed_suffix_is_no_change() {
    let scratch = Scratch::new();
    let old = analyze_build(&scratch, "nests.isra.0", "");
    let new = analyze_build(&scratch, "nests.part.1", &extra_iterations_line());
    let tables = Tables::of("flow", &["flow.fdata"]);
    let loop_length = int(&tables.within("blocks", "count_down")[0]["instruction_count"]);
    let extra_instructions = EXTRA_ITERATIONS * loop_length;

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
fn unlike_kinds_of_profile_get_a_warning() {
    let scratch = Scratch::new();
    let exact = analyze_build(&scratch, "nests.isra.0", "");
    let samples = scratch.write("samples", "no_lbr\n1 leaf 0 5\n");
    let sampled = scratch.path("sampled");
    succeed(&format!("analyze flow -p {samples} -o {sampled}"));

    let diff = succeed(&format!("diff {exact} {sampled}"));

    assert_mentions(&diff.err, &["not comparable"]);
}
