//! `dynoscope convert`: writes a profile in another format.

use anyhow::Result;
use dynoscope_systems::core::{Engine, Finished, Plugin};
use dynoscope_systems::emit::perf2bolt::{self, Fdata};
use dynoscope_systems::emit::preagg::{self, Preagg};
use dynoscope_systems::emit::sample_profile::{self, SampleFormat, SampleProfile};
use dynoscope_systems::emit::{folded, pprof};
use dynoscope_systems::run::Request;

use super::subject::results_of;
use crate::answers::paths::PathCosts;
use crate::answers::spent::Spent;
use crate::args::{ConvertArgs, ConvertFormat, Subject};
use crate::invocation::Invocation;
use crate::output_file::{refuse_overwriting_input, write_profile};
use crate::results::{Question, Results};

pub fn run(args: &ConvertArgs, invocation: &Invocation) -> Result<()> {
    let mut request = args.inputs.request();
    request.options.output = Some(args.output.clone());
    refuse_overwriting_input(&args.output, &request)?;

    let (format, contents) = match args.to {
        ConvertFormat::Fdata => {
            let world = run_plugin(perf2bolt::plugin, request, invocation)?;
            ("fdata", world.get::<Fdata>().contents())
        }
        ConvertFormat::Preagg => {
            let world = run_plugin(preagg::plugin, request, invocation)?;
            ("preagg", world.get::<Preagg>().contents())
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
            let results = find_call_paths(request, invocation)?;
            (
                "pprof",
                pprof::contents(results.whole_run().get(), results.facts()?.cost_unit()),
            )
        }
        ConvertFormat::Folded => {
            let results = find_call_paths(request, invocation)?;
            ("folded", folded::contents(results.whole_run().get()))
        }
    };
    write_profile(&args.output, format, contents, invocation.console)
}

fn run_plugin(
    plugin: impl Plugin,
    request: Request,
    invocation: &Invocation,
) -> Result<&'static Finished> {
    invocation.analyze(request, |engine| _ = engine.require(plugin))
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
    Ok(run_plugin(plugin, request, invocation)?.get())
}

fn find_call_paths(request: Request, invocation: &Invocation) -> Result<Results> {
    let question = Question::new().reads_part(PathCosts::roots_and_labels());
    let results = results_of(&Subject::Inputs(Box::new(request)), &question, invocation)?;
    let costs = PathCosts::read(&results, Spent::Cost)?;
    for caveat in costs.caveats(costs.evidence) {
        invocation.console.warn(&caveat);
    }
    Ok(results)
}
