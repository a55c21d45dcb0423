#![no_main]

use dynoscope_systems::profile::PerfMap;

libfuzzer_sys::fuzz_target!(|text: &str| {
    PerfMap::parse(text).name_at(0x1000);
});
