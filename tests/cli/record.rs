//! `record` with no other program, and what it says when it cannot record. `tests/peers` makes
//! many more recordings.

use crate::support::*;

/// gcov counted the calls of the same source.
#[cfg(target_arch = "x86_64")]
#[test]
fn a_program_is_counted_with_nothing_installed() {
    let scratch = Scratch::new();
    let out = scratch.path("out");
    let summary = scratch.path("summary.json");
    let mut record = command(&format!(
        "record --exact --only main --json --summary {summary} -o {out} -- ./flow"
    ));

    let finished = run_command(record.env("PATH", "/nowhere"));

    assert_eq!((finished.status, finished.err.as_str()), (Some(0), ""));
    serde_json::from_str::<serde_json::Value>(&read(&summary)).unwrap();
    let listed = json(&format!(
        "functions {out} --binary flow --filter ^run_switch$"
    ));
    assert_eq!(
        listed["functions"][0]["hit_count"],
        gcov_calls()["run_switch"]
    );
}

#[test]
fn a_missing_program_is_refused() {
    let scratch = Scratch::new();
    let out = scratch.path("out");

    refused(
        &format!("record -o {out} -- no-such-program"),
        &["no such program"],
    );
}

#[test]
fn a_missing_valgrind_is_named_by_its_package() {
    let scratch = Scratch::new();
    let out = scratch.path("out");

    let mut record = command(&format!("record --simulate -o {out} -- /bin/sh"));
    let finished = run_command(record.env("PATH", "/nowhere"));

    assert_eq!(finished.status, Some(1));
    assert_mentions(&finished.err, &["apt install", "valgrind"]);
}

/// The sleep cannot be shorter than it was asked to be, and a busy machine adds only time that is
/// charged to no call.
#[test]
fn a_sleep_is_sampled_with_nothing_installed() {
    let scratch = Scratch::new();
    let out = scratch.path("out");

    for way in ["", "--ptrace"] {
        let mut record = command(&format!("record {way} -o {out} -- /bin/sleep 0.5"));
        let finished = run_command(record.env("PATH", "/nowhere"));

        assert_eq!(finished.status, Some(0), "{}", finished.err);
        assert_mentions(&finished.err, &["Ran for", "waiting"]);
        let lines = json(&format!("lines {out} --waiting"));
        let longest = &lines["functions"][0];
        assert_mentions(longest["demangled"].as_str().unwrap(), &["sleep"]);
        assert!(longest["self_wait"].as_i64() > Some(250_000_000), "{lines}");
    }
}

#[test]
fn an_unknown_event_is_refused_with_the_known_ones() {
    let scratch = Scratch::new();
    let out = scratch.path("out");

    refused(
        &format!("record --event page-falts -o {out} -- /bin/sh"),
        &["no event `page-falts`", "page-faults"],
    );
}
