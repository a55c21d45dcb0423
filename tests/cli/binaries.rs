//! Binaries as people ship them. `tests/peers` covers those that need other toolchains.

use std::process::Command;

use crate::support::*;

fn compile(scratch: &Scratch, source: &str, flags: &[&str]) -> String {
    let binary = scratch.path("program");
    assert!(
        Command::new("cc")
            .args([source, "-o", &binary])
            .args(flags)
            .status()
            .unwrap()
            .success()
    );
    binary
}

#[test]
fn a_stripped_binary_gives_the_same_counts() {
    assert_eq!(
        Tables::of("flow-stripped", &["flow.preagg"]).executed(),
        truth("flow")
    );
}

#[test]
fn a_binary_without_section_headers_gives_the_same_counts() {
    let (scratch, mut contents) = (Scratch::new(), bytes("flow-stripped"));
    contents[0x28..0x30].fill(0);
    contents[0x3c..0x40].fill(0);
    assert_eq!(
        Tables::of(&scratch.write("bare", contents), &["flow.preagg"]).executed(),
        truth("flow")
    );
}

#[test]
fn names_come_from_a_debug_file() {
    let (scratch, tables) = (Scratch::new(), Tables::of("flow", &[]));
    let (head, tail) = tables.rows("binaries")[0]["build_id"]
        .as_str()
        .unwrap()
        .split_at(2);
    scratch.write(
        &format!("usr/lib/debug/.build-id/{head}/{tail}.debug"),
        bytes("flow"),
    );
    for flag in [
        "--debug-file flow".to_owned(),
        format!("--sysroot {}", scratch.path("")),
    ] {
        assert_eq!(
            json(&format!(
                "functions flow-stripped -p flow.fdata --filter ^recurse$ {flag}"
            ))["functions"][0]["hit_count"],
            160
        );
    }
    refused(
        "stats flow-stripped -p flow.preagg --debug-file throws",
        &["build id"],
    );
}

#[test]
fn namesakes_and_aliases_keep_their_own_counts() {
    let tables = Tables::of("flow", &["flow.fdata"]);
    let helpers = tables
        .rows("functions")
        .iter()
        .filter(|row| row["name"] == "helper");
    let found: Vec<_> = helpers
        .map(|row| (row["symbol_file"].as_str().unwrap(), int(&row["hit_count"])))
        .collect();
    assert_eq!(found, [("flow.c", 40), ("other.c", 80)]);
    let respelled = read("flow.fdata")
        .replace("helper/2", "helper/other.c/1")
        .replace(" leaf_alias ", " leaf ");
    assert_eq!(
        Tables::of("flow", &[&Scratch::new().write("p", respelled)]).executed(),
        truth("flow")
    );
    assert_eq!(tables.function("leaf")["aliases"], "leaf_alias");
}

#[test]
fn volatile_suffixes_match_fuzzily() {
    let scratch = Scratch::new();
    let binary = scratch.write("flow", renamed("flow", "nested_loops", "n.llvm.12345"));
    let profile = scratch.write(
        "p",
        read("flow.fdata").replace("nested_loops", "n.llvm.987"),
    );
    assert_eq!(Tables::of(&binary, &[&profile]).executed(), truth("flow"));
}

/// The two data bytes start a ten-byte `movabs`, which would swallow the instructions after them.
#[test]
#[cfg(target_arch = "x86_64")]
fn data_inside_code_is_skipped() {
    let scratch = Scratch::new();
    let source = ".globl main\n.type main,@function\nmain: jmp 1f\n.byte 0x48,0xb8\n1: mov $1,%eax\nadd $2,%eax\nret\n.byte 0x06,0x06\n\
                  .size main,.-main\n.section .note.GNU-stack\n";
    let binary = compile(&scratch, &scratch.write("main.s", source), &[]);
    let tables = Tables::of(
        &binary,
        &[&scratch.write("p", "0 [unknown] 0 1 main 0 0 7\n1 main 0 1 main 4 0 7\n")],
    );
    assert_eq!(tables.function("main")["instructions"], 4 * 7);
    assert_eq!(tables.rows("diagnostics")[0]["code"], "undecoded_bytes");
}

/// The target is computed in a way that no table describes.
#[test]
#[cfg(target_arch = "x86_64")]
fn an_unresolved_jump_is_marked_and_gets_the_profiles_targets() {
    let scratch = Scratch::new();
    let source = ".globl main\n.type main,@function\nmain: xor %rsi,%rdi\njmp *%rdi\nnop\ninc %eax\nret\n.size main,.-main\n.section .note.GNU-stack\n";
    let binary = compile(&scratch, &scratch.write("main.s", source), &[]);
    assert_eq!(
        Tables::of(&binary, &[]).within("blocks", "main")[0]["terminator"],
        "unresolved_jump"
    );
    let tables = Tables::of(
        &binary,
        &[&scratch.write("p", "0 [unknown] 0 1 main 0 0 7\n1 main 3 1 main 6 0 7\n")],
    );
    let edge = tables.within("edges", "main")[0];
    assert!(
        edge["kind"] == "observed"
            && edge["executions"] == 7
            && edge["to_address"] == tables.address("main") + 6
    );
    assert_eq!(tables.function("main")["unknown_indirect_branches"], 7);
}

#[test]
fn flow_does_not_run_on_past_a_call_that_never_returns() {
    let tables = Tables::of("flow", &[]);
    let exit = tables
        .within("calls", "main")
        .into_iter()
        .find(|call| call["callee_name"] == "exit@PLT")
        .unwrap();
    let block = tables
        .rows("blocks")
        .iter()
        .find(|block| block["last_address"] == exit["address"])
        .unwrap();
    assert_eq!(block["terminator"], "dead_end");
    assert!(
        tables
            .rows("edges")
            .iter()
            .all(|edge| edge["from_address"] != exit["address"])
    );
}

#[test]
fn other_files_are_named_for_what_they_are() {
    let (scratch, elf) = (Scratch::new(), bytes("flow"));
    let patched = |at: usize, byte: u8| [&elf[..at], &[byte], &elf[at + 1..]].concat();
    let cases: [(&[u8], &str); 10] = [
        (&patched(18, 243), "RISC-V"),
        (&patched(4, 1), "32-bit"),
        (&patched(5, 2), "big-endian"),
        (&patched(16, 1), "object file"),
        (&elf[..5000], "cut off"),
        (b"\xcf\xfa\xed\xfe....", "Mach-O"),
        (b"MZ......", "(PE)"),
        (b"!<arch>\n", "archive"),
        (b"#!/bin/sh\n", "script"),
        (b"", "empty"),
    ];
    for (contents, cause) in cases {
        let path = scratch.write("file", contents);
        refused(&format!("stats {path} -p flow.fdata"), &[&path, cause]);
    }
    refused("stats . -p flow.fdata", &["folder"]);
    refused("stats missing -p flow.fdata", &["missing", "No such file"]);
}
