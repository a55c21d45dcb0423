#![no_main]

libfuzzer_sys::fuzz_target!(|name: &str| {
    dynoscope_systems::binary::demangle(name);
});
