//! Replaces one table of an output folder, and recalls all that the folder holds.
//!
//! An input is the table's file name, a line end, and its contents.

#![no_main]

use std::path::{Path, PathBuf};
use std::{env, fs};

use dynoscope_fuzz::{BINARY, analyze, use_one_thread};
use dynoscope_systems::analysis::inputs::folder::OutputFolder;
use dynoscope_systems::core::Result;
use dynoscope_systems::recall::{self, Recall};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    use_one_thread();
    let folder = PathBuf::from(env::var("FUZZ_FOLDER").expect("fuzz/run sets it"));
    let mut entries = folder.read_dir().unwrap().map(Result::unwrap);
    let Some((path, contents)) = entries.find_map(|entry| {
        let rest = input.strip_prefix(entry.file_name().as_encoded_bytes())?;
        Some((entry.path(), rest.strip_prefix(b"\n")?))
    }) else {
        return;
    };
    if path.ends_with("branch_records.arrow") {
        return analyze(BINARY, b"", contents);
    }

    let original = fs::read(&path).unwrap();
    fs::write(&path, contents).unwrap();
    // An error is a fine outcome.
    recall_all(&folder).ok();
    fs::write(&path, original).unwrap();
});

fn recall_all(path: &Path) -> Result<()> {
    let folder = OutputFolder::open(path)?;
    recall::whole_run(&folder)?;
    recall::warnings(&folder)?;
    recall::threads(&folder)?;
    recall::add_thread_costs(&folder, &mut recall::call_tree(&folder)?)?;
    recall::line_costs(&folder)?;
    recall::source_files(&folder)?;

    let mut recall = Recall::of_binary(&folder, 0)?;
    recall.add_functions()?;
    recall.add_totals()?;
    recall.add_opcodes(1)?;
    recall.add_layout_gain()?;
    recall.calls()?;
    recall.verdicts()?;
    recall.bolt_advice()?;
    let owners = recall
        .binary()
        .functions()
        .iter()
        .map(|function| function.owner);
    recall.listings(&owners.collect::<Vec<_>>())?;
    Ok(())
}
