//! A plugin that lists the hot jumps that cross or end on a 32-byte boundary.
//!
//! Intel's Skylake family keeps those out of its micro-op cache.
//!
//! ```sh
//! cargo run --example split_jumps -- analyze ./app -p app.fdata
//! ```

use std::cmp::Reverse;
use std::process::ExitCode;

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

fn main() -> ExitCode {
    Dynoscope::new().plugin(plugin).main()
}

fn plugin(engine: &mut Engine) {
    engine
        .add_systems(Stage::Analyze, mark_split_jumps)
        .add_table::<SplitJump>(write_split_jumps);
}

fn mark_split_jumps(
    instructions: Query<(Entity, &Instruction, &Executions)>,
    mut commands: Commands,
) {
    for (entity, instruction, executions) in &instructions {
        let is_jump = !matches!(
            instruction.flow(),
            Flow::Next | Flow::Trap | Flow::SystemCall
        );
        let has_run = executions.get() > Some(0);
        let is_split = instruction.address().0 / BOUNDARY != instruction.end().0 / BOUNDARY;
        if is_jump && has_run && is_split {
            commands.entity(entity).insert(IsSplit);
        }
    }
}

fn write_split_jumps(
    binary: Res<Binary>,
    jumps: Query<(&Instruction, &Executions), With<IsSplit>>,
    tables: Res<Tables>,
) {
    let mut rows = Vec::new();
    for (jump, executions) in &jumps {
        let function = binary.function_at(jump.address());
        rows.push(SplitJump {
            address: jump.address(),
            function: function.map(|function| binary.demangled(function.id).into_owned()),
            text: binary.disassemble(jump),
            executions: executions.get().unwrap_or(0),
        });
    }
    rows.sort_by_key(|row| (Reverse(row.executions), row.address));
    tables.write(rows);
}
