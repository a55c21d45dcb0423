//! Reads a file as the table that it claims to be.
//!
//! An input is the table's file name, a line end, and its contents.

#![no_main]

use std::path::PathBuf;
use std::{env, fs};

use dynoscope_fuzz::{BINARY, analyze, split_table, use_one_thread};
use dynoscope_schemas::read::ReadRow;
use dynoscope_schemas::tables::*;
use dynoscope_systems::tables::Wanted;
use dynoscope_systems::tables::stored::{
    RowFilter, RowReader, StoredTable, TableFile, TableSource,
};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    use_one_thread();
    let Some((name, contents)) = split_table(input) else {
        return;
    };
    if name == b"branch_records.arrow" {
        return analyze(BINARY, b"", contents);
    }

    let folder = PathBuf::from(env::var("FUZZ_FOLDER").expect("fuzz/run sets it"));
    let binaries = StoredTable::open(&folder, "binaries", &["run_id"]).unwrap();
    let run_id = binaries.texts("run_id").unwrap().text(0);
    let path = folder.join("input");
    fs::write(&path, contents).unwrap();
    let Ok(file) = TableFile::open(&path) else {
        return;
    };

    // Between them, these have every type of column.
    let source = TableSource::File { file, run_id };
    let reader = RowReader::default();
    read::<FunctionRow>(&reader, &source);
    read::<ProfileRow>(&reader, &source);
    read::<StackRow>(&reader, &source);
    read::<CodeRow>(&reader, &source);
    read::<BlockRow>(&reader, &source);
});

fn read<'r, R: ReadRow<'r>>(reader: &'r RowReader, source: &TableSource) {
    // An error is a fine outcome.
    reader
        .for_each(
            source,
            &Wanted::of::<R>(),
            RowFilter::default(),
            |_, _: R| {},
        )
        .ok();
}
