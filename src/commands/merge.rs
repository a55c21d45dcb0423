//! `dynoscope merge`: adds profiles up into one file.

use anyhow::Result;
use dynoscope_systems::core::file::Input;
use dynoscope_systems::emit::merge::merge;

use crate::args::MergeArgs;
use crate::invocation::Invocation;
use crate::output_file::write_profile;

pub fn run(args: &MergeArgs, invocation: &Invocation) -> Result<()> {
    let console = invocation.console;
    let inputs: Vec<Input> = args.profiles.iter().map(Input::from).collect();
    let mut options = args.reading.options();
    options.formats = invocation.extensions.formats.clone();
    options.output = Some(args.output.clone());

    console.phase("read");
    let merged = merge(&inputs, &options, &args.output)?;

    console.phase("write");
    console.warn_of(&merged.diagnostics);
    write_profile(&args.output, merged.format, merged.contents, console)
}
