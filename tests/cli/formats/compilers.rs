//! Profiles for compilers, against gcov's counts. `tests/peers` gives them to the compilers.

use std::collections::BTreeMap;

use crate::support::{ROUNDS, Scratch, bytes, gcov_calls, succeed};

/// Functions of `flow.c` that have no namesake, and are never inlined.
const FUNCTIONS: [&str; 5] = ["leaf", "recurse", "tail_caller", "apply", "main"];

/// Counts for gcc are multiplied by this, so that none rounds to 0.
const GCC_SCALE: i64 = 100;

#[test]
fn llvms_profile_has_entry_counts_and_call_targets() {
    let profile = succeed("convert flow -p flow.preagg --to llvm-sample -o -").out;

    for function in FUNCTIONS {
        let mut lines = profile.lines();
        let header = lines.find(|line| line.starts_with(&format!("{function}:")));
        let (_, entries) = header.unwrap().rsplit_once(':').unwrap();
        assert_eq!(entries, gcov_calls()[function].to_string(), "{function}");
    }
    // `apply` gets `tail_caller` in every fourth round, and `leaf` in the others.
    let targets = format!(" leaf:{} tail_caller:{}\n", ROUNDS * 3 / 4, ROUNDS / 4);
    assert!(profile.contains(&targets), "{profile}");
}

#[test]
fn gccs_profile_has_entry_counts() {
    let scratch = Scratch::new();
    let path = scratch.path("flow.afdo");
    succeed(&format!(
        "convert flow -p flow.preagg --to gcc-afdo -o {path}"
    ));

    let entries = entries_by_function(&mut Words(&bytes(&path)));

    for function in FUNCTIONS {
        assert_eq!(
            entries[function],
            GCC_SCALE * gcov_calls()[function],
            "{function}"
        );
    }
}

/// Follows the reader of version 2 in gcc's `auto-profile.cc`.
fn entries_by_function(file: &mut Words) -> BTreeMap<String, i64> {
    const MAGIC: usize = 0x6763_6461;
    const NAMES_TAG: usize = 0xaa00_0000;
    const FUNCTIONS_TAG: usize = 0xac00_0000;

    assert_eq!([file.word(), file.word(), file.word()], [MAGIC, 2, 0]);
    let name_count = file.section(NAMES_TAG);
    let names: Vec<String> = (0..name_count).map(|_| file.name()).collect();

    let mut entries = BTreeMap::new();
    for _ in 0..file.section(FUNCTIONS_TAG) {
        let head_count = file.counter();
        entries.insert(names[file.instance()].clone(), head_count);
    }
    entries
}

struct Words<'a>(&'a [u8]);

impl Words<'_> {
    fn word(&mut self) -> usize {
        let word = self.0.split_off(..4).unwrap();
        u32::from_le_bytes(word.try_into().unwrap()) as usize
    }

    fn counter(&mut self) -> i64 {
        (self.word() | self.word() << 32) as i64
    }

    fn name(&mut self) -> String {
        let length = self.word();
        let terminated = self.0.split_off(..length).unwrap();
        String::from_utf8(terminated[..length - 1].to_vec()).unwrap()
    }

    /// Returns how many entries the section has.
    fn section(&mut self, tag: usize) -> usize {
        assert_eq!(self.word(), tag);
        let _length = self.word();
        self.word()
    }

    /// Passes over a function and all that is inlined into it, and returns its name's index.
    fn instance(&mut self) -> usize {
        let [name, positions, inlined_calls] = [self.word(), self.word(), self.word()];
        for _ in 0..positions {
            let [_offset, targets] = [self.word(), self.word()];
            self.counter();
            for _ in 0..targets {
                let _kind_name_and_count = (self.word(), self.counter(), self.counter());
            }
        }
        for _ in 0..inlined_calls {
            let _offset = self.word();
            self.instance();
        }
        name
    }
}
