//! What is known of a recording outlasts analysing, merging and analysing again.

use std::fs;

use dynoscope::{Analysis, Dynoscope};
use serde_json::{Value, json};

use crate::support::*;

/// A folder as `record --keep` leaves it.
fn kept_recording(scratch: &Scratch, name: &str, notes: &Value) -> String {
    scratch.write(&format!("{name}/profile"), read("flow.preagg"));
    scratch.write(&format!("{name}/.dynoscope.json"), notes.to_string());
    scratch.path(name)
}

fn analyze(scratch: &Scratch, name: &str, profile: &str) -> String {
    let folder = scratch.path(name);
    succeed(&format!("analyze flow -p {profile} -o {folder}"));
    folder
}

/// The recording's output folder, the analysis of that, and the analysis of its merged table.
fn descendants(scratch: &Scratch, recording: &str) -> [String; 3] {
    let first = analyze(scratch, "first", recording);
    let table = scratch.path("merged.parquet");
    succeed(&format!("merge {first} -o {table}"));
    let again = analyze(scratch, "again", &first);
    [first, again, analyze(scratch, "merged", &table)]
}

#[test]
fn a_part_of_a_run_is_never_judged_against_the_whole() {
    let scratch = Scratch::new();
    let whole = analyze(&scratch, "whole", "flow.preagg");
    let part = kept_recording(&scratch, "part", &json!({"only": "leaf"}));

    for folder in descendants(&scratch, &part) {
        let gate = run(&format!("diff {whole} {folder} --fail-above self_cost=1"));
        assert_eq!(gate.status, Some(1), "{folder}");
        assert_mentions(&gate.err, &["cannot judge", "only `leaf`"]);
    }
}

#[test]
fn windows_are_judged_only_for_each_call() {
    let scratch = Scratch::new();
    let window = kept_recording(&scratch, "window", &json!({"is_attached": true}));

    for folder in descendants(&scratch, &window) {
        let gate = format!("diff {folder} {folder} --fail-above self_cost=1");
        let unjudged = run(&gate);
        assert_eq!(unjudged.status, Some(1), "{folder}");
        assert_mentions(&unjudged.err, &["window", "--per"]);
        succeed(&format!("{gate} --per leaf"));
    }
}

#[test]
fn recordings_with_the_same_counts_have_their_own_run_ids() {
    let scratch = Scratch::new();
    let [monday, tuesday] = ["2027-01-04T09:00:00Z", "2027-01-05T09:00:00Z"].map(|started| {
        let notes = json!({
            "occasions": [{"started": started, "recorder": "callgrind"}],
            "labels": {"commit": "it's \"one\""},
        });
        let recording = kept_recording(&scratch, started, &notes);
        let run = Tables::of("flow", &[&recording]).rows("runs")[0].clone();
        assert_eq!(run["started"], started);
        let labels: Value = serde_json::from_str(text(&run["labels"])).unwrap();
        assert_eq!(labels, notes["labels"]);
        run
    });

    assert_ne!(monday["run_id"], tuesday["run_id"]);
}

#[test]
fn a_folder_names_its_own_binaries() {
    let scratch = Scratch::new();
    let flow = fixture("flow").display().to_string();
    let folder = scratch.path("out");
    succeed(&format!("analyze {flow} -p flow.preagg -o {folder}"));

    let tables = Tables::with(&Dynoscope::new(), Analysis::new().profile(folder));

    assert_eq!(tables.function("leaf")["hit_count"], gcov_calls()["leaf"]);
}

#[test]
fn a_compressed_copy_beside_a_profile_counts_once() {
    let scratch = Scratch::new();
    let profile = bytes("flow.preagg");
    scratch.write("both/flow.zst", zstd::encode_all(&profile[..], 1).unwrap());
    scratch.write("both/flow", profile);

    let tables = Tables::of("flow", &[&scratch.path("both")]);

    assert_eq!(tables.function("leaf")["hit_count"], gcov_calls()["leaf"]);
}

#[test]
fn a_lost_table_of_doubts_is_not_taken_for_no_doubt() {
    let scratch = Scratch::new();
    for table in ["diagnostics", "profiles"] {
        let folder = analyze(&scratch, table, "flow.preagg");
        fs::remove_file(format!("{folder}/{table}.parquet")).unwrap();

        for line in ["stats {}", "diff {} {} --fail-above self_cost=1"] {
            refused(&line.replace("{}", &folder), &[&folder, table]);
        }
    }
}
