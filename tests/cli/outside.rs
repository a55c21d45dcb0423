//! A built-in analysis needs nothing that a user's plugin cannot have.

use dynoscope::{Analysis, Dynoscope};

use crate::support::*;

#[path = "../../systems/src/analysis/opcodes/mod.rs"]
#[expect(unused_imports, reason = "the crate uses more of it than this test")]
mod opcodes;

#[test]
fn a_built_in_analysis_compiles_and_runs_as_a_plugin() {
    let analysis = Analysis::new()
        .binary(fixture("flow"))
        .profile(fixture("flow.preagg"))
        .tables(["opcodes"]);
    let built_in = Tables::with(&Dynoscope::new(), analysis.clone());

    let with_copy = Tables::with(&Dynoscope::new().plugin(opcodes::plugin), analysis);

    // The copy adds its rows to the same table.
    let rows = built_in.rows("opcodes");
    assert!(rows.len() > 10);
    assert_eq!(with_copy.rows("opcodes"), [rows, rows].concat());
}
