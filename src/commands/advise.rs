//! `dynoscope advise`: what to change.

use anyhow::Result;
use dynoscope_systems::run::Request;

use super::subject::results_of;
use crate::answers::advice::Advice;
use crate::args::{AdviseArgs, Subject};
use crate::invocation::Invocation;
use crate::results::{Question, Results};

pub fn run(args: &AdviseArgs, invocation: &Invocation) -> Result<()> {
    let mut subject = args.inputs.subject()?;
    // Findings rest on the code, so for other sources a folder is analysed again.
    if let Subject::Folder(folder) = &subject
        && !args.source.is_empty()
    {
        let mut request = Request {
            profiles: vec![folder.path.into()],
            ..Request::default()
        };
        request.options.filter = folder.filter.clone();
        subject = Subject::Inputs(request.into());
    }
    if let Subject::Inputs(request) = &mut subject {
        request.sources.folders = args.source.clone();
    }

    let mut question = Advice::add_to(Question::new()).and_nothing_else();
    question.plugins = &invocation.extensions.plugins;
    let smaller = args
        .smaller
        .as_ref()
        .map(|path| Results::open(path, &question));
    let smaller = smaller.transpose()?;
    let results = results_of(&subject, &question, invocation)?;
    let advice = Advice::of(&results, smaller.as_ref(), args.top)?;
    invocation.console.answer(&advice)
}
