//! The error for a file that is in no known profile format.

use std::path::Path;

use super::{callgrind, text};
use crate::binary;
use crate::core::Error;
use crate::core::diagnostics::some_of;

const KNOWN_FORMATS: &str = "-p takes .fdata, pre-aggregated text, BOLT's YAML, perf.data, callgrind output or a branch_records table";

/// Says what the file is instead, and what to do about it.
pub fn explain(path: &Path, contents: &[u8]) -> Error {
    let description = binary::describe(contents).unwrap_or("data of an unknown kind");
    let remedy = match description {
        "an empty file" => return explain_empty(path),
        "a text file" => return explain_text(path, contents),
        "an ELF binary" => "the binary comes first, and a profile after -p",
        "UTF-16 text" => "convert it with `iconv -f utf-16 -t utf-8`",
        other if other.contains("compressed") => {
            "decompress it; gzip and zstd are read as they are, one layer deep"
        }
        _ => KNOWN_FORMATS,
    };
    let cause = format!("this is {description}, not a profile that can be read");
    Error::in_file(path, cause, remedy)
}

fn explain_empty(path: &Path) -> Error {
    let thread_files = callgrind::thread_files(path);
    if thread_files.is_empty() {
        let remedy = "record it again, and let the program finish";
        return Error::in_file(path, "the profile is empty", remedy);
    }

    let names = some_of(thread_files.iter());
    let cause = format!("this file is empty, and callgrind wrote {names} beside it");
    Error::in_file(path, cause, "give each of those with -p, or their folder")
}

fn explain_text(path: &Path, contents: &[u8]) -> Error {
    let first_line = contents
        .split(|byte| *byte == b'\n')
        .next()
        .unwrap_or_default();
    let cause = format!("no profile starts with {}", text::quote(first_line));
    Error::in_file(path, cause, KNOWN_FORMATS)
}
