//! `dynoscope show`: one function as annotated code, as a graph for Graphviz, or as JSON.

use anyhow::Result;

use super::subject::{results_of, say_which};
use crate::answers::listing::{self, AnnotatedCode, ShownFunction, SourceText};
use crate::args::ShowArgs;
use crate::invocation::Invocation;
use crate::results::{Functions, Sources};

pub fn run(args: &ShowArgs, invocation: &Invocation) -> Result<()> {
    let console = invocation.console;
    args.sources().check()?;
    let subject = args.inputs.subject()?;
    let results = results_of(&subject, &listing::question(&args.function), invocation)?;

    let binaries = match subject.binary_name() {
        Some(name) => vec![Functions::read(&results, results.binary_named(name)?)?],
        None => Functions::read_all(&results)?,
    };
    let found = listing::choose(&results, &binaries, &args.function)?;
    if subject.binary_name().is_none() {
        say_which(&results, found.functions.binary, console);
    }

    let function = ShownFunction::of(&results, found)?;
    if args.dot {
        return console.print(&listing::graph(&function));
    }
    let sources = Sources::new(&results, &function.files(), &args.sources().folders)?;
    let mut source_text = SourceText::new(sources, found.functions.binary.id.clone());
    let code = AnnotatedCode::new(&function, &mut source_text);
    for warning in source_text.warnings() {
        console.warn(&warning);
    }
    console.answer(&code)
}
