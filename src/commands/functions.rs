//! `dynoscope functions`: lists the functions that ran, or those that did not.

use std::path::Path;

use anyhow::Result;
use dynoscope_systems::analysis::coverage::{Coverage, CoverageOptions};
use dynoscope_systems::core::Finished;
use dynoscope_systems::emit::lcov::Tracefile;

use super::subject::{chosen_binary, results_of};
use crate::answers::functions::{FunctionChoice, FunctionList};
use crate::args::{FunctionsArgs, Subject};
use crate::console::Console;
use crate::invocation::Invocation;
use crate::output_file::{is_standard_output, refuse_overwriting_input, write_file};
use crate::results::Functions;

pub fn run(args: &FunctionsArgs, invocation: &Invocation) -> Result<()> {
    let console = invocation.console;
    let choice = FunctionChoice {
        filter: args.filter.as_ref(),
        is_unexecuted: args.unexecuted,
        top: args.top.unwrap_or(usize::MAX),
        has_instructions: console.json,
    };
    let mut question = choice.question();
    let mut subject = args.inputs.subject()?;
    subject.refuse_for_folder(&[("--lcov", args.lcov.is_some())])?;
    if let (Some(path), Subject::Inputs(request)) = (&args.lcov, &mut subject) {
        refuse_overwriting_input(path, request)?;
        // Coverage is also about the lines that never ran.
        request.all = true;
        request.options.output = Some(path.clone());
        question = question.configures(|engine, _| {
            engine
                .insert_resource(CoverageOptions {
                    filter: args.filter.clone(),
                })
                .needs::<Coverage>();
        });
    }

    let results = results_of(&subject, &question, invocation)?;
    if let Some(path) = &args.lcov {
        write_coverage(path, &results.products[0], console)?;
        if is_standard_output(path) {
            return Ok(());
        }
    }
    let functions = Functions::read(&results, chosen_binary(&results, &subject, console)?)?;
    console.answer(&FunctionList::of(&results, &functions, &choice)?)
}

fn write_coverage(path: &Path, world: &Finished, console: &Console) -> Result<()> {
    let tracefile = Tracefile::new(world.get(), world.get(), world.get())?;
    tracefile
        .warnings
        .iter()
        .for_each(|warning| console.warn(warning));
    write_file(path, |file| tracefile.write(file))
}
