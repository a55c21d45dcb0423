//! `dynoscope convert` and `dynoscope merge`: the commands that write a profile.

use std::fs::File;
use std::io::{self, Write};
use std::path::Path;

use anyhow::{Result, bail};
use dynoscope_systems::core::file::Input;
use dynoscope_systems::emit::PendingFile;
use dynoscope_systems::emit::perf2bolt::{self, Fdata};
use dynoscope_systems::emit::preagg::{self, Preagg};
use dynoscope_systems::tables::folder::write_file;
use serde_json::json;

use crate::console::Console;
use crate::args::{BoltFormat, ConvertArgs, MergeArgs};
use crate::render::{clean, number};

pub fn run(args: &ConvertArgs, console: &Console) -> Result<()> {
    let request = args.inputs.request(console);
    refuse_overwriting(&args.output, request.binary.iter().chain(&request.profiles))?;
    let world = console.analyze(&request, |engine, _| {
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
    write(&args.output, format, contents, console)
}

pub fn merge(args: &MergeArgs, console: &Console) -> Result<()> {
    console.phase("read");
    let inputs: Vec<Input> = args.profiles.iter().map(Into::into).collect();
    let merged = dynoscope_systems::emit::merge::merge(
        &inputs,
        &args.reading.options(console),
        &args.output,
    )?;
    console.phase("write");
    console.warn_of(&merged.diagnostics);
    write(&args.output, merged.format, merged.contents, console)
}

pub fn refuse_overwriting<'a>(
    output: &Path,
    mut inputs: impl Iterator<Item = &'a Input>,
) -> Result<()> {
    if output.canonicalize().is_ok_and(|output| {
        output.is_file()
            && inputs.any(|input| input.path.canonicalize().is_ok_and(|it| it == output))
    }) {
        bail!(
            "{}: this is one of the inputs; choose another file to write",
            output.display()
        );
    }
    Ok(())
}

fn write(path: &Path, format: &str, contents: PendingFile, console: &Console) -> Result<()> {
    let mut bytes = 0;
    write_file(path, |file| {
        contents(&mut Counting {
            file,
            bytes: &mut bytes,
        })
    })?;
    let path = path.to_string_lossy();
    if console.json {
        return console.print_json(&json!({"output": path, "format": format, "bytes": bytes}));
    }
    console.say(&format!(
        "Wrote {} bytes of {format} to {}\n",
        number(bytes),
        clean(&path)
    ));
    Ok(())
}

/// A pipe has no length to ask for afterwards.
struct Counting<'a> {
    file: &'a mut File,
    bytes: &'a mut usize,
}

impl Write for Counting<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.file
            .write(bytes)
            .inspect(|written| *self.bytes += written)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}
