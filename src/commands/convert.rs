//! `dynoscope convert`: writes a binary's profile in another format.

use anyhow::Result;
use dynoscope_systems::emit::perf2bolt::{self, Fdata};
use dynoscope_systems::emit::preagg::{self, Preagg};

use super::invocation::Invocation;
use super::output_file::{refuse_overwriting_input, write_profile};
use crate::args::{BoltFormat, ConvertArgs};

pub fn run(args: &ConvertArgs, invocation: &Invocation) -> Result<()> {
    let mut request = args.inputs.request();
    request.options.output = Some(args.output.clone());
    refuse_overwriting_input(&args.output, &request)?;

    let world = invocation.analyze(request, |engine, _| {
        match args.to {
            BoltFormat::Fdata => engine.require(perf2bolt::plugin),
            BoltFormat::Preagg => engine.require(preagg::plugin),
        };
        Ok(())
    })?;

    let (format, contents) = match args.to {
        BoltFormat::Fdata => ("fdata", world.resource::<Fdata>().contents()),
        BoltFormat::Preagg => ("preagg", world.resource::<Preagg>().contents()),
    };
    write_profile(&args.output, format, contents, invocation.console)
}
