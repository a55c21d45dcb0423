//! Overwrites a part of a program, or of a file that goes with it, so that every input reaches that
//! part's reader.

#![no_main]

use std::sync::LazyLock;
use std::{env, fs};

use dynoscope_fuzz::analyze_files;

/// The file is changed on disk, where the unwinder and the search for debug files find it.
struct Setup {
    program: String,
    profile: String,
    file: String,
    original: Vec<u8>,
    offset: usize,
    size: usize,
}

static SETUP: LazyLock<Setup> = LazyLock::new(|| {
    let variable = |name| env::var(name).expect("fuzz/run sets it");
    let number = |name| variable(name).parse().unwrap();
    Setup {
        original: fs::read(variable("FUZZ_FILE")).unwrap(),
        file: variable("FUZZ_FILE"),
        program: variable("FUZZ_PROGRAM"),
        profile: variable("FUZZ_PROFILE"),
        offset: number("FUZZ_OFFSET"),
        size: number("FUZZ_SIZE"),
    }
});

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let length = bytes.len().min(SETUP.size);
    let mut changed = SETUP.original.clone();
    changed[SETUP.offset..][..length].copy_from_slice(&bytes[..length]);
    fs::write(&SETUP.file, changed).unwrap();
    analyze_files(SETUP.program.as_str().into(), SETUP.profile.as_str().into());
});
