//! A plugin that lists the calls made inside loops, each with its source line.
//!
//! A call that runs on most turns of a hot loop is a candidate to inline, or to hoist out of it.
//!
//! ```sh
//! cargo run --example calls_in_loops -- analyze ./app -p app.fdata --tables calls_in_loops
//! ```

use std::cmp::Reverse;
use std::process::ExitCode;

use dynoscope::calls::{Call, Calls};
use dynoscope::loops::{Loop, Loops};
use dynoscope::prelude::*;
use dynoscope::source::SourceLines;

table! {
    /// A call site inside a loop, with one of the targets that it went to.
    struct CallInLoop as "calls_in_loops" {
        /// The call instruction.
        address: Address,
        /// The calling function, demangled.
        caller: String,
        /// The called function, demangled; null outside the binary.
        callee: Option<String>,
        /// The call's source file.
        file: Option<String>,
        /// The line in it.
        line: Option<i64>,
        /// The header of the innermost loop around the call.
        loop_address: Address,
        /// How often that loop turned.
        loop_iterations: Option<i64>,
        /// How often the site went to this target.
        executions: i64,
    }
}

fn main() -> ExitCode {
    Dynoscope::new().plugin(plugin).main()
}

/// The engine sees that the system reads calls, loops and lines, and schedules those analyses.
fn plugin(engine: &mut Engine) {
    engine.add_table::<CallInLoop>(write_calls_in_loops);
}

fn write_calls_in_loops(
    binary: Res<Binary>,
    functions: Query<(&Function, &Calls, &Loops, Option<&SourceLines>)>,
    tables: Res<Tables>,
) {
    let mut rows = Vec::new();
    for (function, calls, loops, lines) in &functions {
        for call in calls.iter() {
            if let Some(innermost) = loops.around(call.block as usize)
                && call.executions > 0
            {
                rows.push(row(&binary, function, call, innermost, lines));
            }
        }
    }
    rows.sort_by_key(|row| (Reverse(row.executions), row.address));
    tables.write(rows);
}

fn row(
    binary: &Binary,
    caller: &Function,
    call: &Call,
    innermost: &Loop,
    lines: Option<&SourceLines>,
) -> CallInLoop {
    let callee = match call.callee {
        Endpoint::Here(address) => binary.function_at(address),
        _ => None,
    };
    let frame = lines.and_then(|lines| lines.site(call.address));
    CallInLoop {
        address: call.address,
        caller: binary.demangled(caller.id).into_owned(),
        callee: callee.map(|function| binary.demangled(function.id).into_owned()),
        file: frame.map(|frame| frame.file().to_owned()),
        line: frame.and_then(|frame| frame.line()).map(i64::from),
        loop_address: innermost.address,
        loop_iterations: innermost.iterations,
        executions: call.executions,
    }
}
