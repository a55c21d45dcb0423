//! `--recorded-on`, on the fixtures. `tests/peers` has real rebuilds, and BOLT's output.

use std::collections::BTreeSet;

use dynoscope::prelude::{Analysis, Dynoscope};

use crate::support::*;

#[test]
fn a_stripped_build_takes_the_counts_of_the_one_with_symbols() {
    for profile in ["flow.preagg", "flow.fdata"] {
        let analysis = Analysis::new()
            .binary(fixture("flow-stripped"))
            .profile(fixture(profile))
            .recorded_on(fixture("flow"));
        let carried = Tables::with(&Dynoscope::new(), analysis).executed();

        let with_symbols = Tables::of("flow", &[profile]);
        for function in ["nested_loops", "run_switch", "interpret", "leaf"] {
            for row in with_symbols.within("instructions", function) {
                let at = address(&row["address"]);
                assert_eq!(carried.get(&at), truth("flow").get(&at), "{function}");
            }
        }
    }
}

#[test]
fn carried_records_stay_estimates_and_no_gate_judges_them() {
    let scratch = Scratch::new();
    let (own, carried) = (scratch.path("own"), scratch.path("carried"));
    succeed(&format!("analyze flow -p flow.preagg -o {own}"));
    let summary = succeed(&format!(
        "analyze flow -p flow.preagg --recorded-on flow -o {carried}"
    ));

    let again = json(&format!("stats flow -p {carried}/branch_records.parquet"));
    let gate = run(&format!("diff {own} {carried} --fail-above instructions=1"));

    assert_mentions(
        &summary.out,
        &["another build", "100.0% matches", "0.0% is lost"],
    );
    assert_eq!(again["profile"]["estimated"], true);
    assert_eq!(gate.status, Some(1));
    assert_mentions(&gate.err, &["carried over from another build"]);
}

#[test]
fn another_program_or_architecture_is_refused_with_the_share() {
    refused(
        "stats throws -p flow.fdata --recorded-on flow",
        &["flow: only", "% of its profile matches", "--force"],
    );
    refused(
        "stats flow -p flow-arm64.fdata --recorded-on flow-arm64",
        &["aarch64", "x86_64", "0.0%"],
    );
}

#[test]
fn a_profile_that_does_not_fit_suggests_the_flag() {
    refused("stats throws -p flow.preagg", &["--recorded-on"]);
}

#[test]
fn each_named_function_has_a_key_of_its_own() {
    let tables = Tables::of("flow", &["flow.preagg"]);
    let rows = tables.rows("functions").iter();
    let keys: Vec<&str> = rows.filter_map(|row| row["key"].as_str()).collect();

    assert_eq!(BTreeSet::from_iter(&keys).len(), keys.len());
    for key in [
        "main",
        "helper (flow.c)",
        "helper (other.c)",
        "mostly_fine.cold",
    ] {
        assert!(keys.contains(&key), "{key}: {keys:?}");
    }
}
