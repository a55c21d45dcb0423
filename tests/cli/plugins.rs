//! Rust plugins, and programs that fail as plugins. `tests/peers` runs the examples and a crate of its own.

use dynoscope::prelude::*;

use crate::support::{self, Scratch, assert_mentions, bytes, fixture, int, run, truth};

fn analysis() -> Analysis {
    Analysis::new()
        .binary(fixture("flow"))
        .profile(fixture("flow.fdata"))
}

#[derive(Component)]
struct Marked;

table! {
    /// A test's table.
    struct Call as "indirect_operands" {
        /// The register.
        register: String,
        /// How often.
        executions: Option<i64>,
    }
}

/// Inserting a component moves entities between tables, and a despawn leaves a hole for the next batch.
#[test]
fn a_plugins_changes_to_the_world_corrupt_nothing() {
    fn mark<C: Component>(mut commands: Commands, entities: Query<Entity, With<C>>) {
        entities
            .iter()
            .step_by(3)
            .for_each(|entity| _ = commands.entity(entity).insert(Marked));
        let spares: Vec<Entity> = (0..300).map(|_| commands.spawn(Marked).id()).collect();
        spares
            .into_iter()
            .step_by(2)
            .for_each(|spare| commands.entity(spare).despawn());
    }
    let plugin = |engine: &mut Engine| {
        engine.add_systems(
            Stage::Load,
            (mark::<Function>, mark::<BranchRecord>).chain(),
        );
        engine
            .add_systems(Stage::Decode, mark::<Block>)
            .add_systems(Stage::Infer, mark::<Instruction>);
    };
    let with_plugin = Dynoscope::new().plugin(plugin).analyze(analysis()).unwrap();
    assert!(with_plugin == Dynoscope::new().analyze(analysis()).unwrap());
}

#[test]
fn a_plugin_reads_operands_and_counts_and_exports_a_table() {
    fn export(
        binary: Res<Binary>,
        instructions: Query<(&Instruction, &Executions)>,
        totals: Res<Totals>,
        tables: Res<Tables>,
    ) {
        assert_eq!(
            totals[Counter::Instructions],
            truth("flow").values().sum::<i64>()
        );
        let calls = instructions
            .iter()
            .filter(|(it, count)| it.flow() == Flow::IndirectCall && count.get() > Some(0));
        tables.write(
            calls.filter_map(|(call, count)| match binary.operands(call).remove(0) {
                Operand::Register(register) => Some(Call {
                    register,
                    executions: count.get(),
                }),
                _ => None,
            }),
        );
    }
    let dynoscope = Dynoscope::new()
        .plugin(|engine: &mut Engine| _ = engine.add_systems(Stage::Export, export));
    let tables = support::Tables::with(&dynoscope, analysis());
    let [row] = tables.rows("indirect_operands") else {
        panic!("only `apply` calls through a register")
    };
    assert!(
        row["register"] == "rax"
            && int(&row["executions"]) == 40
            && row["run_id"] == tables.rows("functions")[0]["run_id"]
    );
}

#[test]
fn a_plugin_cannot_take_a_built_in_name() {
    table! {
        /// A test's table.
        struct Impostor as "functions" {
            /// Anything.
            value: i64,
        }
    }
    let plugin = |engine: &mut Engine| {
        _ = engine.add_systems(Stage::Export, |tables: Res<Tables>| {
            tables.write([Impostor { value: 1 }])
        })
    };
    assert_mentions(
        &Dynoscope::new()
            .plugin(plugin)
            .analyze(analysis())
            .unwrap_err()
            .to_string(),
        &["`functions` is taken"],
    );
}

#[test]
fn a_failing_program_gets_an_error_and_the_built_in_tables_are_written() {
    const GREET: &str = r#"echo '{"protocol": 1, "tables": ["functions"]}'"#;
    let cases = [
        ("exit 7".to_owned(), "exit status: 7"),
        ("sleep 30".to_owned(), "did not name its tables"),
        ("echo hello".to_owned(), "its first line is `hello`"),
        (GREET.replace('1', "2"), "protocol 2"),
        (GREET.replace("functions", "nothing"), "table `nothing`"),
        (format!("{GREET}; kill -KILL $$"), "SIGKILL"),
        (format!("{GREET}; sleep 30"), "did not finish"),
        (
            format!("{GREET}; echo rubbish, and more of it"),
            "no Arrow IPC stream",
        ),
        // It echoes the table that it got, name and all.
        (format!("{GREET}; cat"), "`functions` is taken"),
        (
            format!("{GREET}; LC_ALL=C sed 's|functions|../../etc|'"),
            "no table name",
        ),
    ];
    for (script, cause) in cases {
        let scratch = Scratch::new();
        let ran = run(&format!(
            "analyze flow -p flow.fdata -o {} --plugin-timeout 2 --plugin 'sh {}'",
            scratch.path("out"),
            scratch.write("plugin", script)
        ));
        assert_mentions(&ran.err, &["plugin `sh", cause]);
        assert!(
            ran.status == Some(1)
                && bytes(&scratch.path("out/functions.parquet")).starts_with(b"PAR1")
        );
    }
}
