//! `dynoscope convert` and `dynoscope merge`: the commands that write a profile.

use std::path::Path;

use anyhow::{Result, bail};
use dynoscope_systems::bolt::convert::{self, Fdata};
use dynoscope_systems::export::folder::write_file;
use dynoscope_systems::file::Input;
use dynoscope_systems::profile::records::Inputs;
use dynoscope_systems::{count, profile};
use serde_json::json;

use crate::cli::Console;
use crate::cli::args::{BoltFormat, ConvertArgs, MergeArgs};
use crate::render::{clean, number};

pub fn run(args: &ConvertArgs, console: &Console) -> Result<()> {
    let request = args.inputs.request(console);
    refuse_overwriting(&args.output, request.binary.iter().chain(&request.profiles))?;
    let world = console.analyze(&request, |engine, _| {
        match args.to {
            BoltFormat::Fdata => engine.require(convert::plugin),
            BoltFormat::Preagg => engine.require(count::plugin),
        };
        Ok(())
    })?;
    let bound = world.resource::<Inputs>().bound.clone();
    match world.remove_resource::<Fdata>() {
        Some(fdata) => write(&args.output, "fdata", &fdata.0, console),
        None => write(&args.output, "preagg", &profile::to_preagg(world, bound.profile.event()), console),
    }
}

pub fn merge(args: &MergeArgs, console: &Console) -> Result<()> {
    console.phase("read");
    let inputs: Vec<Input> = args.profiles.iter().map(Into::into).collect();
    let merged = profile::merge::merge(&inputs, &args.reading.options(console), &args.output)?;
    console.phase("write");
    console.warn_of(&merged.diagnostics);
    write(&args.output, merged.format, &merged.contents, console)
}

pub fn refuse_overwriting<'a>(output: &Path, mut inputs: impl Iterator<Item = &'a Input>) -> Result<()> {
    if output.canonicalize().is_ok_and(|output| {
        output.is_file() && inputs.any(|input| input.path.canonicalize().is_ok_and(|it| it == output))
    }) {
        bail!("{}: this is one of the inputs; choose another file to write", output.display());
    }
    Ok(())
}

fn write(path: &Path, format: &str, contents: &[Vec<u8>], console: &Console) -> Result<()> {
    write_file(path, contents)?;
    let (bytes, path) = (contents.iter().map(Vec::len).sum::<usize>(), path.to_string_lossy());
    if console.json {
        return console.print_json(&json!({"output": path, "format": format, "bytes": bytes}));
    }
    console.say(&format!("Wrote {} bytes of {format} to {}\n", number(bytes), clean(&path)));
    Ok(())
}
