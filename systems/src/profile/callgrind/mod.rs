//! callgrind's output, as an exact profile of a whole process.

mod parse;

pub use parse::read;

pub const FORMAT: &str = "callgrind";
/// callgrind's name for instructions executed.
pub const EVENT: &str = "Ir";
/// Starts the name of code that valgrind ties to no file: all but `.text`, at run-time addresses.
pub const UNPLACED: &str = "???";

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
