//! `dynoscope show`: one function as annotated code, as a graph for Graphviz, or as JSON.

mod annotation;
mod dot;
mod function;
mod json;
mod source_text;
mod text;

use anyhow::{Result, bail};
use dynoscope_schemas::FunctionId;
use dynoscope_systems::analysis::call_graph::InclusiveCosts;
use dynoscope_systems::analysis::calls::Calls;
use dynoscope_systems::analysis::dyno::Totals;
use dynoscope_systems::analysis::functions;
use dynoscope_systems::analysis::inputs::folder::OutputFolder;
use dynoscope_systems::analysis::listing::Listing;
use dynoscope_systems::analysis::loops::Loops;
use dynoscope_systems::analysis::own_lines::text::SourceFile;
use dynoscope_systems::binary::Binary;
use dynoscope_systems::cfg::DecodeOptions;
use dynoscope_systems::recall::{self, Recall};
use dynoscope_systems::run::Request;

use self::function::ShownFunction;
use self::source_text::SourceText;
use super::folder;
use super::invocation::Invocation;
use crate::args::{FolderChoice, ShowArgs, Subject};
use crate::console::Console;
use crate::render::clean;

/// How many functions are offered when a name fits several.
const LISTED_MATCHES: usize = 20;

pub fn run(args: &ShowArgs, invocation: &Invocation) -> Result<()> {
    args.sources().check()?;
    match args.inputs.subject()? {
        Subject::Inputs(request) => show_analyzed(args, *request, invocation),
        Subject::Folder(choice) => show_recalled(args, &choice, invocation.console),
    }
}

fn show_analyzed(args: &ShowArgs, request: Request, invocation: &Invocation) -> Result<()> {
    let mut chosen = None;
    let worlds = invocation.analyze_together(request, |engine, binary| {
        engine.needs::<InclusiveCosts>();
        let Some(binary) = binary else {
            return Ok(());
        };
        let function = choose_function(binary, &args.function)?;
        chosen = Some(function);
        engine
            .insert_resource(DecodeOptions::Also(function))
            .needs::<Calls>()
            .needs::<Loops>()
            .needs::<Totals>();
        Ok(())
    })?;
    let chosen = chosen.expect("the engine runs only after a function is chosen");
    let world = &mut worlds.binaries[0];
    let listing = Listing::of(world, chosen)?;
    let function = ShownFunction::new(world, chosen, listing);
    print(args, &function, &[], invocation.console)
}

fn show_recalled(args: &ShowArgs, choice: &FolderChoice, console: &Console) -> Result<()> {
    let folder = folder::open(choice, console)?;
    let mut recall = match choice.binary {
        Some(_) => folder::recall_binary(&folder, choice, console)?,
        None => recall_binary_with(&folder, &args.function, console)?,
    };
    let chosen = choose_function(recall.binary(), &args.function)?;
    let listing = recall.listing(chosen)?;
    recall.add_totals()?;
    recall.add_functions()?;

    let function = ShownFunction::new(&recall.world, chosen, listing);
    print(args, &function, &recall::source_files(&folder)?, console)
}

/// The costliest binary in which the function ran, or else that has it. A whole name comes first.
fn recall_binary_with<'a>(
    folder: &'a OutputFolder,
    wanted: &str,
    console: &Console,
) -> Result<Recall<'a>> {
    if folder.binaries.len() == 1 {
        return Ok(Recall::of_binary(folder, 0)?);
    }
    let mut ranks = Vec::new();
    for index in 0..folder.binaries.len() {
        let mut recall = Recall::of_binary(folder, index)?;
        let found = functions::find(recall.binary(), wanted);
        if !found.is_empty() {
            recall.add_functions()?;
            let is_whole_name = !functions::find_named(recall.binary(), wanted).is_empty();
            let ran = functions::counts_where(&mut recall.world, |counts| {
                counts.hits.has_run() && found.binary_search(&counts.function.id).is_ok()
            });
            ranks.push((!is_whole_name, ran.is_empty(), index));
        }
    }
    let Some((_, _, index)) = ranks.into_iter().min() else {
        let path = folder.path.display();
        bail!("{path}: no function matches `{wanted}`; `dynoscope functions` lists them");
    };
    folder::say_which(folder, index, console);
    Ok(Recall::of_binary(folder, index)?)
}

fn print(
    args: &ShowArgs,
    function: &ShownFunction,
    stored_files: &[SourceFile],
    console: &Console,
) -> Result<()> {
    if args.dot {
        console.print(&dot::graph(function))
    } else if console.json {
        console.print_json(&json::function(function))
    } else {
        let mut source_text = SourceText::new(stored_files, args.sources().reader());
        let listing = text::listing(function, &mut source_text);
        if let Some(message) = source_text.reader.withheld() {
            console.warn(&message);
        }
        console.print(&listing)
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
