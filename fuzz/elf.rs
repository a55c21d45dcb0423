#![no_main]

use dynoscope_fuzz::{PROFILE, analyze};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| analyze(bytes, b"", PROFILE));
