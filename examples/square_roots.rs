//! A plugin that adds a kind of finding: square roots in a hot loop.
//!
//! ```sh
//! cargo run --example square_roots -- advise ./app -p app.fdata
//! ```

use dynoscope::advice::{Adviser, Finding, Suspect};
use dynoscope::prelude::*;

/// A square root takes about as long as this many instructions.
const TIME_OF_ROOT: f64 = 15.0;

fn find_square_roots(functions: Query<&Instructions, With<Suspect>>, adviser: Adviser) {
    functions.par_iter().for_each(|instructions| {
        for step in adviser.steps(instructions) {
            let is_root = adviser
                .binary()
                .mnemonic(&step.instruction)
                .contains("sqrt");
            if is_root
                && step.in_loop.is_some()
                && let Some(count) = step.executions
            {
                let roots = adviser.many(Some(count), "square roots");
                let finding = Finding::new("square_root_in_loop", step.address(), count)
                    .hidden_time(count as f64 * TIME_OF_ROOT)
                    .detail(format!("The loop takes {roots}."))
                    .remedy("If they are only compared, compare the squares.");
                adviser.add(finding);
            }
        }
    });
}

fn plugin(engine: &mut Engine) {
    engine.add_advice(find_square_roots);
}

fn main() -> std::process::ExitCode {
    Dynoscope::new().plugin(plugin).main()
}
