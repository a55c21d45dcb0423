//! What the page shows where its scripts do not run, as in a CI server's viewer of artifacts.

use anstream::adapter::strip_str;

use super::data::Run;
use crate::render::{TextTable, cost_heading, cost_text, shortest_name};
use crate::results::FunctionExt;

const LISTED_FUNCTIONS: usize = 10;

const NEEDS_SCRIPTS: &str =
    "The report needs its scripts. If it does not open, save it and open the file.";

pub fn markup(run: &Run) -> String {
    let unit = run.facts.cost_unit();
    let mut table = TextTable::new(&[&run.quality.label(&cost_heading(&unit)), "<function"]);
    for listed in run.functions().take(LISTED_FUNCTIONS) {
        if let Some(cost) = listed.row.self_cost {
            let name = listed.row.plain_name();
            table.row([cost_text(cost, &unit), shortest_name(&name)]);
        }
    }
    let text = strip_str(&table.to_string()).to_string();
    format!(
        "<p>{NEEDS_SCRIPTS}</p><pre>{}</pre>",
        html_escape::encode_text(&text)
    )
}
