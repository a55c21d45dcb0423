//! `diff --fail-above` never passes what it cannot judge.

use std::io;

use super::analyze_text;
use crate::support::{Scratch, assert_mentions, command, lines_where, read, run, succeed};

const GATE: &str = "--fail-above instructions=2";

/// Analyses a folder as `record --keep` leaves it, with this ending.
fn analyze_recording(scratch: &Scratch, name: &str, ending: &str) -> String {
    scratch.write(&format!("{name}.raw/profile"), read("flow.preagg"));
    let notes = format!(r#"{{"ending": {ending}, "gaps": []}}"#);
    scratch.write(&format!("{name}.raw/.dynoscope.json"), notes);

    let folder = scratch.path(name);
    succeed(&format!("analyze flow -p {folder}.raw -o {folder}"));
    folder
}

#[track_caller]
fn assert_not_judged(arguments: &str, cause: &str) {
    let finished = run(&format!("diff {arguments}"));
    assert_eq!(finished.status, Some(1), "{}", finished.err);
    assert_mentions(&finished.err, &["cannot judge", cause]);
}

#[test]
fn missing_work_is_not_taken_for_a_speedup() {
    let scratch = Scratch::new();
    let whole = read("flow.fdata");
    let old = analyze_text(&scratch, "old", &whole);

    let without_insides = lines_where("flow.fdata", |line| !line.starts_with("1 interpret "));
    let renamed = whole.replace("nested_loops", "other_name");
    let cut = whole.clone() + "1 main";
    for (profile, cause) in [
        (without_insides, "unknown"),
        (renamed, "does not fit"),
        (cut, "cut short"),
    ] {
        let new = analyze_text(&scratch, "new", &profile);
        assert_not_judged(&format!("{old} {new} {GATE}"), cause);
        succeed(&format!("diff {old} {new}"));
    }
}

#[test]
fn unlike_events_and_unrecorded_counters_are_not_judged() {
    let scratch = Scratch::new();
    let cycles = analyze_text(&scratch, "cycles", "no_lbr cycles:u\n1 leaf 0 5\n");
    let precise = analyze_text(&scratch, "precise", "no_lbr cycles:upp\n1 leaf 0 5\n");
    let faults = analyze_text(&scratch, "faults", "no_lbr page-faults:u\n1 leaf 0 5\n");

    succeed(&format!("diff {cycles} {precise} {GATE}"));
    assert_not_judged(&format!("{cycles} {faults} {GATE}"), "not comparable");
    assert_not_judged(
        &format!("{cycles} {cycles} --fail-above mispredicts=2"),
        "mispredicts",
    );
}

#[test]
fn a_run_must_end_as_the_old_one_did() {
    let scratch = Scratch::new();
    let passed = analyze_recording(&scratch, "passed", r#"{"exit_status": 0}"#);
    let failed = analyze_recording(&scratch, "failed", r#"{"exit_status": 4}"#);
    let crashed = analyze_recording(&scratch, "crashed", r#"{"signal": 11}"#);
    let unstored = analyze_text(&scratch, "unstored", &read("flow.preagg"));
    let again = scratch.path("again");
    succeed(&format!("analyze flow -p {crashed} -o {again}"));

    assert_not_judged(&format!("{passed} {failed} {GATE}"), "4 in the new");
    assert_not_judged(&format!("{crashed} {crashed} {GATE}"), "signal 11");
    assert_not_judged(&format!("{unstored} {again} {GATE}"), "signal 11");
    succeed(&format!("diff {failed} {failed} {GATE}"));
    succeed(&format!("diff {unstored} {failed} {GATE}"));
}

#[test]
fn without_a_gate_a_crash_is_a_caveat_and_a_sound_run_has_none() {
    let scratch = Scratch::new();
    let passed = analyze_recording(&scratch, "passed", r#"{"exit_status": 0}"#);
    let crashed = analyze_recording(&scratch, "crashed", r#"{"signal": 11}"#);

    assert_mentions(
        &succeed(&format!("diff {passed} {crashed}")).err,
        &["warning", "signal 11"],
    );
    assert_eq!(succeed(&format!("diff {passed} {passed}")).err, "");
}

#[test]
fn a_cause_is_given_once() {
    let scratch = Scratch::new();
    let sampled = analyze_text(&scratch, "sampled", "no_lbr\n1 leaf 0 5\n");
    let exact = analyze_text(&scratch, "exact", &read("flow.preagg"));

    let finished = run(&format!("diff {sampled} {exact} {GATE} --markdown"));

    for printed in [finished.out, finished.err] {
        assert_eq!(printed.matches("not comparable").count(), 1, "{printed}");
    }
}

#[test]
fn a_closed_pipe_hides_no_exit_status() {
    let scratch = Scratch::new();
    let few = analyze_text(&scratch, "few", "no_lbr\n1 leaf 0 5\n");
    let many = analyze_text(&scratch, "many", "no_lbr\n1 leaf 0 50\n");
    let exact = analyze_text(&scratch, "exact", &read("flow.preagg"));

    for (new, status) in [(&few, 0), (&exact, 1), (&many, 3)] {
        let (reader, writer) = io::pipe().unwrap();
        drop(reader);
        let mut gate = command(&format!("diff {few} {new} {GATE} --markdown"));
        assert_eq!(
            gate.stdout(writer).output().unwrap().status.code(),
            Some(status)
        );
    }
}
