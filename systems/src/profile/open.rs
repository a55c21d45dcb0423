//! Turns the path of an input into the bytes of its profiles, through folders and compression.

use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use flate2::read::MultiGzDecoder;

use super::callgrind;
use crate::core::file::{Bytes, Input};
use crate::core::{Error, Result, limits};
use crate::tables::VIEWS_FILE;

const GZIP_MAGIC: &[u8] = b"\x1f\x8b";
const ZSTD_MAGIC: &[u8] = b"\x28\xb5\x2f\xfd";

/// The file's bytes, decompressed.
pub fn open(input: &Input) -> Result<Bytes> {
    let bytes = input.open()?;
    let limit = limits::expansion(bytes.len());
    let expanded = if is_zstd(&bytes) {
        Bytes::spool(|out| copy_up_to(limit, zstd::Decoder::new(&*bytes)?, out))
    } else if bytes.starts_with(GZIP_MAGIC) {
        Bytes::spool(|out| copy_up_to(limit, MultiGzDecoder::new(&*bytes), out))
    } else {
        return Ok(bytes);
    };

    expanded.map_err(|error| {
        let cause = format!("cannot decompress it: {error}");
        let remedy =
            "check that the file is whole and that $TMPDIR has room, or decompress it first";
        Error::in_file(&input.path, cause, remedy)
    })
}

fn is_zstd(bytes: &[u8]) -> bool {
    let is_skippable_frame = matches!(bytes, [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..]);
    bytes.starts_with(ZSTD_MAGIC) || is_skippable_frame
}

/// Copies everything from `decoder`, and fails if that is more than `limit` bytes.
fn copy_up_to(limit: u64, decoder: impl Read, out: &mut impl Write) -> io::Result<()> {
    let size = io::copy(&mut decoder.take(limit + 1), out)?;
    if size > limit {
        let cause = format!("it expands past the limit of {limit} bytes");
        return Err(io::Error::other(cause));
    }
    Ok(())
}

/// The profiles in a folder and below, in name order.
///
/// The only profile in one of dynoscope's output folders is its `branch_records` table.
pub fn list_profiles(folder: &Path) -> Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    files_in(folder, 0, &mut files)?;
    Ok(files)
}

/// Appends the profiles of a folder that lies `depth` levels below the one that was named.
pub fn files_in(folder: &Path, depth: usize, files: &mut Vec<PathBuf>) -> Result<()> {
    if depth > limits::NESTING {
        return Err(Error::in_file(
            folder,
            "folders nest too deeply here",
            "look for a symbolic link that loops",
        ));
    }

    let paths = sorted_entries(folder).map_err(|error| Error::io(folder, "list it", &error))?;
    let is_output_folder = folder.join(VIEWS_FILE).is_file();
    for path in paths {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let is_other_output = is_output_folder && !name.starts_with("branch_records.");
        if is_spark_marker(&name) || is_other_output || is_callgrind_placeholder(&path) {
            continue;
        }
        if path.is_dir() {
            files_in(&path, depth + 1, files)?;
        } else {
            files.push(path);
        }
    }
    Ok(())
}

fn sorted_entries(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let mut paths = Vec::new();
    for entry in folder.read_dir()? {
        paths.push(entry?.path());
    }
    paths.sort();
    Ok(paths)
}

/// Spark leaves `_SUCCESS`, metadata and hidden `.crc` files beside a table. Any other hidden file
/// is skipped too.
fn is_spark_marker(name: &str) -> bool {
    name.starts_with('.') || name == "_SUCCESS" || name.ends_with("_metadata")
}

/// callgrind leaves an empty file beside the files of the threads.
fn is_callgrind_placeholder(path: &Path) -> bool {
    let is_empty = path.metadata().is_ok_and(|metadata| metadata.len() == 0);
    is_empty && !callgrind::thread_files(path).is_empty()
}
