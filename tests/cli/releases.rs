//! What each release promises: tables and columns stay, stored output opens, and the docs match
//! the program.

use std::collections::BTreeSet;
use std::fs;

use dynoscope::{Analysis, Counter, Dynoscope};
use serde_json::{Value, json};

use crate::support::*;

#[path = "../fixtures/version-1/plugin.rs"]
mod version_1_plugin;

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
    assert_mentions(&report_data(&read(&report)), &["run_switch"]);

    let stats = json("stats version-1/flow -p version-1/out");
    assert_eq!(&stats["counters"]["instructions"], instructions);
}

/// The sections of a fixture that each start with a line `$ COMMAND`.
fn transcript(name: &str) -> Vec<(String, String)> {
    let text = format!("\n{}", read(name));
    let sections = text.split("\n$ ").skip(1);
    sections
        .map(|section| section.split_once('\n').unwrap())
        .map(|(line, output)| (line.to_owned(), output.trim_end().to_owned()))
        .collect()
}

/// b385c17 wrote the folders, and printed the answers.
#[test]
fn folders_of_the_second_release_answer_as_they_did() {
    let answers = transcript("b385c17/answers.txt");
    assert_eq!(answers.len(), 10);
    for (line, expected) in answers {
        let line = line.replace("tree ", "tree --start-up ");
        let finished = run_command(command(&line).current_dir(fixture("b385c17")));
        let (figures, expected) = (figures_in(&finished.out), figures_in(&expected));
        assert!(!expected.is_empty() || finished.status == Some(1), "{line}");
        assert_eq!(figures, expected, "{line}: {}", finished.err);
    }
}

/// The words of each line that is not prose, since prose is that of today's release.
fn figures_in(answer: &str) -> Vec<Vec<&str>> {
    let is_prose = |line: &str| line.is_empty() || line.starts_with(char::is_uppercase);
    let lines = answer.lines().filter(|line| !is_prose(line));
    lines
        .map(|line| line.split_whitespace().collect())
        .collect()
}

#[test]
fn folders_of_each_release_are_profiles_and_compare_with_new_ones() {
    for (binary, old) in [
        ("version-1/flow", "version-1/out"),
        ("version-1/flow", "version-1/sampled"),
        ("b385c17/flow", "b385c17/exact"),
        ("b385c17/flow", "b385c17/sampled"),
    ] {
        let new = Scratch::new();
        let new = new.root();
        succeed(&format!("analyze {binary} -p {old} -o {new}"));

        let diff = json(&format!("diff {old} {new} --binary flow"));
        let listed = json(&format!("functions {old} --binary flow"));

        assert!(names(&listed["functions"]).contains(&"run_switch"), "{old}");
        let cost = &diff["costs"]["self_cost"];
        assert!(int(&cost["old"]) > 0, "{old}");
        assert_eq!(cost["change"], 0, "{old}");
        for list in ["functions", "added", "gone"] {
            assert_eq!(diff[list], json!([]), "{old}: {list}");
        }
    }
}

/// `released-keys.txt` has command lines, each with the keys that a release printed for it.
#[test]
fn no_json_key_is_removed() {
    for (line, released) in transcript("released-keys.txt") {
        let answer = run(&format!("{line} --json")).out;
        let mut present = BTreeSet::new();
        collect_keys(&serde_json::from_str(&answer).unwrap(), "", &mut present);

        let lost: Vec<_> = released
            .split_whitespace()
            .filter(|key| !present.contains(*key))
            .collect();
        assert!(lost.is_empty(), "{line}: {lost:?}");
    }
}

/// Nested keys are joined by dots, and a list stands for each of its items.
fn collect_keys(value: &Value, prefix: &str, keys: &mut BTreeSet<String>) {
    for item in value.as_array().into_iter().flatten() {
        collect_keys(item, prefix, keys);
    }
    for (key, inner) in value.as_object().into_iter().flatten() {
        keys.insert(format!("{prefix}{key}"));
        collect_keys(inner, &format!("{prefix}{key}."), keys);
    }
}

/// The first release compiled the same plugin and wrote the expected rows. Neither is ever changed.
#[test]
fn a_plugin_of_the_first_release_writes_the_same_rows() {
    let dynoscope = Dynoscope::new().plugin(version_1_plugin::plugin);
    let analysis = Analysis::new()
        .binary(fixture("version-1/flow"))
        .profile(fixture("version-1/out"));
    let expected: Value = serde_json::from_str(&read("version-1/plugin-rows.json")).unwrap();

    // It declares no table, so asking for few tables takes nothing away from it.
    for analysis in [analysis.clone(), analysis.tables(["binaries"])] {
        let tables = Tables::with(&dynoscope, analysis);
        let rows = tables.rows("facts").iter();
        let facts: Value = rows.map(|row| row["fact"].clone()).collect();
        assert_eq!(facts, expected);
    }
}

#[test]
fn generated_docs_are_current() {
    assert_eq!(
        read_page("docs/tables.md"),
        succeed("schema --markdown").out
    );

    let counts_page = read_page("docs/counts.md");
    for counter in Counter::ALL {
        assert_mentions(&counts_page, &[&format!("`{}`", counter.label())]);
    }
}
