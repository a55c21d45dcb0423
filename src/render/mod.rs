//! Text for people: numbers, colours, aligned tables, and names made safe to print.

mod cost;
mod escape;
mod numbers;
mod places;
mod screen;
mod short_names;
mod style;
mod table;

pub use cost::{SampleColumns, cost_heading, cost_text, time_text};
pub use escape::{
    clean, clean_lines, command_line, escape_json_controls, escape_markdown, shell_word,
};
pub use numbers::{counted, counters_json, number, number_or_unknown, percent, percent_change};
pub use places::Places;
pub use screen::{Screen, caveats_text, paragraph, screen_width, wrapped};
pub use short_names::{ShortNames, is_short_form, short_name, shortest_name};
pub use style::{FAINT, GOOD, HEADING, HOT, WARNING, paint, shortened, words};
pub use table::TextTable;
