//! What `record` says when it cannot record. `tests/peers` makes real recordings.

use crate::support::{Scratch, assert_mentions, command, refused, run_command, run_tool};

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

    for (mode, package) in [("", "linux-perf"), ("--exact", "valgrind")] {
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
