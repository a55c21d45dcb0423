//! Reads callgrind's output, as an exact profile of a whole process.

mod contexts;
mod costs;
mod parse;

pub use crate::profile::notes::PARTIAL_COLLECTION;
use std::path::Path;

pub use parse::read;

pub const FORMAT: &str = "callgrind";
/// callgrind's name for instructions executed.
pub const EVENT: &str = "Ir";
/// Starts the name of code that valgrind ties to no file. That is everything but `.text`, at
/// run-time addresses.
pub const UNPLACED: &str = "???";

/// The highest thread number whose file is looked for.
const MAX_THREADS: usize = 999;

pub fn recognizes(text: &[u8]) -> bool {
    let first_lines: [&[u8]; 6] = [
        b"# callgrind",
        b"version:",
        b"creator:",
        b"events:",
        b"positions:",
        b"desc:",
    ];
    first_lines.iter().any(|start| text.starts_with(start))
}

/// The files `PATH-01`, `PATH-02` and so on, which `--separate-threads=yes` writes.
pub fn thread_files(path: &Path) -> Vec<String> {
    (1..=MAX_THREADS)
        .map(|thread| format!("{}-{thread:02}", path.display()))
        .filter(|candidate| Path::new(candidate).is_file())
        .collect()
}
