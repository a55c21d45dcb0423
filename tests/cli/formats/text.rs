//! BOLT's text profiles, in the forms that people have them.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Write;

use flate2::Compression;
use flate2::write::GzEncoder;
use serde_json::Value;

use crate::support::{
    Scratch, Tables, command, fixture, int, json, read, run_command, succeed, truth,
};

const TEXT_PROFILES: [&str; 2] = ["flow.fdata", "flow.preagg"];

/// The same text as editors, other systems and compressors save it, by a description of each form.
fn resaved_forms(clean: &str) -> BTreeMap<&'static str, Vec<u8>> {
    let padded = format!("\n{}", clean.replace('\n', "  \n\n"));
    BTreeMap::from([
        ("CRLF", clean.replace('\n', "\r\n").into()),
        ("CR", clean.replace('\n', "\r").into()),
        ("a byte order mark", format!("\u{feff}{clean}").into()),
        ("trailing spaces and blank lines", padded.into()),
        ("tabs", clean.replace(' ', "\t").into()),
        ("no last newline", clean.trim_end().into()),
        ("upper-case hexadecimal", with_upper_case_hex(clean).into()),
        ("gzip", gzip(clean)),
        ("zstd", zstd::encode_all(clean.as_bytes(), 1).unwrap()),
    ])
}

fn with_upper_case_hex(text: &str) -> String {
    let mut words = Vec::new();
    for word in text.split(' ') {
        if u64::from_str_radix(word, 16).is_ok() {
            words.push(word.to_uppercase());
        } else {
            words.push(word.to_owned());
        }
    }
    words.join(" ")
}

fn gzip(text: &str) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(text.as_bytes()).unwrap();
    encoder.finish().unwrap()
}

#[test]
fn resaved_text_reads_like_the_clean_file() {
    let scratch = Scratch::new();

    for name in TEXT_PROFILES {
        let expected = json(&format!("stats flow -p {name}"));

        for (form, contents) in resaved_forms(&read(name)) {
            // The file's name has a space, a letter outside ASCII, and no telling extension.
            let profile = scratch.write("my prof\u{ed}le.txt", contents);
            let stats = json(&format!("stats flow -p '{profile}'"));
            assert_eq!(stats, expected, "{name} with {form}");
        }
    }
}

#[test]
fn standard_input_reads_like_the_file() {
    for name in TEXT_PROFILES {
        let expected = json(&format!("stats flow -p {name}"));
        let input = File::open(fixture(name)).unwrap();

        let finished = run_command(command("stats flow -p - --json").stdin(input));

        let stats: Value = serde_json::from_str(&finished.out).unwrap();
        assert_eq!(stats, expected, "{name}");
    }
}

#[test]
fn trace_lines_are_a_branch_and_a_run() {
    let scratch = Scratch::new();
    // `leaf` is a four-byte `lea` and a `ret`.
    let lea = Tables::of("flow", &[]).address("leaf");
    let ret = lea + 4;
    let lines = format!("T X:1 {lea:x} {ret:x} 5\nR {ret:x} X:2 ffffffffffffffff 5\n");
    let profile = scratch.write("profile", lines);

    let tables = Tables::of("flow", &[&profile]);

    assert_eq!(tables.executed(), [(lea, 5), (ret, 5)].into());
}

#[test]
fn yaml_gives_the_counts_of_the_functions_that_it_holds() {
    // BOLT's YAML holds nothing from inside the functions that BOLT cannot follow.
    let followed_functions = [
        "main",
        "recurse",
        "count_down",
        "nested_loops",
        "apply",
        "leaf",
    ];
    let scratch = Scratch::new();
    let merged = scratch.path("twice.yaml");
    succeed(&format!("merge flow.yaml flow.yaml -o {merged}"));

    let exact = Tables::of("flow", &["flow.preagg"]);
    let once = Tables::of("flow", &["flow.yaml"]);
    let twice = Tables::of("flow", &[&merged]);

    for name in followed_functions {
        for column in ["instructions", "hit_count"] {
            let count_in = |tables: &Tables| int(&tables.function(name)[column]);
            assert_eq!(count_in(&once), count_in(&exact), "{column} of {name}");
            assert_eq!(count_in(&twice), 2 * count_in(&exact), "{column} of {name}");
        }
    }
}

#[test]
fn a_bolted_profile_may_name_a_block_instead_of_its_branch() {
    let scratch = Scratch::new();
    let original = read("flow.fdata");
    // The loop of `count_down` is one block at offset 0, which ends in this branch.
    let back_edge = original
        .lines()
        .find(|line| line.starts_with("1 count_down ") && line.contains(" 1 count_down 0 "))
        .unwrap();
    let (_source, counts) = back_edge.split_once(" 1 count_down 0 ").unwrap();
    let from_block_start = format!("1 count_down 0 1 count_down 0 {counts}");
    let moved = original.replace(back_edge, &from_block_start);
    assert_ne!(moved, original);
    let profile = scratch.write("profile", format!("boltedcollection\n{moved}"));
    let folder = scratch.path("out");
    succeed(&format!("analyze flow -p {profile} -o {folder}"));

    for source in [profile, folder] {
        assert_eq!(Tables::of("flow", &[&source]).executed(), truth("flow"));
    }
}

/// flow.c has `leaf` on line 28.
#[test]
fn plain_samples_of_fdata_have_lines() {
    let scratch = Scratch::new();
    let samples = "no_lbr cycles:u:\n1 leaf 0 30\n1 recurse 0 10\n";
    let profile = scratch.write("samples.fdata", samples);

    let answer = json(&format!("lines flow -p {profile}"));

    assert_eq!(answer["lines"][0]["line"], 28);
    assert_eq!(answer["lines"][0]["own_cost"], 30);
    assert_eq!(answer["paths"]["total_cost"], 40);
}
