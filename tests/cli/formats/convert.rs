//! Profiles that dynoscope writes, with `convert` or as exported records.

use std::collections::BTreeSet;

use crate::support::{Scratch, TRACED_BINARIES, Tables, read, refused, succeed, truth};

fn line_set(path: &str) -> BTreeSet<String> {
    read(path).lines().map(str::to_owned).collect()
}

/// perf2bolt made each checked-in `.fdata` file from the `.preagg` file beside it.
#[test]
fn convert_writes_what_perf2bolt_does() {
    let scratch = Scratch::new();
    let converted = scratch.path("converted");

    for binary in TRACED_BINARIES {
        succeed(&format!(
            "convert {binary} -p {binary}.preagg --to fdata -o {converted}"
        ));

        let expected = line_set(&format!("{binary}.fdata"));
        assert_eq!(line_set(&converted), expected, "{binary}");
    }
}

#[test]
fn fdata_converts_to_runs_with_the_same_counts() {
    let scratch = Scratch::new();
    let converted = scratch.path("converted");

    succeed(&format!(
        "convert flow -p flow.fdata --to preagg -o {converted}"
    ));

    let tables = Tables::of("flow", &[&converted]);
    assert_eq!(tables.executed(), truth("flow"));
    assert_eq!(tables.rows("profiles")[0]["kind"], "exact");
}

#[test]
fn exported_records_are_a_profile_of_their_binary_only() {
    let scratch = Scratch::new();

    for (profile, format) in [("flow.fdata", "parquet"), ("flow.preagg", "arrow")] {
        let folder = scratch.path(format);
        let records = format!("{folder}/branch_records.{format}");

        succeed(&format!(
            "analyze flow -p {profile} --format {format} -o {folder}"
        ));

        assert_eq!(Tables::of("flow", &[&records]).executed(), truth("flow"));
        assert_eq!(Tables::of("flow", &[&folder]).executed(), truth("flow"));
    }

    let folder = scratch.path("parquet");
    refused(
        &format!("stats throws -p {folder}"),
        &["no samples in throws"],
    );
}
