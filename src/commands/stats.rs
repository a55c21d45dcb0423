//! `dynoscope stats`: prints the dyno stats, as they are or as BOLT would count them.

use anyhow::Result;

use super::subject::{chosen_binary, results_of};
use crate::answers::stats::bolt_view::BoltStats;
use crate::answers::stats::{self, Stats};
use crate::args::{StatsArgs, Subject};
use crate::invocation::Invocation;

pub fn run(args: &StatsArgs, invocation: &Invocation) -> Result<()> {
    let console = invocation.console;
    let options = args.options();
    let subject = args.inputs.subject()?;
    subject.refuse_for_folder(&[("--bolt", args.bolt), ("--bolt-gap", args.bolt_gap)])?;
    if args.bolt
        && let Subject::Inputs(request) = subject
    {
        let world =
            invocation.analyze(*request, |engine| BoltStats::configure(engine, &options))?;
        return console.answer(&BoltStats::of(world, &options)?);
    }

    let results = results_of(&subject, &stats::question(&options), invocation)?;
    let binary = chosen_binary(&results, &subject, console)?;
    console.answer(&Stats::of(&results, binary, &options)?)
}
