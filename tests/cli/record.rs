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
fn a_missing_recorder_is_named_by_its_package() {
    let scratch = Scratch::new();
    let out = scratch.path("out");

    for (mode, package) in [("", "linux-perf"), ("--simulate", "valgrind")] {
        let mut record = command(&format!("record {mode} -o {out} -- /bin/sh"));
        let finished = run_command(record.env("PATH", "/nowhere"));

        assert_eq!(finished.status, Some(1));
        assert_mentions(&finished.err, &["apt install", package]);
    }
}

#[test]
fn a_forbidden_perf_is_explained() {
    let scratch = Scratch::new();
    let out = scratch.path("out");
    let script = scratch.write(
        "script",
        "#!/bin/sh\n\
         echo 'Consider adjusting /proc/sys/kernel/perf_event_paranoid' >&2\n\
         exit 255\n",
    );
    // Another process makes the executable copy. A file that this process wrote could still be
    // open in a child that another test forked, and running it would then fail with ETXTBSY.
    run_tool("install", &["--mode=755", &script, &scratch.path("perf")]);

    let mut record = command(&format!("record -o {out} -- /bin/sh"));
    let finished = run_command(record.env("PATH", scratch.root()));

    assert_mentions(&finished.err, &["sysctl kernel.perf_event_paranoid=2"]);
}
