//! `dynoscope show`: one function as annotated code, as a graph for Graphviz, or as JSON.

mod annotation;
mod dot;
mod function;
mod json;
mod source_text;
mod text;

use anyhow::{Result, bail};
use dynoscope_schemas::{FunctionId, Instructions};
use dynoscope_systems::analysis::call_graph::InclusiveCosts;
use dynoscope_systems::analysis::calls::Calls;
use dynoscope_systems::analysis::dyno::Totals;
use dynoscope_systems::analysis::functions;
use dynoscope_systems::analysis::loops::Loops;
use dynoscope_systems::binary::Binary;
use dynoscope_systems::cfg::DecodeOptions;

use self::function::ShownFunction;
use super::invocation::Invocation;
use crate::args::ShowArgs;
use crate::render::clean;

/// How many functions are offered when a name fits several.
const LISTED_MATCHES: usize = 20;

pub fn run(args: &ShowArgs, invocation: &Invocation) -> Result<()> {
    let mut chosen = None;
    let worlds = invocation.analyze_together(args.inputs.request(), |engine, binary| {
        engine.needs::<InclusiveCosts>();
        let Some(binary) = binary else {
            return Ok(());
        };
        let function = choose_function(binary, &args.function)?;
        chosen = Some(function);
        engine
            .insert_resource(DecodeOptions::Also(function))
            .needs::<Instructions>()
            .needs::<Calls>()
            .needs::<Loops>()
            .needs::<Totals>();
        Ok(())
    })?;
    let chosen = chosen.expect("the engine runs only after a function is chosen");
    let function = ShownFunction::gather(&mut worlds.binaries[0], chosen)?;

    let console = invocation.console;
    if args.dot {
        console.print(&dot::graph(&function))
    } else if console.json {
        console.print_json(&json::function(&function))
    } else {
        console.print(&text::listing(&function))
    }
}

fn choose_function(binary: &Binary, wanted: &str) -> Result<FunctionId> {
    let found = functions::find(binary, wanted);
    match found[..] {
        [only] => Ok(only),
        [] => bail!(
            "{}: no function matches `{wanted}`; `dynoscope functions` lists them",
            binary.path().display()
        ),
        _ => {
            let mut candidates = String::new();
            for id in found.iter().take(LISTED_MATCHES) {
                let address = binary.function(*id).address;
                candidates += &format!("\n{address}  {}", clean(&binary.demangled(*id)));
            }
            bail!(
                "`{wanted}` matches {} functions; give more of the name, or an address:{candidates}",
                found.len()
            )
        }
    }
}
