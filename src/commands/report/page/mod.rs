//! Puts the report's markup, style sheet, scripts and data together in one file.

use dynoscope_systems::tables::folder::REPORT_HEADER;
use serde::Serialize;

const TEMPLATE: &str = include_str!("page.html");
const STYLE: &str = include_str!("page.css");
/// The scripts share one scope, and each uses only those before it.
const SCRIPTS: [&str; 14] = [
    include_str!("dom.js"),
    include_str!("format.js"),
    include_str!("data.js"),
    include_str!("cost.js"),
    include_str!("summary.js"),
    include_str!("treemap.js"),
    include_str!("heat.js"),
    include_str!("graph_layout.js"),
    include_str!("graph.js"),
    include_str!("detail.js"),
    include_str!("functions.js"),
    include_str!("promotion.js"),
    include_str!("counters.js"),
    include_str!("main.js"),
];
pub fn assemble(data: &impl Serialize) -> serde_json::Result<String> {
    // With every `<` escaped, no name can end the element that holds the data.
    let json = serde_json::to_string(data)?.replace('<', "\\u003c");

    // The data goes in last, so that a name in it cannot be taken for a placeholder.
    Ok((REPORT_HEADER.to_owned() + TEMPLATE)
        .replace("/* style */", STYLE)
        .replace("/* scripts */", &SCRIPTS.concat())
        .replacen("/* data */", &json, 1))
}
