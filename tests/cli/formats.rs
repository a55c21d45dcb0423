//! Text profiles in the forms that people have them, and converting and merging them.

use std::collections::BTreeSet;
use std::io::Write;

use dynoscope::prelude::*;

use crate::support::{Tables, *};

fn sorted_lines(text: &str) -> BTreeSet<&str> {
    text.lines().collect()
}

#[test]
fn resaved_text_reads_like_the_clean_file() {
    let scratch = Scratch::new();
    for name in ["flow.fdata", "flow.preagg"] {
        let (clean, expected) = (read(name), json(&format!("stats flow -p {name}")));
        let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
        gzip.write_all(clean.as_bytes()).unwrap();
        let upper_hex = clean.split(' ').map(|word| {
            if u64::from_str_radix(word, 16).is_ok() {
                word.to_uppercase()
            } else {
                word.to_owned()
            }
        });
        let variants = [
            clean.replace('\n', "\r\n").into_bytes(),
            clean.replace('\n', "\r").into_bytes(),
            format!("\u{feff}{clean}").into_bytes(),
            format!("\n{}", clean.replace('\n', "  \n\n")).into_bytes(),
            clean.replace(' ', "\t").into_bytes(),
            clean.trim_end().into(),
            upper_hex.collect::<Vec<_>>().join(" ").into_bytes(),
            gzip.finish().unwrap(),
            zstd::encode_all(clean.as_bytes(), 1).unwrap(),
        ];
        for (number, variant) in variants.into_iter().enumerate() {
            assert_eq!(
                json(&format!(
                    "stats flow -p '{}'",
                    scratch.write("my prof\u{ed}le.txt", variant)
                )),
                expected,
                "{name}, variant {number}"
            );
        }
        let piped = command("stats flow -p - --json")
            .stdin(std::fs::File::open(fixture(name)).unwrap())
            .output()
            .unwrap();
        assert_eq!(
            serde_json::from_slice::<serde_json::Value>(&piped.stdout).unwrap(),
            expected
        );
    }
}

#[test]
fn convert_writes_what_perf2bolt_does() {
    let out = Scratch::new();
    for binary in ["flow", "flow-arm64", "throws"] {
        succeed(&format!(
            "convert {binary} -p {binary}.preagg --to fdata -o {}",
            out.path("p")
        ));
        assert_eq!(
            sorted_lines(&read(&out.path("p"))),
            sorted_lines(&read(&format!("{binary}.fdata"))),
            "{binary}"
        );
    }
}

#[test]
fn fdata_converts_to_runs_with_the_same_counts() {
    let out = Scratch::new();
    succeed(&format!(
        "convert flow -p flow.fdata --to preagg -o {}",
        out.path("p")
    ));
    let tables = Tables::of("flow", &[&out.path("p")]);
    assert_eq!(
        (
            tables.executed(),
            tables.rows("profiles")[0]["kind"].as_str()
        ),
        (truth("flow"), Some("exact"))
    );
}

#[test]
fn trace_lines_are_a_branch_and_a_run() {
    let (scratch, leaf) = (Scratch::new(), Tables::of("flow", &[]).address("leaf"));
    // `leaf` is a four-byte `lea` and a `ret`.
    let profile = scratch.write(
        "p",
        format!(
            "T X:1 {leaf:x} {0:x} 5\nR {0:x} X:2 ffffffffffffffff 5\n",
            leaf + 4
        ),
    );
    assert_eq!(
        Tables::of("flow", &[&profile]).executed(),
        [(leaf, 5), (leaf + 4, 5)].into()
    );
}

/// BOLT's YAML holds nothing from inside the functions that BOLT cannot follow.
#[test]
fn yaml_gives_the_counts_of_the_functions_that_it_holds() {
    let (out, exact) = (Scratch::new(), Tables::of("flow", &["flow.preagg"]));
    succeed(&format!(
        "merge flow.yaml flow.yaml -o {}",
        out.path("twice.yaml")
    ));
    let (once, twice) = (
        Tables::of("flow", &["flow.yaml"]),
        Tables::of("flow", &[&out.path("twice.yaml")]),
    );
    for (name, column) in [
        "main",
        "recurse",
        "count_down",
        "nested_loops",
        "apply",
        "leaf",
    ]
    .into_iter()
    .flat_map(|it| [(it, "instructions"), (it, "hit_count")])
    {
        let expected = int(&exact.function(name)[column]);
        assert_eq!(
            [
                int(&once.function(name)[column]),
                int(&twice.function(name)[column])
            ],
            [expected, 2 * expected],
            "{column} of {name}"
        );
    }
}

#[test]
fn merge_keeps_headers_memory_lines_and_escapes() {
    let scratch = Scratch::new();
    scratch.write(
        "all/a",
        "boltedcollection\nno_lbr cycles:u\n1 odd\\ name\\\\ 2 3\n4 f 1 4 table 8 5\n",
    );
    scratch.write(
        "all/deeper/b",
        "no_lbr cycles:u\nboltedcollection\n4 f 1 4 table 8 1\n2 odd\\ name\\\\ 02 4\n",
    );
    succeed(&format!(
        "merge {} -o {}",
        scratch.path("all"),
        scratch.path("sum")
    ));
    assert_eq!(
        read(&scratch.path("sum")),
        "no_lbr cycles:u\nboltedcollection\n1 odd\\ name\\\\ 2 7\n4 f 1 4 table 8 6\n"
    );
}

/// File `n` holds `f(n)` to `f9`, from the last, each calling `g` with `n + 1` as its count.
#[test]
fn many_files_merge_to_the_same_sum_on_any_number_of_cores() {
    let scratch = Scratch::new();
    for file in 0..10 {
        let lines = (file..10)
            .rev()
            .map(|function| format!("1 f{function} A 1 g 0 1 {}\n", file + 1));
        scratch.write(&format!("all/{file}"), lines.collect::<String>());
    }
    let expected: String = (0..10)
        .map(|n| format!("1 f{n} a 1 g 0 {} {}\n", n + 1, (n + 1) * (n + 2) / 2))
        .collect();
    for jobs in [1, 2, 3, 16] {
        succeed(&format!(
            "merge -j{jobs} {} -o {}",
            scratch.path("all"),
            scratch.path("sum")
        ));
        assert_eq!(read(&scratch.path("sum")), expected, "-j{jobs}");
    }
}

#[test]
fn the_odd_file_out_is_named_on_any_number_of_cores() {
    let scratch = Scratch::new();
    for name in ["a", "b", "c", "d"] {
        scratch.write(
            &format!("all/{name}"),
            if name == "c" {
                "no_lbr\n1 f 0 1\n"
            } else {
                "1 f 0 1 g 0 0 1\n"
            },
        );
    }
    for jobs in [1, 2, 4] {
        let line = format!(
            "merge -j{jobs} {} -o {}",
            scratch.path("all"),
            scratch.path("sum")
        );
        refused(
            &line,
            &[
                "all/c: its kind is plain samples",
                "all/a is branch records",
            ],
        );
    }
}

#[test]
fn a_bolted_profile_may_name_a_block_instead_of_its_branch() {
    let (scratch, text) = (Scratch::new(), read("flow.fdata"));
    let back_edge = text
        .lines()
        .find(|line| line.starts_with("1 count_down ") && line.contains(" 1 count_down 0 "))
        .unwrap();
    let moved = text.replace(
        back_edge,
        &format!(
            "1 count_down 0 1{}",
            &back_edge[back_edge.find(" count_down 0 ").unwrap()..]
        ),
    );
    assert_ne!(moved, text);
    assert_eq!(
        Tables::of(
            "flow",
            &[&scratch.write("p", format!("boltedcollection\n{moved}"))]
        )
        .executed(),
        truth("flow")
    );
}

#[test]
fn exported_records_are_a_profile() {
    let out = Scratch::new();
    for (profile, format) in [("flow.fdata", "parquet"), ("flow.preagg", "arrow")] {
        succeed(&format!(
            "analyze flow -p {profile} --format {format} -o {}",
            out.path(format)
        ));
        assert_eq!(
            Tables::of(
                "flow",
                &[&out.path(&format!("{format}/branch_records.{format}"))]
            )
            .executed(),
            truth("flow")
        );
        assert_eq!(
            Tables::of("flow", &[&out.path(format)]).executed(),
            truth("flow")
        );
    }
    refused(
        &format!("stats throws -p {}", out.path("parquet")),
        &["no samples in throws"],
    );
}

/// `apply` pushes, calls through a register, and returns; callgrind is not on every machine, so this is its syntax by hand.
#[test]
fn callgrind_text_with_compression_and_parts() {
    let (scratch, tables) = (Scratch::new(), Tables::of("flow", &[]));
    let (call, leaf) = (
        tables.within("calls", "apply")[0]["address"]
            .as_u64()
            .unwrap(),
        tables.address("leaf"),
    );
    let part = |names: [&str; 2]| {
        format!(
            "positions: instr line\nevents: Ir Bi Bim\nob={}\nfn=(1) apply'2\n{call:#x} 9 3 3 1\nfi=(2) x.h\ncfn={}\ncalls=3 {leaf:#x} 1\n* * 6\n\
             fn=(2)\n{leaf:#x} 1 3\n+4 * 3\nob=(9) /lib/libc.so.6\n{leaf:#x} 1 500\ntotals: 509\n",
            names[0], names[1]
        )
    };
    let text = format!(
        "# callgrind format\n{}part: 2\n{}",
        part(["(1) /elsewhere/flow", "(2) leaf"]),
        part(["(1)", "(2)"])
    );
    let tables = Tables::of("flow", &[&scratch.write("callgrind.out", &text)]);
    assert_eq!(
        tables.executed(),
        [(call, 6), (leaf, 6), (leaf + 4, 6)].into()
    );
    assert!(
        tables.function("leaf")["hit_count"] == 6 && tables.function("apply")["mispredicts"] == 2
    );
    refused(
        &format!(
            "stats flow -p {}",
            scratch.write("lines", text.replace("instr line", "line"))
        ),
        &["--dump-instr=yes"],
    );
    // valgrind counts the next position from before a call's line, which shows where that line is elsewhere.
    let start =
        format!("creator: callgrind-3.19.0\npositions: instr\nevents: Ir\nob=flow\n{leaf:#x} 2\n");
    let active = scratch.write(
        "active",
        format!("{start}calls=0 {leaf:#x}\n{call:#x} 9\n+4 2\ntotals: 4\n"),
    );
    assert_eq!(
        Tables::of("flow", &[&active]).executed(),
        [(leaf, 2), (leaf + 4, 2)].into()
    );
    refused(&format!("stats flow -p {active} --pid 1"), &["--pid"]);
    scratch.write("threads-01", text);
    refused(
        &format!("stats flow -p {}", scratch.write("threads", "")),
        &["threads-01"],
    );
}

#[test]
fn a_plugin_can_add_a_format() {
    struct Addresses;
    impl ProfileFormat for Addresses {
        fn name(&self) -> &str {
            "addresses"
        }
        fn recognizes(&self, bytes: &[u8]) -> bool {
            bytes.starts_with(b"ADDR")
        }
        fn read(&self, bytes: &[u8], recording: &mut Recording) -> Result<(), String> {
            bytes[4..]
                .as_chunks()
                .0
                .iter()
                .for_each(|word| recording.sample(Address(u64::from_le_bytes(*word)), 1));
            Ok(())
        }
    }
    let (scratch, leaf) = (
        Scratch::new(),
        Tables::of("flow", &[]).address("leaf").to_le_bytes(),
    );
    let analysis = Analysis::new()
        .binary(fixture("flow"))
        .profile(scratch.write("p", [&b"ADDR"[..], &leaf, &leaf].concat()));
    let tables = Tables::with(&Dynoscope::new().profile_format(Addresses), analysis);
    assert!(
        tables.function("leaf")["samples"] == 2
            && tables.rows("profiles")[0]["format"] == "addresses"
    );
}
