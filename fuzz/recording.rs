//! Replaces one table of an output folder, and analyses the folder as a profile.
//!
//! An input is the table's file name, a line end, and its contents.

#![no_main]

use std::path::PathBuf;
use std::{env, fs};

use dynoscope_fuzz::{analyze_files, split_table};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Some((name, contents)) = split_table(input) else {
        return;
    };
    let variable = |name| env::var(name).expect("fuzz/run sets it");
    let folder = PathBuf::from(variable("FUZZ_FOLDER"));
    let mut tables = folder.read_dir().unwrap().map(|entry| entry.unwrap());
    let Some(table) = tables.find(|table| table.file_name().as_encoded_bytes() == name) else {
        return;
    };

    let original = fs::read(table.path()).unwrap();
    fs::write(table.path(), contents).unwrap();
    analyze_files(variable("FUZZ_PROGRAM").as_str().into(), folder.into());
    fs::write(table.path(), original).unwrap();
});
