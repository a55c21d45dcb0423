//! `dynoscope lines`: the user's own source lines, by what they cost.

use anyhow::Result;

use super::subject::results_of;
use crate::answers::own_lines::listing::LineListing;
use crate::answers::spent::Spent;
use crate::args::{LinesArgs, Subject};
use crate::invocation::Invocation;

pub fn run(args: &LinesArgs, invocation: &Invocation) -> Result<()> {
    let mut subject = args.inputs.subject()?;
    subject.refuse_for_folder(&[("--source", !args.source.is_empty())])?;
    if let Subject::Inputs(request) = &mut subject {
        request.sources.folders = args.source.clone();
    }

    let results = results_of(&subject, &LineListing::question(), invocation)?;
    invocation.console.answer(&LineListing::of(
        &results,
        args.top,
        Spent::of(args.waiting),
    )?)
}
