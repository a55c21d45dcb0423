//! `dynoscope icp`: prints which indirect calls and jump tables to promote, and what that buys.

mod advice;
mod json;
mod outcome;
mod sites;
mod totals;

use std::path::Path;

use anyhow::{Result, bail};
use bevy_ecs::world::World;
use dynoscope_schemas::ProfileKind;
use dynoscope_systems::analysis::dyno::Totals;
use dynoscope_systems::analysis::promotion::{Options, Plan, Verdict};
use dynoscope_systems::binary::Binary;
use dynoscope_systems::bolt;
use dynoscope_systems::bolt::icp::BoltSites;
use dynoscope_systems::bolt::view::BoltView;
use dynoscope_systems::resolve::records::Inputs;
use dynoscope_systems::run::Request;

use self::outcome::Outcome;
use super::folder;
use super::invocation::Invocation;
use crate::args::{FolderChoice, IcpArgs, Subject};
use crate::console::Console;
use crate::render::quality::ProfileQuality;

pub fn run(args: &IcpArgs, invocation: &Invocation) -> Result<()> {
    match args.inputs.subject()? {
        Subject::Inputs(request) => decide(args, *request, invocation),
        Subject::Folder(choice) => recall(args, &choice, invocation.console),
    }
}

fn decide(args: &IcpArgs, request: Request, invocation: &Invocation) -> Result<()> {
    let options = args.promotion.options();
    let world = invocation.analyze(request, |engine, _| {
        // Our own plan needs BOLT's sites too, to say how llvm-bolt can apply it.
        engine
            .insert_resource(options.clone())
            .require(bolt::icp::plugin);
        if !args.bolt {
            engine.needs::<Plan>();
        }
        Ok(())
    })?;
    refuse_plain_samples(world, None)?;

    let console = invocation.console;
    if options.uses_mispredicts && !world.resource::<Inputs>().bound.profile.has_mispredicts {
        console.warn("the profile records no mispredictions, so --icp-use-mp has nothing to go by");
    }
    if args.bolt {
        return print_bolt_view(world, &options, console);
    }

    let plan = world.resource::<Plan>();
    let bolt_sites = world.resource::<BoltSites>();
    let mut outcome = Outcome {
        sites: Verdict::all_of(plan, &options),
        after: plan.after.clone(),
        advice: Some(bolt_sites.advice_for(world.resource(), plan, &options)),
    };
    if !console.json {
        outcome.look_up_lines(world, args.top)?;
    }
    print_plan(world, &outcome, args.top, console)
}

/// The plan is the one that `analyze` made, with the flags that it was given.
fn recall(args: &IcpArgs, choice: &FolderChoice, console: &Console) -> Result<()> {
    let has_options = args.promotion.options() != Options::DEFAULT;
    choice.refuse(&[("--bolt", args.bolt), ("a flag of promotion", has_options)])?;
    let folder = folder::open(choice, console)?;
    let mut recall = folder::recall_binary(&folder, choice, console)?;
    refuse_plain_samples(&recall.world, Some(choice.path))?;

    let outcome = Outcome {
        sites: recall.verdicts()?,
        after: recall.counters_after_promotion()?,
        advice: recall.bolt_advice()?,
    };
    recall.add_totals()?;
    if outcome.advice.is_none() {
        console.warn(
            "this output folder lacks `bolt_icp` or `bolt_icp_departures`, so it cannot tell how \
             llvm-bolt would apply the plan; analyse again with `--tables all`",
        );
    } else {
        folder::warn_if_profile_is_gone(&recall, choice, console);
    }
    print_plan(&recall.world, &outcome, args.top, console)
}

fn refuse_plain_samples(world: &World, folder: Option<&Path>) -> Result<()> {
    let profile = &world.resource::<Inputs>().bound.profile;
    if profile.declared_kind() == Some(ProfileKind::PlainSamples) {
        bail!(
            "{}: it holds plain samples, and promotion needs branch records; \
             record with `perf record -b`, or with `dynoscope record --exact --keep DIR`",
            folder
                .unwrap_or(Path::new(&profile.sources[0].path))
                .display()
        );
    }
    Ok(())
}

fn print_bolt_view(world: &World, options: &Options, console: &Console) -> Result<()> {
    if console.json {
        return console.print_json(&json::bolt_view(world, options));
    }
    let binary = world.resource::<Binary>();
    let view = world.resource::<BoltView>();
    console.print_lines(&world.resource::<BoltSites>().report(binary, view, options))
}

fn print_plan(world: &World, outcome: &Outcome, top: usize, console: &Console) -> Result<()> {
    if console.json {
        return console.print_json(&json::plan(world, outcome));
    }
    let quality = ProfileQuality::of(world);
    let mut text = quality.describe();
    text += &sites::text(world, outcome, top);
    text += &totals::text(outcome, quality.known(world.resource::<Totals>()));
    text += &advice::text(world, outcome);
    console.print(&text)
}
