//! Profiles that are wrong, stale or damaged.

use crate::support::*;

#[test]
fn a_wrong_profile_is_refused_with_its_cause() {
    let (scratch, clean) = (Scratch::new(), read("flow.fdata"));
    let utf16: Vec<u8> = format!("\u{feff}{clean}")
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect();
    let cases: [(Vec<u8>, &[&str]); 9] = [
        ("".into(), &["empty"]),
        ("no_lbr\n".into(), &["empty"]),
        (
            format!("1 main 0 1 leaf 0 0 1\n1 main zz 1 leaf 0 0 1\n{clean}").into(),
            &["line 2", "hexadecimal offset", "zz"],
        ),
        (
            "1 main 0 1 leaf 0 0 1\n1 main 0 1 leaf 0 0 -5".into(),
            &["line 2", "not negative"],
        ),
        (
            format!("1 {} 0 1 leaf 0 0 1\n", "x".repeat(2 << 20)).into(),
            &["line 1", "limit"],
        ),
        (
            format!("---\nheader: {}", "[".repeat(100_000)).into(),
            &["YAML"],
        ),
        (
            zstd::encode_all(&vec![b' '; 65 << 20][..], 1).unwrap(),
            &["limit"],
        ),
        (utf16, &["UTF-16", "iconv"]),
        (
            bytes("throws.fdata"),
            &["% of its weight", "another program", "--force"],
        ),
    ];
    for (contents, phrases) in cases {
        let path = scratch.write("profile", contents);
        refused(
            &format!("stats flow -p {path}"),
            &[&[&*path], phrases].concat(),
        );
    }
    refused("stats flow -p throws.preagg", &["another program"]);
    refused(
        "stats flow.fdata -p flow",
        &["flow.fdata", "binary comes first"],
    );
    refused("analyze -p flow.fdata", &["name the binary"]);
    assert_mentions(
        &succeed("stats flow -p throws.fdata --force").err,
        &["unknown_function"],
    );
    assert_eq!(run("stats flow").status, Some(2));
}

#[test]
fn a_last_line_cut_short_is_left_out() {
    let (scratch, clean) = (Scratch::new(), read("flow.fdata"));
    let ran = succeed(&format!(
        "stats flow -p {}",
        scratch.write("p", format!("{clean}1 main 4"))
    ));
    assert_mentions(&ran.err, &[&format!("line {}", clean.lines().count() + 1)]);
    assert_eq!(ran.out, succeed("stats flow -p flow.fdata").out);
}

#[test]
fn a_stale_function_is_named_and_left_unknown() {
    let scratch = Scratch::new();
    let profile = scratch.write(
        "p",
        read("flow.fdata") + "1 recurse 1 1 recurse 3 0 500\n1 gone 0 1 leaf 0 0 3\n",
    );
    assert_mentions(
        &succeed(&format!("stats flow -p {profile}")).err,
        &["stale function", "recurse", "gone"],
    );
    let tables = Tables::of("flow", &[&profile]);
    assert!(
        tables.function("recurse")["state"] == "stale"
            && tables.function("recurse")["instructions"].is_null()
    );
    assert_eq!(
        tables.function("main")["instructions"],
        Tables::of("flow", &["flow.fdata"]).function("main")["instructions"]
    );
}

#[test]
fn huge_counts_saturate() {
    let scratch = Scratch::new();
    let huge: String = read("flow.fdata")
        .lines()
        .map(|line| format!("{} {}\n", line.rsplit_once(' ').unwrap().0, i64::MAX - 1))
        .collect();
    let profile = scratch.write("p", huge.repeat(2));
    for command in [
        "stats",
        "stats --bolt",
        "icp",
        "icp --bolt",
        "functions",
        &format!("analyze -o {}", scratch.path("out")),
    ] {
        let ran = succeed(&format!("{command} flow -p {profile}"));
        assert_mentions(&ran.err, &["saturated"]);
    }
    assert_eq!(
        json(&format!("stats flow -p {profile}"))["counters"]["instructions"],
        i64::MAX
    );
}

#[test]
fn unlike_profiles_are_not_added() {
    let scratch = Scratch::new();
    let [cycles, clock] = ["cycles", "cpu-clock"]
        .map(|event| scratch.write(event, format!("no_lbr {event}\n1 leaf 0 5\n")));
    refused(&format!("stats flow -p flow.fdata -p {cycles}"), &["kind"]);
    refused(
        &format!("merge {cycles} {clock} -o {}", scratch.path("sum")),
        &["cycles", "cpu-clock"],
    );
    refused(&format!("icp flow -p {cycles}"), &["perf record -b"]);
    let thinned: String = read("flow.preagg")
        .split_inclusive('\n')
        .step_by(2)
        .collect();
    refused(
        &format!(
            "stats flow -p flow.fdata -p {}",
            scratch.write("thinned", thinned)
        ),
        &["exact", "sampled"],
    );
}

#[test]
fn record_says_what_is_missing() {
    let out = Scratch::new().path("out");
    refused(
        &format!("record -o {out} -- no-such-program"),
        &["no such program"],
    );
    for (flag, package) in [("", "linux-perf"), ("--exact", "valgrind")] {
        let output = command(&format!("record {flag} -o {out} -- /bin/sh"))
            .env("PATH", "/nowhere")
            .output()
            .unwrap();
        assert_eq!(output.status.code(), Some(1));
        assert_mentions(
            &String::from_utf8_lossy(&output.stderr),
            &["apt install", package],
        );
    }
}

#[test]
fn record_says_how_to_allow_perf() {
    let scratch = Scratch::new();
    let perf = scratch.write(
        "bin/perf",
        "#!/bin/sh\necho 'Consider adjusting /proc/sys/kernel/perf_event_paranoid' >&2\nexit 255\n",
    );
    assert!(
        std::process::Command::new("cp")
            .args([&perf, &scratch.path("perf")])
            .status()
            .unwrap()
            .success()
    );
    assert!(
        std::process::Command::new("chmod")
            .args(["+x", &scratch.path("perf")])
            .status()
            .unwrap()
            .success()
    );
    let output = command(&format!("record -o {} -- /bin/sh", scratch.path("out")))
        .env("PATH", scratch.path(""))
        .output()
        .unwrap();
    assert_mentions(
        &String::from_utf8_lossy(&output.stderr),
        &["sysctl kernel.perf_event_paranoid=2"],
    );
}
