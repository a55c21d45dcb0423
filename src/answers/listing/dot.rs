//! A function's control-flow graph in Graphviz's DOT language, weighted by its counts.

use dynoscope_schemas::tables::EdgeRow;

use super::ShownFunction;
use super::code::ListedBlock;
use crate::render::{clean, number_or_unknown};

/// Graphviz refuses a string of over 16 KB.
const INSTRUCTIONS_PER_NODE: usize = 100;

/// The saturation of the hottest block's colour, at which its text is still legible.
const FULL_SATURATION: f64 = 0.7;

/// How much wider than a cold edge the hottest one is, in points.
const EXTRA_PEN_WIDTH: f64 = 4.0;

pub fn graph(function: &ShownFunction) -> String {
    let title = escape(&function.quality.label(&function.short_name()));
    let full_heat = function.full_heat() as f64;

    let mut text = format!("digraph cfg {{\n  label=\"{title}\";\n  labelloc=t;\n");
    text += "  node [shape=box, style=filled, fontname=monospace, fontsize=10];\n";
    for (position, block) in function.listing.blocks.iter().enumerate() {
        let attributes = node_attributes(block, function, full_heat);
        text += &format!("  b{position} [{attributes}];\n");
    }
    for (from, block) in function.listing.blocks.iter().enumerate() {
        for edge in &block.edges {
            let mut attributes = String::new();
            if function.quality.counts_executions {
                attributes = edge_attributes(&edge.row, full_heat);
            }
            text += &format!("  b{from} -> b{} [{attributes}];\n", edge.to);
        }
    }
    text + "}\n"
}

fn node_attributes(block: &ListedBlock, function: &ShownFunction, full_heat: f64) -> String {
    let weight = function.weight_of_block(block);
    let count = function.weight_text(weight);
    // `\l` ends a line that is aligned left.
    let mut label = format!("{}: {count}\\l", block.row.address);
    for shown in block.instructions.iter().take(INSTRUCTIONS_PER_NODE) {
        label += &escape(&shown.text);
        label += "\\l";
    }
    let saturation = FULL_SATURATION * weight.unwrap_or(0) as f64 / full_heat;
    format!("label=\"{label}\", fillcolor=\"0.05 {saturation:.3} 1.0\"")
}

fn edge_attributes(edge: &EdgeRow, full_heat: f64) -> String {
    let count = number_or_unknown(edge.executions);
    let executions = edge.executions.unwrap_or(0);
    let width = 1.0 + EXTRA_PEN_WIDTH * (executions as f64 / full_heat).min(1.0);
    let style = if executions > 0 { "solid" } else { "dotted" };
    format!("label=\"{count}\", penwidth={width:.2}, style={style}")
}

/// Text for inside a quoted DOT string, in which Graphviz also reads HTML entities.
fn escape(text: &str) -> String {
    clean(text)
        .replace('\\', "\\\\")
        .replace('"', "\\\"")
        .replace('&', "&amp;")
}
