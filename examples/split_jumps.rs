//! A plugin that lists the hot jumps that cross or end on a 32-byte boundary.
//!
//! Intel's Skylake family keeps those out of its micro-op cache.
//!
//! ```sh
//! cargo run --example split_jumps -- analyze ./app -p app.fdata
//! ```

use dynoscope::prelude::*;

const BOUNDARY: u64 = 32;

table! {
    /// A jump, call or return that ran, and that crosses or ends on a 32-byte boundary.
    struct SplitJump as "split_jumps" {
        /// Its first byte.
        address: Address,
        /// Its function, demangled.
        function: Option<String>,
        /// The instruction.
        text: String,
        /// How often it ran.
        executions: i64,
    }
}

#[derive(Component)]
struct IsSplit;

fn mark(mut commands: Commands, instructions: Query<(Entity, &Instruction, &Executions)>) {
    for (entity, instruction, executions) in &instructions {
        let is_jump = !matches!(
            instruction.flow(),
            Flow::Next | Flow::Trap | Flow::SystemCall
        );
        if is_jump
            && executions.get() > Some(0)
            && instruction.address().0 / BOUNDARY != instruction.end().0 / BOUNDARY
        {
            commands.entity(entity).insert(IsSplit);
        }
    }
}

fn export(
    binary: Res<Binary>,
    jumps: Query<(&Instruction, &Executions), With<IsSplit>>,
    tables: Res<Tables>,
) {
    let row = |(jump, executions): (&Instruction, &Executions)| SplitJump {
        address: jump.address(),
        function: binary
            .function_at(jump.address())
            .map(|function| binary.demangled(function.id).into_owned()),
        text: binary.disassemble(jump),
        executions: executions.get().unwrap_or(0),
    };
    let mut rows: Vec<SplitJump> = jumps.iter().map(row).collect();
    rows.sort_by_key(|row| (-row.executions, row.address));
    tables.write(rows);
}

fn plugin(engine: &mut Engine) {
    engine
        .add_systems(Stage::Analyze, mark)
        .add_systems(Stage::Export, export);
}

fn main() -> std::process::ExitCode {
    Dynoscope::new().plugin(plugin).main()
}
