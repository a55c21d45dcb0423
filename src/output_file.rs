//! The single file that `convert`, `merge`, `report` and `functions --lcov` write.

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::AsFd;
use std::path::Path;

use anyhow::{Result, bail};
use dynoscope_systems::core::Error;
use dynoscope_systems::core::stamp::is_same_file;
use dynoscope_systems::emit::PendingFile;
use dynoscope_systems::run::Request;
use dynoscope_systems::tables::folder;
use serde_json::json;

use crate::console::Console;
use crate::render::{clean, number};

/// Fails if `output` is the request's binary or one of its profiles, under any name.
pub fn refuse_overwriting_input(output: &Path, request: &Request) -> Result<()> {
    let Ok(target) = output.canonicalize() else {
        return Ok(());
    };
    let mut inputs = request
        .binary
        .iter()
        .chain(&request.recorded_on)
        .chain(&request.profiles);
    let is_input = inputs.any(|input| input.path.canonicalize().is_ok_and(|path| path == target));
    if is_input && target.is_file() {
        bail!(
            "{}: this is one of the inputs; choose another file to write",
            output.display()
        );
    }
    Ok(())
}

/// Whether a path is `-`, or a link such as `/dev/stdout` that leads where standard output goes.
pub fn is_standard_output(path: &Path) -> bool {
    if path == Path::new("-") {
        return true;
    }
    let stream = standard_output().and_then(|stream| stream.metadata());
    match (path.metadata(), stream) {
        (Ok(named), Ok(stream)) => path.is_symlink() && is_same_file(&named, &stream),
        _ => false,
    }
}

/// A copy of the descriptor shares its position with the shell's.
fn standard_output() -> io::Result<File> {
    Ok(io::stdout().as_fd().try_clone_to_owned()?.into())
}

pub fn write_file(path: &Path, write_to: impl FnOnce(&mut File) -> io::Result<()>) -> Result<()> {
    let outcome = if is_standard_output(path) {
        standard_output().and_then(|mut stream| write_to(&mut stream))
    } else {
        folder::write_file(path, write_to)
    };
    match outcome {
        // A reader such as `head` has seen enough, which is no failure.
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(Error::io(path, "write it", &error).into())
        }
        _ => Ok(()),
    }
}

/// Writes a profile and, unless it went to standard output, says how large it is.
pub fn write_profile(
    path: &Path,
    format: &str,
    contents: PendingFile,
    console: &Console,
) -> Result<()> {
    let mut bytes = 0;
    write_file(path, |file| {
        let mut writer = CountingWriter { file, bytes: 0 };
        let outcome = contents(&mut writer);
        bytes = writer.bytes;
        outcome
    })?;

    if is_standard_output(path) {
        return Ok(());
    }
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

/// Counts what is written, since a pipe has no length to ask for afterwards.
struct CountingWriter<'a> {
    file: &'a mut File,
    bytes: usize,
}

impl Write for CountingWriter<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let written = self.file.write(bytes)?;
        self.bytes += written;
        Ok(written)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}
