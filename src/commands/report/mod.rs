//! `dynoscope report`: writes one HTML file that needs nothing else.

mod data;
mod page;

use std::io::Write;

use anyhow::{Result, bail};
use dynoscope_systems::matching::folder::OutputFolder;
use dynoscope_systems::tables::folder::{REPORT_FILE, is_output_file};
use serde_json::json;

use self::data::PageData;
use crate::args::ReportArgs;
use crate::commands::output_file::{is_standard_output, write_file};
use crate::console::Console;
use crate::render::clean;

pub fn run(args: &ReportArgs, console: &Console) -> Result<()> {
    console.phase("read");
    let path = match &args.output {
        Some(path) => path.clone(),
        None => args.dir.join(REPORT_FILE),
    };
    if args.output.is_none() && path.is_file() && !path.is_symlink() && !is_output_file(&path) {
        bail!(
            "{}: dynoscope did not write this file and will not overwrite it; \
             name the report with -o",
            path.display()
        );
    }
    let folder = OutputFolder::open(&args.dir)?;
    let html = page::assemble(&PageData::read(&folder)?)?;

    console.phase("write");
    write_file(&path, |file| file.write_all(html.as_bytes()))?;

    if is_standard_output(&path) {
        return Ok(());
    }
    let path = path.to_string_lossy();
    if console.json {
        console.print_json(&json!({"output": path}))
    } else {
        console.print(&format!("Wrote {}\n", clean(&path)))
    }
}
