//! `dynoscope convert`: writes a profile in another format.

use anyhow::Result;
use bevy_ecs::world::World;
use dynoscope_systems::analysis::call_tree::CallTree;
use dynoscope_systems::core::{Engine, Plugin};
use dynoscope_systems::emit::perf2bolt::{self, Fdata};
use dynoscope_systems::emit::preagg::{self, Preagg};
use dynoscope_systems::emit::sample_profile::{self, SampleFormat, SampleProfile};
use dynoscope_systems::emit::{folded, pprof};
use dynoscope_systems::resolve::records::RunInputs;
use dynoscope_systems::run::Request;

use super::invocation::Invocation;
use super::output_file::{refuse_overwriting_input, write_profile};
use crate::args::{ConvertArgs, ConvertFormat};
use crate::render::paths::PathCosts;

pub fn run(args: &ConvertArgs, invocation: &Invocation) -> Result<()> {
    let mut request = args.inputs.request();
    request.options.output = Some(args.output.clone());
    refuse_overwriting_input(&args.output, &request)?;

    let (format, contents) = match args.to {
        ConvertFormat::Fdata => {
            let world = run_plugin(perf2bolt::plugin, request, invocation)?;
            ("fdata", world.resource::<Fdata>().contents())
        }
        ConvertFormat::Preagg => {
            let world = run_plugin(preagg::plugin, request, invocation)?;
            ("preagg", world.resource::<Preagg>().contents())
        }
        ConvertFormat::LlvmSample => {
            let profile = profile_for_compiler(SampleFormat::Llvm, request, invocation)?;
            ("llvm-sample", profile.contents())
        }
        ConvertFormat::GccAfdo => {
            let profile = profile_for_compiler(SampleFormat::Gcc, request, invocation)?;
            ("gcc-afdo", profile.contents())
        }
        ConvertFormat::Pprof => {
            let world = find_call_paths(request, invocation)?;
            let unit = world.resource::<RunInputs>().bound.profile.cost_unit();
            ("pprof", pprof::contents(world.resource(), unit))
        }
        ConvertFormat::Folded => {
            let world = find_call_paths(request, invocation)?;
            ("folded", folded::contents(world.resource()))
        }
    };
    write_profile(&args.output, format, contents, invocation.console)
}

fn run_plugin(
    plugin: impl Plugin,
    request: Request,
    invocation: &Invocation,
) -> Result<&'static World> {
    let world = invocation.analyze(request, |engine, _| {
        engine.require(plugin);
        Ok(())
    })?;
    Ok(world)
}

fn profile_for_compiler(
    format: SampleFormat,
    request: Request,
    invocation: &Invocation,
) -> Result<&'static SampleProfile> {
    let plugin = move |engine: &mut Engine| {
        engine
            .insert_resource(format)
            .require(sample_profile::plugin);
    };
    Ok(run_plugin(plugin, request, invocation)?.resource())
}

fn find_call_paths(request: Request, invocation: &Invocation) -> Result<&'static World> {
    let worlds = invocation.analyze_together(request, |engine, _| {
        engine.needs::<CallTree>();
        Ok(())
    })?;
    for caveat in
        PathCosts::of(worlds.whole_run).caveats(worlds.whole_run.resource::<CallTree>().evidence())
    {
        invocation.console.warn(&caveat);
    }
    Ok(worlds.whole_run)
}
