//! Text for people: numbers, colours, aligned tables, and names made safe to print.

mod cost;
mod escape;
mod names;
mod numbers;
pub mod own_lines;
pub mod paths;
pub mod quality;
mod short_names;
mod style;
mod table;

pub use cost::{SampleColumns, cost_heading, cost_text};
pub use escape::{clean, command_line, escape_json_controls, escape_markdown, shell_word};
pub use names::{function_name, place_name, words};
pub use numbers::{counters_json, number, number_or_unknown, percent, percent_change};
pub use short_names::{ShortNames, shortest_name};
pub use style::{FAINT, GOOD, HEADING, HOT, WARNING, paint, shortened};
pub use table::TextTable;
