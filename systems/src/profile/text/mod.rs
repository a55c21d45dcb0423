//! What the line-based formats share: tolerant splitting, numbers, and errors that name the line.

mod fields;
mod malformed;
mod parallel;
mod split;

pub use fields::{Fields, parse_count, parse_hex};
pub use malformed::{Malformed, Parsed, check_length, expected, quote, reject};
pub use parallel::{ParsedLines, RecentName, parse_in_parallel};
pub use split::{line_end, lines, trim_start};
