//! `dynoscope lines`: the user's own source lines, by what they cost.

use anyhow::Result;
use dynoscope_systems::analysis::own_lines::SourceOptions;

use super::subject::results_of;
use crate::answers::own_lines::listing::{LineChoice, LineListing};
use crate::answers::spent::Spent;
use crate::args::{LinesArgs, Subject};
use crate::invocation::Invocation;
use crate::results::Results;

pub fn run(args: &LinesArgs, invocation: &Invocation) -> Result<()> {
    let mut subject = args.inputs.subject()?;
    let sources = SourceOptions {
        folders: args.source.clone(),
        ..SourceOptions::default()
    };
    sources.check()?;
    let choice = LineChoice {
        function: args.function.as_deref(),
        spent: Spent::of(args.waiting),
        top: args.top,
        has_addresses: invocation.console.json,
    };
    let mut question = choice.question();
    let needs_recharging = matches!(subject, Subject::Folder(_)) && !args.source.is_empty();
    if let Subject::Inputs(request) = &mut subject {
        request.sources = sources;
    } else if needs_recharging && args.function.is_none() {
        question = Results::add_recharging(question);
    }

    let results = results_of(&subject, &question, invocation)?;
    if needs_recharging && let Some(warning) = results.recharge(&args.source)? {
        invocation.console.warn(&warning);
    }
    let listing = LineListing::of(&results, &choice)?;
    invocation.console.answer(&listing)
}
