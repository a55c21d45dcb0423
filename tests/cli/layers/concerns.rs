//! Each library and file format is known to one layer alone.

use std::fs;
use std::path::{Path, PathBuf};

use crate::support::repository;

/// Words that give a concern away, and the only files and folders that may hold them.
struct LayerRule {
    words: &'static [&'static str],
    homes: &'static [&'static str],
}

const LAYER_RULES: &[LayerRule] = &[
    // Decoding instructions.
    LayerRule {
        words: &["iced_x86", "yaxpeax_"],
        homes: &["systems/src/isa", "recorder/src/exact"],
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
    // Entities. Above the engine, only the crate's root names them, for plugins.
    LayerRule {
        words: &["bevy_ecs"],
        homes: &["schemas/src", "systems/src", "src/lib.rs"],
    },
    // Whether rows were stored, and by which release.
    LayerRule {
        words: &["StoredTable", "TableSource", "Release::"],
        homes: &["systems/src", "src/results"],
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
    for folder in ["recorder/src", "schemas/src", "systems/src", "src"] {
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
