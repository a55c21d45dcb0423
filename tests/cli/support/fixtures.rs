//! Reads the checked-in programs, their profiles, and what qemu and gcov saw of them.
//!
//! `tests/fixtures/build` makes these files.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

/// The programs that have a `.truth`, a `.preagg`, an `.fdata` and a `.bolt` file.
pub const TRACED_BINARIES: [&str; 3] = ["flow", "flow-arm64", "throws"];

/// The program of `dynoscope demo`, as a path from the fixtures' folder.
pub const DEMO: &str = "../../src/demo/shapes";

/// How often the main loop of `flow.c` ran when it was traced.
pub const ROUNDS: i64 = 40;

/// The path of a file of the repository.
pub fn repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

/// The path of a fixture. An absolute path is kept, so these helpers also take scratch files.
pub fn fixture(name: &str) -> PathBuf {
    repository("tests/fixtures").join(name)
}

pub fn read(name: &str) -> String {
    fs::read_to_string(fixture(name)).unwrap()
}

pub fn bytes(name: &str) -> Vec<u8> {
    fs::read(fixture(name)).unwrap()
}

/// The text of a fixture, with only the lines that pass `keep`.
pub fn lines_where(name: &str, keep: impl Fn(&str) -> bool) -> String {
    read(name)
        .split_inclusive('\n')
        .filter(|line| keep(line))
        .collect()
}

/// How often qemu saw each instruction execute, by address.
pub fn truth(binary: &str) -> BTreeMap<u64, i64> {
    let mut executions = BTreeMap::new();
    for line in read(&format!("{binary}.truth")).lines() {
        let fields: Vec<&str> = line.split(' ').collect();
        executions.insert(parse_hex(fields[0]), fields[1].parse().unwrap());
    }
    executions
}

pub struct TakenBranch {
    pub from: u64,
    pub to: u64,
    pub count: i64,
}

/// The taken branches that qemu saw with both ends inside the binary.
pub fn taken_branches(binary: &str) -> Vec<TakenBranch> {
    let mut branches = Vec::new();
    for line in read(&format!("{binary}.preagg")).lines() {
        let has_end_outside = line.contains('X');
        if line.starts_with('B') && !has_end_outside {
            let fields: Vec<&str> = line.split(' ').collect();
            branches.push(TakenBranch {
                from: parse_hex(fields[1]),
                to: parse_hex(fields[2]),
                count: fields[3].parse().unwrap(),
            });
        }
    }
    branches
}

/// How often gcov saw each function of `flow.c` called, by name.
pub fn gcov_calls() -> BTreeMap<String, i64> {
    let mut calls = BTreeMap::new();
    for line in read("flow.gcov").lines() {
        let (name, count) = line.split_once(' ').unwrap();
        calls.insert(name.to_owned(), count.parse().unwrap());
    }
    calls
}

/// A copy of a binary with a symbol renamed. The names must be equally long.
pub fn renamed(binary: &str, old: &str, new: &str) -> Vec<u8> {
    assert_eq!(old.len(), new.len());
    let terminated = format!("{old}\0");

    let mut contents = bytes(binary);
    while let Some(start) = find(&contents, terminated.as_bytes()) {
        contents[start..start + new.len()].copy_from_slice(new.as_bytes());
    }
    contents
}

fn find(haystack: &[u8], needle: &[u8]) -> Option<usize> {
    haystack
        .windows(needle.len())
        .position(|window| window == needle)
}

fn parse_hex(digits: &str) -> u64 {
    u64::from_str_radix(digits, 16).unwrap()
}
