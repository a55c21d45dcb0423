//! Every way of dividing a run's cost adds up to the same total.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::Index;
use serde_json::Value;

use crate::properties::{assert_tree_adds_up, config};
use crate::support::*;

proptest! {
    #![proptest_config(config(6))]

    #[test]
    fn any_two_sampled_runs_reconcile(
        old in vec((any::<Index>(), 1..5000_i64), 1..40),
        new in vec((any::<Index>(), 1..5000_i64), 1..40),
    ) {
        check_pair([sampled_run(&old), sampled_run(&new)]);
    }

    #[test]
    fn any_two_exact_runs_reconcile(old in 1..50_i64, new in 1..50_i64) {
        check_pair([repeated_run(old), repeated_run(new)]);
    }
}

struct Generated {
    profile: String,
    total: i64,
}

/// Samples at instructions that qemu saw run.
fn sampled_run(samples: &[(Index, i64)]) -> Generated {
    let addresses: Vec<u64> = truth("flow").into_keys().collect();
    let mut profile = "E cycles\n".to_owned();
    for (place, count) in samples {
        profile += &format!("S {:x} {count}\n", place.get(&addresses));
    }
    let total = samples.iter().map(|(_, count)| count).sum();
    Generated { profile, total }
}

fn repeated_run(times: i64) -> Generated {
    Generated {
        profile: read("flow.preagg").repeat(times as usize),
        total: times * truth("flow").values().sum::<i64>(),
    }
}

fn check_pair(runs: [Generated; 2]) {
    let scratches = [Scratch::new(), Scratch::new()];
    let [old, new] = [0, 1].map(|side| check_run(&scratches[side], &runs[side]));

    let diff = json(&format!("diff {old} {new} --top 0 --sort-by self_cost"));

    let change = runs[1].total - runs[0].total;
    assert_eq!(diff["costs"]["self_cost"]["change"], change);
    let listed = ["functions", "added", "gone"].map(|list| items(&diff[list]));
    assert_eq!(sum_of("change", listed.into_iter().flatten()), change);
}

/// Returns the run's output folder.
fn check_run(scratch: &Scratch, run: &Generated) -> String {
    let profile = scratch.write("profile", &run.profile);
    let tables = Tables::of("flow", &[&profile]);
    for table in ["binaries", "functions", "blocks"] {
        assert_eq!(
            sum_of("self_cost", tables.rows(table)),
            run.total,
            "{table}"
        );
    }
    assert_tree_adds_up(&tables, run.total);

    let (folder, pprof) = (scratch.path("out"), scratch.path("profile.pb.gz"));
    succeed(&format!("analyze flow -p {profile} -o {folder}"));
    let lines = json(&format!("lines {folder} --top 0"));
    let under_no_line = sum_of(
        "self_cost",
        tables.rows_where("stacks", "own_file", Value::Null),
    );
    assert_eq!(
        sum_of("own_cost", items(&lines["lines"])) + under_no_line,
        run.total
    );

    succeed(&format!("convert flow -p {folder} --to pprof -o {pprof}"));
    assert_eq!(pprof_total(&pprof), run.total);
    folder
}
