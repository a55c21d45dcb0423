#![no_main]

use dynoscope_fuzz::{BINARY, analyze};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| analyze(BINARY, b"", bytes));
