//! The layout tables, on both architectures. `tests/peers` has linkers and llvm-bolt apply them.

use std::collections::BTreeMap;

use dynoscope::prelude::{Analysis, Dynoscope};
use serde_json::Value;

use crate::support::*;

fn every_table(binary: &str) -> Tables {
    let analysis = Analysis::new()
        .binary(fixture(binary))
        .profile(fixture(&format!("{binary}.preagg")))
        .tables(["all"]);
    Tables::with(&Dynoscope::new(), analysis)
}

fn by_column<'a>(tables: &'a Tables, table: &str, column: &str) -> BTreeMap<u64, &'a Value> {
    let rows = tables.rows(table).iter();
    rows.map(|row| (address(&row[column]), row)).collect()
}

#[test]
fn each_block_has_one_place_and_those_that_ran_come_first() {
    for binary in TRACED_BINARIES {
        let tables = every_table(binary);
        let executed = truth(binary);
        let functions = by_column(&tables, "block_layout", "function_address");
        assert!(functions.contains_key(&tables.address("main")));

        for function in functions.into_keys() {
            let placed = tables.rows_where("block_layout", "function_address", function);
            let blocks = tables.rows_where("blocks", "function_address", function);
            let mut addresses: Vec<u64> =
                placed.iter().map(|row| address(&row["address"])).collect();
            assert_eq!(addresses[0], function);
            assert!(placed.is_sorted_by_key(|row| row["cold"] == true));
            for (position, row) in placed.iter().enumerate() {
                assert_eq!(row["position"], position);
                assert_eq!(
                    row["cold"],
                    !executed.contains_key(&address(&row["address"]))
                );
            }
            addresses.sort_unstable();
            addresses.dedup();
            assert_eq!(addresses.len(), blocks.len());
        }
    }
}

/// Whichever way a branch is written, a direct edge costs one taken branch unless its target is
/// next. A conditional tail call is taken as often as before.
#[test]
fn taken_branches_after_layout_are_the_edges_that_do_not_fall_through() {
    for binary in TRACED_BINARIES {
        let tables = every_table(binary);
        let placed = by_column(&tables, "block_layout", "address");
        let ending_at = by_column(&tables, "blocks", "last_address");

        let mut change = 0;
        for edge in tables.rows("edges") {
            let source = address(&ending_at[&address(&edge["from_address"])]["address"]);
            let kind = text(&edge["kind"]);
            if let Some(source) = placed.get(&source)
                && ["taken", "jump", "fall_through"].contains(&kind)
            {
                let target = placed[&address(&edge["to_address"])];
                let is_taken = int(&target["position"]) != int(&source["position"]) + 1;
                let was_taken = kind != "fall_through";
                change += int(&edge["executions"]) * (i64::from(is_taken) - i64::from(was_taken));
            }
        }

        let counter = |name| tables.rows_where("layout_dyno_stats", "counter", name)[0];
        assert!(change < 0, "{binary}");
        assert_eq!(counter("branches_taken")["change"], change, "{binary}");
        assert_eq!(
            counter("instructions")["change"],
            counter("unconditional_branches")["change"]
        );
        assert_eq!(counter("conditional_branches")["change"], 0);
    }
}

#[test]
fn the_tables_are_written_only_on_request() {
    let is_layout = |name: &&str| name.contains("layout");
    let default = Tables::of("flow", &["flow.preagg"]);
    assert_eq!(default.names().into_iter().filter(is_layout).count(), 0);
    assert_eq!(
        every_table("flow")
            .names()
            .into_iter()
            .filter(is_layout)
            .count(),
        5
    );
}

#[test]
fn a_stripped_binary_gives_no_order_file() {
    let scratch = Scratch::new();
    let order = scratch.path("order");
    refused(
        &format!("layout flow-stripped -p flow.preagg --order-file {order}"),
        &["flow-stripped", "no symbols", "--debug-file"],
    );
}

#[test]
fn plain_samples_give_no_count_of_branches() {
    let scratch = Scratch::new();
    let samples = truth("flow").into_keys().map(|at| format!("S {at:x} 3\n"));
    let profile = scratch.write("samples.preagg", samples.collect::<String>());

    let printed = succeed(&format!("layout flow -p {profile}")).out;

    assert_mentions(&printed, &["hot pages", "record --exact"]);
    assert!(!printed.contains("taken branches"), "{printed}");
}
