//! Binaries as people ship them. `tests/peers` covers those that need other toolchains.

use std::ops::Range;

use serde_json::Value;

use crate::support::{
    ROUNDS, Scratch, Tables, address, bytes, int, json, read, refused, renamed, text, truth,
};

#[test]
fn a_stripped_binary_gives_the_same_counts() {
    let tables = Tables::of("flow-stripped", &["flow.preagg"]);

    assert_eq!(tables.executed(), truth("flow"));
}

#[test]
fn a_binary_without_section_headers_gives_the_same_counts() {
    const E_SHOFF: Range<usize> = 0x28..0x30;
    const E_SHNUM_AND_E_SHSTRNDX: Range<usize> = 0x3c..0x40;

    let scratch = Scratch::new();
    let mut contents = bytes("flow-stripped");
    contents[E_SHOFF].fill(0);
    contents[E_SHNUM_AND_E_SHSTRNDX].fill(0);
    let binary = scratch.write("bare", contents);

    let tables = Tables::of(&binary, &["flow.preagg"]);

    assert_eq!(tables.executed(), truth("flow"));
}

#[test]
fn names_come_from_a_debug_file() {
    let scratch = Scratch::new();
    let tables = Tables::of("flow", &[]);
    let (folder, file) = tables.build_id().split_at(2);
    let debug_file = format!("usr/lib/debug/.build-id/{folder}/{file}.debug");
    scratch.write(&debug_file, bytes("flow"));
    let sysroot = format!("--sysroot {}", scratch.root());

    for flag in ["--debug-file flow", &sysroot] {
        let listing = json(&format!(
            "functions flow-stripped -p flow.fdata --filter ^recurse$ {flag}"
        ));

        // Each round calls `recurse(3)`, which enters the function four times.
        assert_eq!(listing["functions"][0]["hit_count"], ROUNDS * 4, "{flag}");
    }
}

#[test]
fn a_debug_file_of_another_build_is_refused() {
    refused(
        "stats flow-stripped -p flow.preagg --debug-file throws",
        &["build id"],
    );
}

#[test]
fn namesakes_keep_their_counts_and_aliases_are_listed() {
    let tables = Tables::of("flow", &["flow.fdata"]);

    let hits_by_file: Vec<_> = tables
        .rows_where("functions", "name", "helper")
        .into_iter()
        .map(|row| (text(&row["symbol_file"]), int(&row["hit_count"])))
        .collect();
    // Each round calls the `helper` of `flow.c` once, and that of `other.c` twice.
    assert_eq!(hits_by_file, [("flow.c", ROUNDS), ("other.c", ROUNDS * 2)]);
    assert_eq!(tables.function("leaf")["aliases"], "leaf_alias");
}

#[test]
fn a_profile_may_name_a_function_by_its_file_or_by_any_alias() {
    let scratch = Scratch::new();
    let respelled = read("flow.fdata")
        .replace("helper/2", "helper/other.c/1")
        .replace(" leaf_alias ", " leaf ");
    let profile = scratch.write("profile", respelled);

    let tables = Tables::of("flow", &[&profile]);

    assert_eq!(tables.executed(), truth("flow"));
}

#[test]
fn volatile_suffixes_match_fuzzily() {
    let scratch = Scratch::new();
    let binary = scratch.write("flow", renamed("flow", "nested_loops", "n.llvm.12345"));
    let with_other_suffix = read("flow.fdata").replace("nested_loops", "n.llvm.987");
    let profile = scratch.write("profile", with_other_suffix);

    let tables = Tables::of(&binary, &[&profile]);

    assert_eq!(tables.executed(), truth("flow"));
}

#[test]
fn flow_does_not_run_on_past_a_call_that_never_returns() {
    let tables = Tables::of("flow", &[]);

    let calls = tables.within("calls", "main");
    let exit_call = calls.iter().find(|call| call["callee_name"] == "exit@PLT");
    let call_address = address(&exit_call.unwrap()["address"]);
    let block = tables.rows_where("blocks", "last_address", call_address)[0];
    let edges = tables.rows_where("edges", "from_address", call_address);

    assert_eq!(block["terminator"], "dead_end");
    assert_eq!(edges, Vec::<&Value>::new());
}

/// Asserts that `stats` refuses a binary, with an error that has its path and `cause`.
#[track_caller]
fn assert_binary_refused(contents: &[u8], cause: &str) {
    let scratch = Scratch::new();
    let binary = scratch.write("file", contents);

    refused(&format!("stats {binary} -p flow.fdata"), &[&binary, cause]);
}

fn flow_with_byte(offset: usize, byte: u8) -> Vec<u8> {
    let mut contents = bytes("flow");
    contents[offset] = byte;
    contents
}

#[test]
fn unsupported_elf_files_are_named_for_what_they_are() {
    // These are offsets of fields in the ELF header, each followed by a value for that field.
    const EI_CLASS: usize = 4;
    const ELFCLASS32: u8 = 1;
    const EI_DATA: usize = 5;
    const ELFDATA2MSB: u8 = 2;
    const E_TYPE: usize = 16;
    const ET_REL: u8 = 1;
    const E_MACHINE: usize = 18;
    const EM_RISCV: u8 = 243;

    assert_binary_refused(&flow_with_byte(EI_CLASS, ELFCLASS32), "32-bit");
    assert_binary_refused(&flow_with_byte(EI_DATA, ELFDATA2MSB), "big-endian");
    assert_binary_refused(&flow_with_byte(E_TYPE, ET_REL), "object file");
    assert_binary_refused(&flow_with_byte(E_MACHINE, EM_RISCV), "RISC-V");
    assert_binary_refused(&bytes("flow")[..5000], "cut off");
}

#[test]
fn other_files_are_named_for_what_they_are() {
    assert_binary_refused(b"\xcf\xfa\xed\xfe....", "Mach-O");
    assert_binary_refused(b"MZ......", "(PE)");
    assert_binary_refused(b"!<arch>\n", "archive");
    assert_binary_refused(b"#!/bin/sh\n", "script");
    assert_binary_refused(b"", "empty");
}

#[test]
fn a_path_that_is_no_file_is_refused() {
    refused("stats . -p flow.fdata", &["folder"]);
    refused("stats missing -p flow.fdata", &["missing", "No such file"]);
}

/// These tests assemble their programs with the host's compiler.
#[cfg(target_arch = "x86_64")]
mod assembly {
    use crate::support::{Scratch, Tables, run_tool};

    const ENTER_MAIN_7_TIMES: &str = "0 [unknown] 0 1 main 0 0 7\n";

    /// Builds a program whose `main` has this body, and returns its path.
    fn assemble_main(scratch: &Scratch, body: &str) -> String {
        let assembly = format!(
            ".globl main
            .type main,@function
            main: {body}
            .size main,.-main
            .section .note.GNU-stack\n"
        );
        let source = scratch.write("main.s", assembly);
        let binary = scratch.path("program");
        run_tool("cc", &[&source, "-o", &binary]);
        binary
    }

    #[test]
    fn data_inside_code_is_skipped() {
        let scratch = Scratch::new();
        // The first two data bytes start a ten-byte `movabs`, which would swallow the instructions
        // after them.
        let body = "
            jmp 1f
            .byte 0x48,0xb8
        1:  mov $1,%eax
            add $2,%eax
            ret
            .byte 0x06,0x06";
        let binary = assemble_main(&scratch, body);
        let jump = "1 main 0 1 main 4 0 7\n";
        let profile = scratch.write("profile", format!("{ENTER_MAIN_7_TIMES}{jump}"));

        let tables = Tables::of(&binary, &[&profile]);

        assert_eq!(tables.function("main")["instructions"], 4 * 7);
        assert_eq!(tables.rows("diagnostics")[0]["code"], "undecoded_bytes");
    }

    #[test]
    fn an_unresolved_jump_is_marked_and_gets_the_profiles_targets() {
        let scratch = Scratch::new();
        // The target is computed in a way that no jump table describes.
        let body = "
            xor %rsi,%rdi
            jmp *%rdi
            nop
            inc %eax
            ret";
        let binary = assemble_main(&scratch, body);
        let jump_to_inc = "1 main 3 1 main 6 0 7\n";
        let profile = scratch.write("profile", format!("{ENTER_MAIN_7_TIMES}{jump_to_inc}"));

        let unprofiled = Tables::of(&binary, &[]);
        let profiled = Tables::of(&binary, &[&profile]);

        let block = unprofiled.within("blocks", "main")[0];
        assert_eq!(block["terminator"], "unresolved_jump");
        let edge = profiled.within("edges", "main")[0];
        assert_eq!(edge["kind"], "observed");
        assert_eq!(edge["executions"], 7);
        assert_eq!(edge["to_address"], profiled.address("main") + 6);
        assert_eq!(profiled.function("main")["unknown_indirect_branches"], 7);
    }
}
