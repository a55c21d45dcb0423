//! Rust plugins, and programs that fail as plugins.
//!
//! `tests/peers` runs the examples and builds a plugin crate.

use dynoscope::call_paths::{CallTree, Gathered, LineCosts};
use dynoscope::prelude::{
    Address, Analysis, Binary, Block, BranchRecord, Commands, Component, Counter, Dynoscope,
    Engine, Entity, Executions, Flow, Function, Instruction, IntoScheduleConfigs, Operand,
    ProfileFormat, Query, Recording, Res, Resource, Stage, Tables as ExportedTables, Totals, With,
    table,
};

use crate::support::{ROUNDS, Scratch, Tables, assert_mentions, bytes, fixture, run, truth};

fn flow_analysis() -> Analysis {
    Analysis::new()
        .binary(fixture("flow"))
        .profile(fixture("flow.fdata"))
}

#[derive(Component)]
struct Marked;

/// Disturbs the order in which the ECS stores entities. Inserting a component moves an entity to
/// another ECS table, and a despawn leaves a hole for the next batch.
fn disturb<C: Component>(mut commands: Commands, entities: Query<Entity, With<C>>) {
    for entity in entities.iter().step_by(3) {
        commands.entity(entity).insert(Marked);
    }

    let mut spares = Vec::new();
    for _ in 0..300 {
        spares.push(commands.spawn(Marked).id());
    }
    for spare in spares.into_iter().step_by(2) {
        commands.entity(spare).despawn();
    }
}

#[test]
fn a_plugins_changes_to_the_world_corrupt_nothing() {
    fn plugin(engine: &mut Engine) {
        let after_load = (disturb::<Function>, disturb::<BranchRecord>).chain();
        engine.add_systems(Stage::Load, after_load);
        engine.add_systems(Stage::Decode, disturb::<Block>);
        engine.add_systems(Stage::Infer, disturb::<Instruction>);
    }

    let plain = Dynoscope::new().analyze(flow_analysis());
    let disturbed = Dynoscope::new().plugin(plugin).analyze(flow_analysis());

    assert!(disturbed.unwrap() == plain.unwrap(), "the tables differ");
}

table! {
    /// An indirect call through a register.
    struct RegisterCall as "indirect_operands" {
        /// The register that holds the target.
        register: String,
        /// How often the call ran.
        executions: Option<i64>,
    }
}

fn export_register_calls(
    binary: Res<Binary>,
    instructions: Query<(&Instruction, &Executions)>,
    totals: Res<Totals>,
    tables: Res<ExportedTables>,
) {
    let traced_total: i64 = truth("flow").values().sum();
    assert_eq!(totals[Counter::Instructions], traced_total);

    let mut rows = Vec::new();
    for (instruction, executions) in &instructions {
        let executions = executions.get();
        if instruction.flow() == Flow::IndirectCall
            && executions > Some(0)
            && let Operand::Register(register) = binary.operands(instruction).remove(0)
        {
            rows.push(RegisterCall {
                register,
                executions,
            });
        }
    }
    tables.write(rows);
}

#[test]
fn a_plugin_reads_operands_and_counts_and_exports_a_table() {
    fn plugin(engine: &mut Engine) {
        engine.add_systems(Stage::Export, export_register_calls);
    }

    let tables = Tables::with(&Dynoscope::new().plugin(plugin), flow_analysis());

    let [row] = tables.rows("indirect_operands") else {
        panic!("only `apply` calls through a register");
    };
    assert_eq!(row["register"], "rax");
    assert_eq!(row["executions"], ROUNDS);
    assert_eq!(row["run_id"], tables.rows("functions")[0]["run_id"]);
}

#[test]
fn a_plugin_joins_the_whole_run() {
    #[derive(Resource)]
    struct FunctionCount(usize);

    table! {
        /// Facts of the whole run.
        struct Overview as "overview" {
            /// In all binaries.
            functions: i64,
            /// The sum of the call tree.
            total_cost: i64,
            /// Of the costliest own line.
            file: String,
        }
    }

    fn count(functions: Query<&Function>, mut commands: Commands) {
        commands.insert_resource(FunctionCount(functions.count()));
    }

    fn write(
        counts: Res<Gathered<FunctionCount>>,
        tree: Res<CallTree>,
        costs: Res<LineCosts>,
        tables: Res<ExportedTables>,
    ) {
        tables.write([Overview {
            functions: counts.iter().map(|count| count.0 as i64).sum(),
            total_cost: tree.total_cost(),
            file: costs.lines[0].file.to_string(),
        }]);
    }

    fn plugin(engine: &mut Engine) {
        engine
            .add_systems(Stage::Analyze, count)
            .gather::<FunctionCount>()
            .add_run_table::<Overview>(write);
    }

    let tables = Tables::with(
        &Dynoscope::new().plugin(plugin),
        flow_analysis().tables(["overview"]),
    );

    let overview = &tables.rows("overview")[0];
    assert_eq!(
        overview["functions"],
        Tables::of("flow", &[]).rows("functions").len()
    );
    assert_eq!(overview["total_cost"], truth("flow").values().sum::<i64>());
    assert_mentions(&overview["file"].to_string(), &["flow.c"]);
}

#[test]
fn a_plugin_cannot_take_a_built_in_name() {
    table! {
        /// A table with the name of a built-in one.
        struct Impostor as "functions" {
            /// Any number.
            value: i64,
        }
    }

    fn export(tables: Res<ExportedTables>) {
        tables.write([Impostor { value: 1 }]);
    }

    fn plugin(engine: &mut Engine) {
        engine.add_systems(Stage::Export, export);
    }

    let result = Dynoscope::new().plugin(plugin).analyze(flow_analysis());

    assert_mentions(&result.unwrap_err().to_string(), &["`functions` is taken"]);
}

/// A profile format made of a magic number, and then one little-endian address for each sample.
struct AddressList;

impl AddressList {
    const MAGIC: &[u8] = b"ADDR";
}

impl ProfileFormat for AddressList {
    fn name(&self) -> &str {
        "addresses"
    }

    fn recognizes(&self, bytes: &[u8]) -> bool {
        bytes.starts_with(Self::MAGIC)
    }

    fn read(&self, bytes: &[u8], recording: &mut Recording) -> Result<(), String> {
        let (words, _remainder) = bytes[Self::MAGIC.len()..].as_chunks();
        for word in words {
            recording.sample(Address(u64::from_le_bytes(*word)), 1);
        }
        Ok(())
    }
}

#[test]
fn a_plugin_can_add_a_format() {
    let scratch = Scratch::new();
    let leaf = Tables::of("flow", &[]).address("leaf").to_le_bytes();
    let profile = scratch.write("profile", [AddressList::MAGIC, &leaf, &leaf].concat());
    let analysis = Analysis::new().binary(fixture("flow")).profile(profile);

    let tables = Tables::with(&Dynoscope::new().profile_format(AddressList), analysis);

    assert_eq!(tables.function("leaf")["samples"], 2);
    assert_eq!(tables.rows("profiles")[0]["format"], "addresses");
}

/// A shell command that writes the first line of the plugin protocol.
const GREET: &str = r#"echo '{"protocol": 1, "tables": ["functions"]}'"#;

/// Asserts that a shell script fails as a plugin with `cause`, and that the built-in tables are
/// written all the same.
#[track_caller]
fn assert_plugin_fails(script: &str, cause: &str) {
    let scratch = Scratch::new();
    let out = scratch.path("out");
    let plugin = scratch.write("plugin", script);

    let finished = run(&format!(
        "analyze flow -p flow.fdata -o {out} --plugin-timeout 2 --plugin 'sh {plugin}'"
    ));

    assert_eq!(finished.status, Some(1));
    assert_mentions(&finished.err, &["plugin `sh", cause]);
    assert!(bytes(&format!("{out}/functions.parquet")).starts_with(b"PAR1"));
}

#[test]
fn a_program_that_dies_is_reported() {
    assert_plugin_fails("exit 7", "exit status: 7");
    assert_plugin_fails(&format!("{GREET}; kill -KILL $$"), "SIGKILL");
}

#[test]
fn a_program_that_hangs_is_stopped() {
    assert_plugin_fails("sleep 30", "did not name its tables");
    assert_plugin_fails(&format!("{GREET}; sleep 30"), "did not finish");
}

#[test]
fn a_program_with_a_wrong_first_line_is_reported() {
    assert_plugin_fails("echo hello", "its first line is `hello`");
    assert_plugin_fails(&GREET.replace('1', "2"), "protocol 2");
    assert_plugin_fails(&GREET.replace("functions", "nothing"), "table `nothing`");
}

#[test]
fn a_program_with_wrong_output_is_reported() {
    let write_text = format!("{GREET}; echo rubbish, and more of it");
    // `cat` sends back the table that it was given, under the same name.
    let echo_table = format!("{GREET}; cat");
    let name_table_as_path = format!("{GREET}; LC_ALL=C sed 's|functions|../../etc|'");

    assert_plugin_fails(&write_text, "no Arrow IPC stream");
    assert_plugin_fails(&echo_table, "`functions` is taken");
    assert_plugin_fails(&name_table_as_path, "no table name");
}
