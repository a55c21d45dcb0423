//! `dynoscope report`: one HTML file that needs nothing else.

mod data;

use std::io::{Read, Write};

use anyhow::{Result, bail};
use dynoscope_systems::tables::folder::write_file;
use serde_json::json;

use crate::cli::Console;
use crate::cli::args::ReportArgs;
use crate::commands::output_folder::OutputFolder;
use crate::render::clean;

const PAGE: &str = include_str!("page.html");
const SCRIPTS: [&str; 4] = [
    include_str!("dom.js"),
    include_str!("maps.js"),
    include_str!("graph.js"),
    include_str!("page.js"),
];

pub fn run(args: &ReportArgs, console: &Console) -> Result<()> {
    console.phase("read");
    let path = args
        .output
        .clone()
        .unwrap_or_else(|| args.dir.join("report.html"));
    let marker = PAGE.split_inclusive('\n').take(2).collect::<String>();
    let is_foreign = |file| {
        std::io::read_to_string(Read::take(file, marker.len() as u64)).ok() != Some(marker.clone())
    };
    if args.output.is_none() && std::fs::File::open(&path).is_ok_and(is_foreign) {
        bail!(
            "{}: dynoscope did not write this file and will not overwrite it; name the report with -o",
            path.display()
        );
    }
    // With every `<` escaped, no name can end the element that holds the data.
    let data = data::collect(&OutputFolder::open(&args.dir)?)?
        .to_string()
        .replace('<', "\\u003c");
    let page = PAGE
        .replace("/* style */", include_str!("page.css"))
        .replace("/* scripts */", &SCRIPTS.concat());
    console.phase("write");
    write_file(&path, |file| {
        file.write_all(page.replacen("/* data */", &data, 1).as_bytes())
    })?;
    let path = path.to_string_lossy();
    if console.json {
        console.print_json(&json!({"output": path}))
    } else {
        console.print(&format!("Wrote {}\n", clean(&path)))
    }
}
