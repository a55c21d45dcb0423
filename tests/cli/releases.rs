//! The promises: released tables and columns stay, stored output opens, docs match, and the layers hold.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use crate::support::*;

fn repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

/// `released-columns.txt` lists each released table, column and type. Add to it; never take from it.
#[test]
fn no_table_or_column_is_removed_or_retyped() {
    let schema = json("schema");
    let mut present = BTreeSet::new();
    for table in schema["tables"].as_array().unwrap() {
        let line = |column: &serde_json::Value| {
            [&table["name"], &column["name"], &column["type"]]
                .map(|it| it.as_str().unwrap())
                .join(" ")
        };
        present.extend(table["columns"].as_array().unwrap().iter().map(line));
    }
    let released: BTreeSet<String> = read("released-columns.txt")
        .lines()
        .map(str::to_owned)
        .collect();
    assert_eq!(
        released.difference(&present).collect::<Vec<_>>(),
        [] as [&str; 0]
    );
    assert_eq!(
        present.difference(&released).collect::<Vec<_>>(),
        [] as [&str; 0],
        "add new columns to released-columns.txt"
    );
}

/// The folder was written at schema version 1, and is never rebuilt.
#[test]
fn stored_output_of_version_1_opens() {
    let scratch = Scratch::new();
    let diff = json("diff version-1/out version-1/out");
    assert!(
        int(&diff["counters"]["instructions"]["old"]) > 0
            && diff["functions"] == serde_json::json!([])
    );
    succeed(&format!(
        "report version-1/out -o {}",
        scratch.path("report.html")
    ));
    assert_mentions(&read(&scratch.path("report.html")), &["run_switch"]);
    assert_eq!(
        json("stats version-1/flow -p version-1/out")["counters"]["instructions"],
        diff["counters"]["instructions"]["old"]
    );
}

#[test]
fn generated_docs_are_current() {
    let page = |path| std::fs::read_to_string(repository(path)).unwrap();
    assert_eq!(page("docs/tables.md"), succeed("schema --markdown").out);
    assert_mentions(&page("README.md"), &[&succeed("demo").out]);
    for counter in dynoscope::Counter::ALL {
        assert_mentions(
            &page("docs/counts.md"),
            &[&format!("`{}`", counter.label())],
        );
    }
}

fn sources(folder: &Path, found: &mut Vec<PathBuf>) {
    for path in folder
        .read_dir()
        .unwrap()
        .map(|entry| entry.unwrap().path())
    {
        if path.is_dir() {
            sources(&path, found);
        } else if path.extension().is_some_and(|extension| extension == "rs") {
            found.push(path);
        }
    }
}

#[test]
fn each_concern_stays_in_its_layer() {
    let rules: [(&[&str], &[&str]); 7] = [
        (&["iced_x86", "yaxpeax_"], &["systems/src/isa"]),
        (&["object::read", "use object::"], &["systems/src/binary"]),
        (&["parquet::", "arrow_ipc"], &["systems/src/tables"]),
        (
            &["PERFILE2", "\"no_lbr", "jcnd="],
            &[
                "systems/src/profile",
                "systems/src/emit",
                "systems/src/binary/identify.rs",
            ],
        ),
        (
            &["BOLT-INFO", "__BOLT_", "JUMP_TABLE/"],
            &["systems/src/bolt", "systems/src/bolt_model"],
        ),
        (
            &[
                "println!",
                "print!",
                "process::exit",
                "io::stdout",
                "io::stderr",
            ],
            &["src"],
        ),
        (&["dynoscope_systems", "clap::"], &["src"]),
    ];
    let mut files = Vec::new();
    ["schemas/src", "systems/src", "src"]
        .iter()
        .for_each(|folder| sources(&repository(folder), &mut files));
    for (words, homes) in rules {
        let users: Vec<_> = files
            .iter()
            .filter(|file| {
                words
                    .iter()
                    .any(|word| std::fs::read_to_string(file).unwrap().contains(word))
            })
            .collect();
        let strays: Vec<_> = users
            .iter()
            .filter(|file| !homes.iter().any(|home| file.starts_with(repository(home))))
            .collect();
        assert!(
            !users.is_empty() && strays.is_empty(),
            "{words:?} in {strays:?}"
        );
    }
}
