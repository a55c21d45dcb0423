//! `--tables`: which tables are written, which analyses run, and what a folder then lacks.

use std::fs;

use dynoscope::bevy_ecs::world::World;
use dynoscope::prelude::{
    Analysis, Commands, Dynoscope, Engine, Instruction, Query, Res, Stage, table,
};
use serde_json::json;

use crate::support::*;

fn flow_analysis() -> Analysis {
    Analysis::new()
        .binary(fixture("flow"))
        .profile(fixture("flow.preagg"))
}

/// Writes the tables that `selection` names into a new folder, and returns its path.
fn folder_with(scratch: &Scratch, selection: &str) -> String {
    let out = scratch.path("out");
    succeed(&format!(
        "analyze flow -p flow.preagg -o {out} --tables '{selection}'"
    ));
    out
}

#[test]
fn each_table_alone_has_the_rows_that_it_has_among_all() {
    let all = Tables::with(&Dynoscope::new(), flow_analysis());

    for name in all.names() {
        let few = Tables::with(&Dynoscope::new(), flow_analysis().tables([name]));

        let mut expected = vec!["binaries", "diagnostics", "profiles", "runs", name];
        expected.sort_unstable();
        expected.dedup();
        assert_eq!(few.names(), expected);
        for name in expected {
            assert_eq!(few.rows(name), all.rows(name), "{name}");
        }
    }
}

#[test]
fn a_list_may_be_typed_loosely() {
    let scratch = Scratch::new();
    let out = scratch.path("out");

    let summary = json(&format!(
        "analyze flow -p flow.preagg -o {out} --tables 'loops, calls,'"
    ));

    let written = json!([
        "binaries",
        "calls",
        "diagnostics",
        "loops",
        "profiles",
        "runs"
    ]);
    assert_eq!(summary["tables"], written);
}

#[test]
fn an_unknown_name_lists_the_known_ones() {
    let out = Scratch::new().path("out");
    refused(
        &format!("analyze flow -p flow.preagg -o {out} --tables function"),
        &["no table `function`", "functions, blocks", "`all`"],
    );
}

#[test]
fn views_are_written_only_for_the_tables_at_hand() {
    let scratch = Scratch::new();
    let out = folder_with(&scratch, "functions");

    let views = read(&format!("{out}/views.sql"));

    assert_mentions(&views, &["hot_functions"]);
    assert!(!views.contains("loops"), "{views}");
}

#[test]
fn tables_of_an_earlier_run_do_not_stay_behind() {
    let scratch = Scratch::new();
    folder_with(&scratch, "all");

    let out = folder_with(&scratch, "functions");

    assert!(!fs::exists(format!("{out}/blocks.parquet")).unwrap());
}

#[test]
fn a_command_names_the_table_that_a_folder_lacks() {
    let scratch = Scratch::new();
    let out = folder_with(&scratch, "functions");

    refused(
        &format!("report {out}"),
        &["this output folder has no `", "--tables all"],
    );
    refused(
        &format!("diff {out} {out}"),
        &["`dyno_stats`", "--tables all"],
    );
    refused(
        &format!("stats flow -p {out}"),
        &["`branch_records`", "--tables all"],
    );
}

table! {
    /// What the world held.
    struct Census as "census" {
        /// How many instruction entities there were.
        instructions: i64,
    }
}

table! {
    /// Its system asks for instruction entities.
    struct Asking as "asking" {
        /// It has no rows.
        unused: i64,
    }
}

/// Counts instruction entities behind the scheduler's back, which would otherwise see the need.
fn write_census(mut commands: Commands, tables: Res<dynoscope::Tables>) {
    let tables = tables.clone();
    commands.queue(move |world: &mut World| {
        let instructions = world.query::<&Instruction>().iter(world).count() as i64;
        tables.write([Census { instructions }]);
    });
}

#[test]
fn only_the_analyses_that_the_tables_need_are_run() {
    fn plugin(engine: &mut Engine) {
        engine
            .add_table::<Census>(write_census)
            .add_table::<Asking>(|_: Query<&Instruction>| {});
    }
    let dynoscope = Dynoscope::new().plugin(plugin);
    let census_beside = |table| {
        let tables = ["census", "instructions", table];
        Tables::with(&dynoscope, flow_analysis().tables(tables))
    };

    let with_built_in = census_beside("calls");
    let with_query = census_beside("asking");

    assert_eq!(with_built_in.rows("census")[0]["instructions"], 0);
    assert_eq!(
        with_query.rows("census")[0]["instructions"],
        with_query.rows("instructions").len()
    );
}

#[test]
fn a_plugin_whose_table_is_not_wanted_does_not_run() {
    fn plugin(engine: &mut Engine) {
        let fail = |diagnostics: Res<dynoscope::Diagnostics>| {
            diagnostics.fail(dynoscope::Error::new("it ran"));
        };
        engine
            .add_systems(Stage::Analyze, fail)
            .add_table::<Census>(write_census);
    }
    let dynoscope = Dynoscope::new().plugin(plugin);

    assert!(
        dynoscope
            .analyze(flow_analysis().tables(["blocks"]))
            .is_ok()
    );
    assert!(dynoscope.analyze(flow_analysis()).is_err());
}
