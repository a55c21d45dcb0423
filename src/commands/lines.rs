//! `dynoscope lines`: the user's own source lines, by what they cost.

use anyhow::Result;
use dynoscope_systems::analysis::call_tree::outline::Outliner;
use dynoscope_systems::analysis::own_lines::LineCosts;
use dynoscope_systems::recall;
use serde_json::{Value, json};

use super::folder;
use super::invocation::{Invocation, WholeRun};
use crate::args::{LinesArgs, Subject};
use crate::render::own_lines::{NO_LINES, OwnLines};
use crate::render::paths::PathCosts;
use crate::render::{ShortNames, TextTable};

pub fn run(args: &LinesArgs, invocation: &Invocation) -> Result<()> {
    let WholeRun { world, quality } = find_line_costs(args, invocation)?;
    let top = if args.top == 0 { usize::MAX } else { args.top };
    let lines = OwnLines::of(world, top);
    let outliner = lines.is_empty().then(|| Outliner::new(world.resource()));
    let mut functions = outliner
        .as_ref()
        .map(Outliner::functions)
        .unwrap_or_default();
    functions.truncate(top);

    if invocation.console.json {
        let functions = functions
            .iter()
            .map(|(name, cost)| json!({"demangled": name, "self_cost": cost}));
        return invocation.console.print_json(&json!({
            "lines": lines.to_json(),
            "functions": functions.collect::<Value>(),
            "paths": lines.paths,
            "profile": quality,
        }));
    }

    let source = quality
        .map(|quality| quality.describe_source())
        .unwrap_or_default();
    let text = if lines.is_empty() {
        format!(
            "{}\n{source}{NO_LINES}",
            functions_table(&functions, &lines.paths)
        )
    } else {
        format!("{}\n{source}{}", lines.table(), lines.caveats())
    };
    invocation.console.print(&text)
}

fn find_line_costs(args: &LinesArgs, invocation: &Invocation) -> Result<WholeRun> {
    match args.inputs.subject()? {
        Subject::Inputs(mut request) => {
            request.sources.folders = args.source.clone();
            let worlds = invocation.analyze_together(*request, |engine, _| {
                engine.needs::<LineCosts>();
                Ok(())
            })?;
            Ok(worlds.into_whole_run())
        }
        Subject::Folder(choice) => {
            choice.refuse(&[("--source", !args.source.is_empty())])?;
            folder::recall_whole_run(&choice, invocation.console, |folder, world| {
                world.insert_resource(recall::line_costs(folder)?);
                Ok(())
            })
        }
    }
}

fn functions_table(functions: &[(&str, i64)], paths: &PathCosts) -> TextTable {
    let names = ShortNames::of(functions.iter().map(|(name, _)| *name));
    let mut table = TextTable::new(&[&paths.heading(), "share", "<function"]);
    for (name, cost) in functions {
        table.row([
            paths.text(*cost),
            paths.share(*cost),
            names.get(name).to_owned(),
        ]);
    }
    table
}
