//! Puts the report's markup, style sheet, scripts and data together in one file.

use dynoscope_systems::tables::folder::REPORT_HEADER;

const TEMPLATE: &str = include_str!("page.html");
const STYLE: &str = include_str!("page.css");
/// The scripts share one scope, and each uses only those before it.
const SCRIPTS: &[&str] = &[
    include_str!("dom.js"),
    include_str!("format.js"),
    include_str!("data.js"),
    include_str!("route.js"),
    include_str!("part.js"),
    include_str!("parts.js"),
    include_str!("spending.js"),
    include_str!("name_search.js"),
    include_str!("filters.js"),
    include_str!("timeline.js"),
    include_str!("place.js"),
    include_str!("findings.js"),
    include_str!("own_lines.js"),
    include_str!("change_parts.js"),
    include_str!("assembly.js"),
    include_str!("graph_layout.js"),
    include_str!("graph.js"),
    include_str!("function.js"),
    include_str!("functions.js"),
    include_str!("source.js"),
    include_str!("flame_tree.js"),
    include_str!("flame_source.js"),
    include_str!("flame_graphs.js"),
    include_str!("flame.js"),
    include_str!("promotion.js"),
    include_str!("binaries.js"),
    include_str!("overview.js"),
    include_str!("change.js"),
    include_str!("main.js"),
];

/// `preview` stands in the page until a script replaces it, and `elements` hold the data.
pub fn assemble(preview: &str, elements: &str) -> String {
    (REPORT_HEADER.to_owned() + TEMPLATE)
        .replace("/* style */", STYLE)
        .replace("/* scripts */", &SCRIPTS.concat())
        .replacen("<!-- preview -->", preview, 1)
        .replacen("<!-- data -->", elements, 1)
}
