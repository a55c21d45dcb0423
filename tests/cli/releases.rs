//! What each release promises: tables and columns stay, stored output opens, the docs match the
//! program, and the layers hold.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use dynoscope::Counter;
use serde_json::json;

use crate::support::*;

fn repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

fn read_page(path: &str) -> String {
    fs::read_to_string(repository(path)).unwrap()
}

/// `released-columns.txt` lists each released table, column and type. It may only grow.
#[test]
fn no_table_or_column_is_removed_or_retyped() {
    let present = present_columns();
    let released: BTreeSet<String> = read("released-columns.txt")
        .lines()
        .map(str::to_owned)
        .collect();

    let lost: Vec<_> = released.difference(&present).collect();
    assert!(lost.is_empty(), "removed or retyped: {lost:?}");

    let added: Vec<_> = present.difference(&released).collect();
    assert!(added.is_empty(), "add to released-columns.txt: {added:?}");
}

/// A line `TABLE COLUMN TYPE` for each column of the schema.
fn present_columns() -> BTreeSet<String> {
    let schema = json("schema");
    let mut lines = BTreeSet::new();
    for table in schema["tables"].as_array().unwrap() {
        let table_name = table["name"].as_str().unwrap();
        for column in table["columns"].as_array().unwrap() {
            let column_name = column["name"].as_str().unwrap();
            let column_type = column["type"].as_str().unwrap();
            lines.insert(format!("{table_name} {column_name} {column_type}"));
        }
    }
    lines
}

/// The folder was written at schema version 1, and is never rebuilt.
#[test]
fn stored_output_of_version_1_opens() {
    let diff = json("diff version-1/out version-1/out");
    let instructions = &diff["counters"]["instructions"]["old"];
    assert!(int(instructions) > 0);
    assert_eq!(diff["functions"], json!([]));

    let scratch = Scratch::new();
    let report = scratch.path("report.html");
    succeed(&format!("report version-1/out -o {report}"));
    assert_mentions(&read(&report), &["run_switch"]);

    let stats = json("stats version-1/flow -p version-1/out");
    assert_eq!(&stats["counters"]["instructions"], instructions);
}

#[test]
fn generated_docs_are_current() {
    assert_eq!(
        read_page("docs/tables.md"),
        succeed("schema --markdown").out
    );
    assert_mentions(&read_page("README.md"), &[&succeed("demo").out]);

    let counts_page = read_page("docs/counts.md");
    for counter in Counter::ALL {
        assert_mentions(&counts_page, &[&format!("`{}`", counter.label())]);
    }
}

/// Words that give a concern away, and the only files and folders that may hold them.
struct LayerRule {
    words: &'static [&'static str],
    homes: &'static [&'static str],
}

const LAYER_RULES: &[LayerRule] = &[
    // Decoding instructions.
    LayerRule {
        words: &["iced_x86", "yaxpeax_"],
        homes: &["systems/src/isa"],
    },
    // Reading ELF.
    LayerRule {
        words: &["object::read", "use object::"],
        homes: &["systems/src/binary"],
    },
    // The file formats of tables.
    LayerRule {
        words: &["parquet::", "arrow_ipc"],
        homes: &["systems/src/tables"],
    },
    // The file formats of profiles.
    LayerRule {
        words: &["PERFILE2", "\"no_lbr", "jcnd="],
        homes: &[
            "systems/src/profile",
            "systems/src/emit",
            "systems/src/binary/identify.rs",
        ],
    },
    // BOLT's text and names.
    LayerRule {
        words: &["BOLT-INFO", "__BOLT_", "JUMP_TABLE/"],
        homes: &["systems/src/bolt", "systems/src/bolt_model"],
    },
    // Printing, and ending the process.
    LayerRule {
        words: &[
            "println!",
            "print!",
            "process::exit",
            "io::stdout",
            "io::stderr",
        ],
        homes: &["src"],
    },
    // Parsing flags, and using `systems` from outside.
    LayerRule {
        words: &["dynoscope_systems", "clap::"],
        homes: &["src"],
    },
];

#[test]
fn each_concern_stays_in_its_layer() {
    let mut files = Vec::new();
    for folder in ["schemas/src", "systems/src", "src"] {
        collect_rust_files(&repository(folder), &mut files);
    }

    for LayerRule { words, homes } in LAYER_RULES {
        let users: Vec<_> = files.iter().filter(|file| holds_any(file, words)).collect();
        assert!(!users.is_empty(), "no file holds any of {words:?}");

        let strays: Vec<_> = users.iter().filter(|file| !lies_in(file, homes)).collect();
        assert!(strays.is_empty(), "{words:?} in {strays:?}");
    }
}

fn collect_rust_files(folder: &Path, files: &mut Vec<PathBuf>) {
    for entry in folder.read_dir().unwrap() {
        let path = entry.unwrap().path();
        if path.is_dir() {
            collect_rust_files(&path, files);
        } else if path.extension().is_some_and(|extension| extension == "rs") {
            files.push(path);
        }
    }
}

fn holds_any(file: &Path, words: &[&str]) -> bool {
    let text = fs::read_to_string(file).unwrap();
    words.iter().any(|word| text.contains(word))
}

fn lies_in(file: &Path, homes: &[&str]) -> bool {
    homes.iter().any(|home| file.starts_with(repository(home)))
}
