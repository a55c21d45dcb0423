//! Profiles that are wrong, stale or damaged.

use serde_json::Value;

use crate::support::{Scratch, Tables, assert_mentions, bytes, json, read, refused, run, succeed};

const MIB: usize = 1 << 20;
const GOOD_LINE: &str = "1 main 0 1 leaf 0 0 1\n";

/// Asserts that `stats` refuses a profile, with an error that has its path and every phrase.
#[track_caller]
fn assert_profile_refused(contents: impl AsRef<[u8]>, phrases: &[&str]) {
    let scratch = Scratch::new();
    let profile = scratch.write("profile", contents);

    let mut expected = vec![profile.as_str()];
    expected.extend(phrases);
    refused(&format!("stats flow -p {profile}"), &expected);
}

#[test]
fn a_profile_without_records_is_refused() {
    assert_profile_refused("", &["empty"]);
    assert_profile_refused("no_lbr\n", &["empty"]);
}

#[test]
fn a_bad_offset_is_refused_with_its_line() {
    let clean = read("flow.fdata");
    let profile = format!("{GOOD_LINE}1 main zz 1 leaf 0 0 1\n{clean}");

    assert_profile_refused(profile, &["line 2", "hexadecimal offset", "zz"]);
}

#[test]
fn a_negative_count_is_refused_with_its_line() {
    let profile = format!("{GOOD_LINE}1 main 0 1 leaf 0 0 -5");

    assert_profile_refused(profile, &["line 2", "not negative"]);
}

/// `docs/inputs.md` limits a line to 1 MiB.
#[test]
fn an_overlong_line_is_refused() {
    let name = "x".repeat(2 * MIB);

    assert_profile_refused(format!("1 {name} 0 1 leaf 0 0 1\n"), &["line 1", "limit"]);
}

#[test]
fn deeply_nested_yaml_is_refused() {
    let brackets = "[".repeat(100_000);

    assert_profile_refused(format!("---\nheader: {brackets}"), &["YAML"]);
}

/// `docs/inputs.md` lets a small file expand to 64 MiB.
#[test]
fn a_file_that_expands_too_far_is_refused() {
    let spaces = vec![b' '; 65 * MIB];
    let compressed = zstd::encode_all(spaces.as_slice(), 1).unwrap();

    assert_profile_refused(compressed, &["limit"]);
}

#[test]
fn utf16_is_refused_with_a_way_to_convert_it() {
    let marked = format!("\u{feff}{}", read("flow.fdata"));
    let utf16: Vec<u8> = marked.encode_utf16().flat_map(u16::to_le_bytes).collect();

    assert_profile_refused(utf16, &["UTF-16", "iconv"]);
}

#[test]
fn a_profile_of_another_program_is_refused() {
    assert_profile_refused(
        bytes("throws.fdata"),
        &["% of its weight", "another program", "--force"],
    );
    refused("stats flow -p throws.preagg", &["another program"]);
}

#[test]
fn force_reads_a_profile_of_another_program_with_a_warning() {
    let finished = succeed("stats flow -p throws.fdata --force");

    assert_mentions(&finished.err, &["unknown_function"]);
}

#[test]
fn swapped_or_missing_arguments_are_refused() {
    const USAGE_ERROR: i32 = 2;

    refused(
        "stats flow.fdata -p flow",
        &["flow.fdata", "binary comes first"],
    );
    refused("analyze -p flow.fdata", &["name the binary"]);
    assert_eq!(run("stats flow").status, Some(USAGE_ERROR));
}

#[test]
fn a_last_line_cut_short_is_left_out() {
    let scratch = Scratch::new();
    let clean = read("flow.fdata");
    let profile = scratch.write("profile", format!("{clean}1 main 4"));
    let last_line = clean.lines().count() + 1;

    let finished = succeed(&format!("stats flow -p {profile}"));

    assert_mentions(&finished.err, &[&format!("line {last_line}")]);
    assert_eq!(finished.out, succeed("stats flow -p flow.fdata").out);
}

#[test]
fn a_stale_function_is_named_and_left_unknown() {
    let scratch = Scratch::new();
    // `recurse` has no branch at offset 1, and the binary has no function `gone`.
    let stale_lines = "1 recurse 1 1 recurse 3 0 500\n1 gone 0 1 leaf 0 0 3\n";
    let profile = scratch.write("profile", read("flow.fdata") + stale_lines);

    let finished = succeed(&format!("stats flow -p {profile}"));
    let stale = Tables::of("flow", &[&profile]);
    let clean = Tables::of("flow", &["flow.fdata"]);

    assert_mentions(&finished.err, &["stale function", "recurse", "gone"]);
    assert_eq!(stale.function("recurse")["state"], "stale");
    assert_eq!(stale.function("recurse")["instructions"], Value::Null);
    assert_eq!(
        stale.function("main")["instructions"],
        clean.function("main")["instructions"]
    );
}

#[test]
fn huge_counts_saturate() {
    let scratch = Scratch::new();
    let mut huge_lines = String::new();
    for line in read("flow.fdata").lines() {
        let (branch, _count) = line.rsplit_once(' ').unwrap();
        huge_lines += &format!("{branch} {}\n", i64::MAX - 1);
    }
    let profile = scratch.write("profile", huge_lines.repeat(2));
    let analyze = format!("analyze -o {}", scratch.path("out"));

    for command in [
        "stats",
        "stats --bolt",
        "icp",
        "icp --bolt",
        "functions",
        &analyze,
    ] {
        let finished = succeed(&format!("{command} flow -p {profile}"));
        assert_mentions(&finished.err, &["saturated"]);
    }

    let stats = json(&format!("stats flow -p {profile}"));
    assert_eq!(stats["counters"]["instructions"], i64::MAX);
}

/// Writes a profile of plain samples of one event, and returns its path.
fn plain_samples(scratch: &Scratch, event: &str) -> String {
    scratch.write(event, format!("no_lbr {event}\n1 leaf 0 5\n"))
}

#[test]
fn branch_records_and_plain_samples_are_not_added() {
    let scratch = Scratch::new();
    let samples = plain_samples(&scratch, "cycles");

    refused(&format!("stats flow -p flow.fdata -p {samples}"), &["kind"]);
}

#[test]
fn samples_of_unlike_events_are_not_added() {
    let scratch = Scratch::new();
    let cycles = plain_samples(&scratch, "cycles");
    let clock = plain_samples(&scratch, "cpu-clock");
    let sum = scratch.path("sum");

    refused(
        &format!("merge {cycles} {clock} -o {sum}"),
        &["cycles", "cpu-clock"],
    );
}

#[test]
fn exact_and_sampled_branches_are_not_added() {
    let scratch = Scratch::new();
    let every_other_line: String = read("flow.preagg")
        .split_inclusive('\n')
        .step_by(2)
        .collect();
    let thinned = scratch.write("thinned", every_other_line);

    refused(
        &format!("stats flow -p flow.fdata -p {thinned}"),
        &["exact", "sampled"],
    );
}

#[test]
fn promotion_refuses_plain_samples() {
    let scratch = Scratch::new();
    let samples = plain_samples(&scratch, "cycles");

    refused(&format!("icp flow -p {samples}"), &["perf record -b"]);
}
