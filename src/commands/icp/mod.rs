//! `dynoscope icp`: prints which indirect calls and jump tables to promote, and what that buys.

mod advice;
mod json;
mod sites;
mod totals;

use anyhow::{Result, bail};
use bevy_ecs::world::World;
use dynoscope_schemas::ProfileKind;
use dynoscope_systems::analysis::dyno::Totals;
use dynoscope_systems::analysis::promotion::{Options, Plan};
use dynoscope_systems::binary::Binary;
use dynoscope_systems::bolt;
use dynoscope_systems::bolt::icp::BoltSites;
use dynoscope_systems::bolt::view::BoltView;
use dynoscope_systems::resolve::records::Inputs;

use super::invocation::Invocation;
use crate::args::IcpArgs;
use crate::console::Console;
use crate::render::quality::ProfileQuality;

pub fn run(args: &IcpArgs, invocation: &Invocation) -> Result<()> {
    let options = args.promotion.options();
    let world = invocation.analyze(args.inputs.request(), |engine, _| {
        // Our own plan needs BOLT's sites too, to say how llvm-bolt can apply it.
        engine
            .insert_resource(options.clone())
            .require(bolt::icp::plugin);
        if !args.bolt {
            engine.needs::<Plan>();
        }
        Ok(())
    })?;
    refuse_plain_samples(world)?;

    if options.uses_mispredicts && !world.resource::<Inputs>().bound.profile.has_mispredicts {
        let message = "the profile records no mispredictions, so --icp-use-mp has nothing to go by";
        invocation.console.warn(message);
    }

    if args.bolt {
        print_bolt_view(world, &options, invocation.console)
    } else {
        print_plan(world, &options, args.top, invocation.console)
    }
}

fn refuse_plain_samples(world: &World) -> Result<()> {
    let profile = &world.resource::<Inputs>().bound.profile;
    if profile.declared_kind() == Some(ProfileKind::PlainSamples) {
        bail!(
            "{}: it holds plain samples, and promotion needs branch records; \
             record with `perf record -b`, or with `dynoscope record --exact --keep DIR`",
            profile.sources[0].path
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

fn print_plan(world: &mut World, options: &Options, top: usize, console: &Console) -> Result<()> {
    let plan = world.resource::<Plan>();
    let advice = world
        .resource::<BoltSites>()
        .advice_for(world.resource(), plan, options);
    if console.json {
        return console.print_json(&json::plan(world, &advice, options));
    }

    let quality = ProfileQuality::of(world);
    let mut text = quality.describe();
    text += &sites::text(world, options, top)?;
    text += &totals::text(world.resource(), quality.known(world.resource::<Totals>()));
    text += &advice::text(world, &advice);
    console.print(&text)
}
