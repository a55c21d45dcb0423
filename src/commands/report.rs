//! `dynoscope report`: writes one HTML file that needs nothing else.

use std::io::Write;

use anyhow::{Result, bail};
use dynoscope_systems::tables::folder::{REPORT_FILE, is_output_file};
use serde_json::json;

use crate::args::ReportArgs;
use crate::console::Console;
use crate::output_file::{is_standard_output, write_file};
use crate::report::make_page;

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
    let page = make_page(&args.dir, &args.filter.filter(), None, args.max_size)?;

    console.phase("write");
    write_file(&path, |file| file.write_all(page.html.as_bytes()))?;

    if is_standard_output(&path) {
        return Ok(());
    }
    if console.json {
        let path = path.to_string_lossy();
        console.print_json(&json!({"output": path, "source_files": page.source_files}))
    } else {
        console.print(&page.announcement(&path))
    }
}
