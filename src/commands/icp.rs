//! `dynoscope icp`: prints which indirect calls and jump tables to promote, and what that buys.

use anyhow::Result;

use super::subject::{chosen_binary, results_of};
use crate::answers::icp::bolt_view::{self, BoltPlan};
use crate::answers::icp::{self, PromotionPlan};
use crate::args::{IcpArgs, PromotionArgs};
use crate::invocation::Invocation;

pub fn run(args: &IcpArgs, invocation: &Invocation) -> Result<()> {
    let console = invocation.console;
    let subject = args.inputs.subject()?;
    // A folder's plan is the one that `analyze` made, with the flags that it was given.
    subject.refuse_for_folder(&[
        ("--bolt", args.bolt),
        ("a flag of promotion", args.promotion.is_some()),
    ])?;

    let mut question = if args.bolt {
        bolt_view::question()
    } else {
        icp::question((!console.json).then_some(args.top))
    };
    if let Some(options) = args.promotion.as_ref().map(PromotionArgs::options) {
        question.icp = options;
    }
    let results = results_of(&subject, &question, invocation)?;
    let binary = chosen_binary(&results, &subject, console)?;
    let facts = results.facts()?;
    icp::refuse_plain_samples(&results, &facts)?;
    if question.icp.uses_mispredicts && !facts.has_mispredicts() {
        console.warn("the profile records no mispredictions, so --icp-use-mp has nothing to go by");
    }
    if args.bolt {
        return console.answer(&BoltPlan::of(&results, &question.icp)?);
    }

    let plan = PromotionPlan::of(&results, binary, args.top, &args.inputs.reading_flags())?;
    if !plan.has_advice() {
        console.warn(
            "this output folder lacks `bolt_icp` or `bolt_icp_departures`, so it cannot tell how \
             llvm-bolt would apply the plan; analyse again with `--tables all`",
        );
    }
    console.answer(&plan)
}
