//! Reads one profile file, whatever its compression and format.

use std::io::{self, Read};
use std::mem::take;
use std::path::{Path, PathBuf};

use super::combine::event_family;
use super::model::{Record, Spaces};
use super::{ReadOptions, Recording, Source, callgrind, fdata, perf, preagg, table, text, yaml};
use crate::binary;
use crate::core::diagnostics::some_of;
use crate::core::file::{Bytes, Input};
use crate::core::{Error, Result, limits};

const FORMATS: &str = "-p takes .fdata, pre-aggregated text, BOLT's YAML, perf.data, callgrind output or a branch_records table";

/// What the files before this one leave to it. A fleet's `.fdata` files hold the same names, so each numbers on from
/// the one before: it takes `spaces` as its own, and they come back with its recording.
pub struct Scratch<'a> {
    pub spaces: &'a mut Spaces,
    /// Empty, with room to spare.
    pub records: &'a mut Vec<Record>,
    /// How many cores a text file is split over.
    pub cores: usize,
}

/// One recording, or several if the file is a table of unlike ones.
pub fn read(input: &Input, options: &ReadOptions, scratch: Scratch) -> Result<Vec<Recording>> {
    let recordings = read_any_format(input, options, scratch)?;
    for Source { format, event, .. } in recordings
        .iter()
        .map(|it| &it.source)
        .filter(|it| it.format != "perf")
    {
        if !(options.pids.is_empty() && options.tids.is_empty()) {
            let cause = format!("--pid and --tid narrow a perf recording, and this is {format}");
            return Err(Error::in_file(
                &input.path,
                cause,
                "drop them, or give only the files of that process or thread",
            ));
        }
        if let Some(wanted) = options
            .event
            .as_deref()
            .filter(|it| event.as_deref().map(event_family) != Some(event_family(it)))
        {
            let cause = format!(
                "its event is {}, not {wanted}",
                event.as_deref().unwrap_or("not named")
            );
            return Err(Error::in_file(&input.path, cause, "drop --event"));
        }
    }
    Ok(recordings)
}

fn read_any_format(
    input: &Input,
    options: &ReadOptions,
    scratch: Scratch,
) -> Result<Vec<Recording>> {
    let (path, bytes) = (&input.path, open(input)?);
    let mut recording = Recording::default();
    recording.source.path = path.display().to_string();
    let text = text::trim_start(&bytes);
    let format = if let Some(format) = options
        .formats
        .iter()
        .find(|format| format.recognizes(&bytes))
    {
        let remedy = format!("check that it is a whole {} profile", format.name());
        format
            .read(&bytes, &mut recording)
            .map_err(|cause| Error::in_file(path, cause, remedy))?;
        recording.derive_basis();
        format.name()
    } else if perf::recognizes(&bytes) {
        perf::read(&bytes, options, &mut recording)?;
        "perf"
    } else if table::recognizes(&bytes) {
        return table::read(path, bytes, options);
    } else if fdata::recognizes(text) {
        (recording.spaces, recording.records) = (take(scratch.spaces), take(scratch.records));
        fdata::read(&bytes, scratch.cores, &mut recording)?;
        "fdata"
    } else if preagg::recognizes(text) {
        preagg::read(&bytes, scratch.cores, &mut recording)?;
        "preagg"
    } else if yaml::recognizes(text) {
        yaml::read(text, &mut recording)?;
        "yaml"
    } else if callgrind::recognizes(text) {
        callgrind::read(&bytes, &mut recording)?;
        callgrind::FORMAT
    } else {
        return Err(unrecognized(path, text));
    };
    format.clone_into(&mut recording.source.format);
    Ok(vec![recording])
}

/// The file's bytes, decompressed.
pub fn open(input: &Input) -> Result<Bytes> {
    let bytes = input.open()?;
    let is_skippable_frame = matches!(*bytes, [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..]);
    let is_zstd = bytes.starts_with(b"\x28\xb5\x2f\xfd") || is_skippable_frame;
    if !is_zstd && !bytes.starts_with(b"\x1f\x8b") {
        return Ok(bytes);
    }
    let limit = limits::expansion(bytes.len());
    let expanded = Bytes::spool(|out| {
        let decoder: Box<dyn Read> = if is_zstd {
            Box::new(zstd::Decoder::new(&*bytes)?)
        } else {
            Box::new(flate2::read::MultiGzDecoder::new(&*bytes))
        };
        match io::copy(&mut decoder.take(limit + 1), out)? {
            size if size > limit => Err(io::Error::other(format!(
                "it expands past the limit of {limit} bytes"
            ))),
            _ => Ok(()),
        }
    });
    let remedy = "check that the file is whole and that $TMPDIR has room, or decompress it first";
    expanded.map_err(|error| {
        Error::in_file(
            &input.path,
            format_args!("cannot decompress it: {error}"),
            remedy,
        )
    })
}

fn unrecognized(path: &Path, text: &[u8]) -> Error {
    let (cause, remedy) = match binary::describe(text).unwrap_or("data of an unknown kind") {
        "an empty file" => {
            let siblings = numbered_siblings(path);
            if siblings.is_empty() {
                return Error::in_file(
                    path,
                    "the profile is empty",
                    "record it again, and let the program finish",
                );
            }
            let cause = format!(
                "this file is empty, and callgrind wrote {} beside it",
                some_of(siblings.iter())
            );
            return Error::in_file(path, cause, "give each of those with -p, or their folder");
        }
        "a text file" => {
            let line = text.split(|byte| *byte == b'\n').next().unwrap_or_default();
            return Error::in_file(
                path,
                format_args!("no profile starts with {}", text::quote(line)),
                FORMATS,
            );
        }
        what @ "an ELF binary" => (what, "the binary comes first, and a profile after -p"),
        what @ "UTF-16 text" => (what, "convert it with `iconv -f utf-16 -t utf-8`"),
        what if what.contains("compressed") => (
            what,
            "decompress it; gzip and zstd are read as they are, one layer deep",
        ),
        what => (what, FORMATS),
    };
    Error::in_file(
        path,
        format_args!("this is {cause}, not a profile that can be read"),
        remedy,
    )
}

/// `FILE-01`, `FILE-02`..., which `--separate-threads=yes` writes.
fn numbered_siblings(path: &Path) -> Vec<String> {
    let siblings = (1..1000).map(|thread| format!("{}-{thread:02}", path.display()));
    siblings
        .filter(|sibling| Path::new(sibling).is_file())
        .collect()
}

/// The profiles in a folder and below, in name order. Of an output folder, that is its `branch_records` alone.
pub fn files_in(folder: &Path, depth: usize, files: &mut Vec<PathBuf>) -> Result<()> {
    if depth > limits::NESTING {
        return Err(Error::in_file(
            folder,
            "folders nest too deeply here",
            "look for a symbolic link that loops",
        ));
    }
    let failed = |error| Error::io(folder, "list it", &error);
    let entries = folder
        .read_dir()
        .map_err(failed)?
        .map(|entry| entry.map(|entry| entry.path()));
    let mut paths = entries.collect::<io::Result<Vec<_>>>().map_err(failed)?;
    paths.sort();
    let is_output = folder.join(crate::tables::VIEWS_FILE).is_file();
    for path in paths {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        // Spark leaves `_SUCCESS` and `.crc` files, and callgrind an empty file beside those of the threads.
        let is_placeholder = || {
            path.metadata().is_ok_and(|it| it.len() == 0) && !numbered_siblings(&path).is_empty()
        };
        let is_marker = name.starts_with('.') || name == "_SUCCESS" || name.ends_with("_metadata");
        if is_marker || (is_output && !name.starts_with("branch_records.")) || is_placeholder() {
            continue;
        }
        if path.is_dir() {
            files_in(&path, depth + 1, files)?
        } else {
            files.push(path)
        }
    }
    Ok(())
}
