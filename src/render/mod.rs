//! Text for people: numbers, colours, aligned tables, and names made safe to print.

mod escape;
mod numbers;
pub mod quality;
mod style;
pub mod summary;
mod table;

pub use escape::{clean, markdown, shell_word};
pub use numbers::{change, counters_json, known, number, percent, signed};
pub use style::{FAINT, GOOD, HEADING, HOT, WARNING, paint, shortened};
pub use table::Table;
