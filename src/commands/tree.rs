//! `dynoscope tree`: call paths, top down or up from a function.

use anyhow::Result;

use super::subject::results_of;
use crate::answers::paths::CallPaths;
use crate::answers::paths::tree::{Tree, TreeChoice};
use crate::answers::spent::Spent;
use crate::args::TreeArgs;
use crate::invocation::Invocation;

pub fn run(args: &TreeArgs, invocation: &Invocation) -> Result<()> {
    let choice = TreeChoice {
        function: args.function.as_deref(),
        goes_up: args.callers,
        shows_start_up: args.start_up,
        min_share: args.min_share / 100.0,
    };
    let results = results_of(&args.inputs.subject()?, &choice.question(), invocation)?;
    let mut paths = CallPaths::read_with(&results, Spent::of(args.waiting))?;
    if args.function.is_none() {
        paths.leave_out_idle();
    }
    invocation
        .console
        .answer(&Tree::of(&results, &paths, &choice)?)
}
