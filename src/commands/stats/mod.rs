//! `dynoscope stats`: prints the dyno stats, as they are or as BOLT would count them.

mod bolt_view;
mod json;
mod sampled_view;
mod selection;
mod true_view;

use anyhow::Result;
use bevy_ecs::world::World;
use dynoscope_systems::analysis::dyno::Totals;
use dynoscope_systems::analysis::opcodes::{Histogram, OpcodeOptions};
use dynoscope_systems::bolt::view::{self, WantOpcodes};
use dynoscope_systems::cfg::OnlyReachedBlocks;
use dynoscope_systems::core::Engine;
use dynoscope_systems::run::Request;

use super::folder;
use super::invocation::Invocation;
use crate::args::{FolderChoice, StatsArgs, Subject};
use crate::console::Console;
use crate::render::quality::ProfileQuality;

pub fn run(args: &StatsArgs, invocation: &Invocation) -> Result<()> {
    let mut recalled;
    let world = match args.inputs.subject()? {
        Subject::Inputs(request) => analyze(args, *request, invocation)?,
        Subject::Folder(choice) => {
            recalled = recall(args, &choice, invocation.console)?;
            &mut recalled
        }
    };

    let quality = ProfileQuality::of(world);
    if args.bolt {
        bolt_view::print(args, world, invocation.console)
    } else if let Some(columns) = quality.instead_of_counts()
        && !invocation.console.json
    {
        let text = sampled_view::text(args, world, columns);
        invocation
            .console
            .print(&format!("{}\n{text}", quality.describe()))
    } else {
        true_view::print(args, world, invocation.console)
    }
}

fn analyze(
    args: &StatsArgs,
    request: Request,
    invocation: &Invocation,
) -> Result<&'static mut World> {
    invocation.analyze(request, |engine, _| {
        if args.bolt {
            request_bolt_view(engine, args);
        } else {
            request_true_view(engine, args);
        }
        Ok(())
    })
}

fn recall(args: &StatsArgs, choice: &FolderChoice, console: &Console) -> Result<World> {
    choice.refuse(&[("--bolt", args.bolt), ("--bolt-gap", args.bolt_gap)])?;
    let folder = folder::open(choice, console)?;
    let mut recall = folder::recall_binary(&folder, choice, console)?;
    recall.add_totals()?;
    if !args.sort_by.is_empty() || !ProfileQuality::of(&recall.world).counts_executions {
        recall.add_functions()?;
    }
    if let Some(places) = args.opcodes {
        recall.add_opcodes(places.into())?;
    }
    Ok(recall.world)
}

fn request_true_view(engine: &mut Engine, args: &StatsArgs) {
    engine.needs::<Totals>();
    if let Some(places) = args.opcodes {
        let places = places.into();
        engine.insert_resource(OpcodeOptions { places });
        engine.needs::<Histogram>();
    }
    if args.bolt_gap {
        engine.require(view::plugin);
    }
    if args.opcodes.is_none() && !args.bolt_gap {
        engine.insert_resource(OnlyReachedBlocks);
    }
}

fn request_bolt_view(engine: &mut Engine, args: &StatsArgs) {
    engine.require(view::plugin);
    if let Some(places) = args.opcodes {
        engine.insert_resource(WantOpcodes(places.into()));
    }
}
