//! `dynoscope report`: writes one HTML file that needs nothing else.

mod attachments;
mod data;
mod page;
mod payload;
mod preview;

use std::io::Write;
use std::path::Path;

use anyhow::{Result, bail};
use dynoscope_systems::analysis::inputs::folder::OutputFolder;
use dynoscope_systems::tables::folder::{REPORT_FILE, is_output_file};
use serde_json::json;

use self::attachments::Attachments;
pub use self::data::Change;
use self::data::{PageData, Run};
use crate::args::ReportArgs;
use crate::commands::output_file::{is_standard_output, write_file};
use crate::console::Console;
use crate::render::own_lines::with_source;
use crate::render::{clean, number};

/// Paths under each of these shares are summed, until the page leaves room for code.
const LEAST_PATH_SHARES: [f64; 4] = [0.0, 1e-5, 1e-4, 1e-3];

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
    let page = make_page(&folder, None, args.max_size)?;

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

pub struct Page {
    pub html: String,
    /// How many it holds the text of.
    source_files: usize,
}

impl Page {
    pub fn announcement(&self, path: &Path) -> String {
        let source = with_source(self.source_files);
        format!("Wrote {}{source}\n", clean(&path.to_string_lossy()))
    }
}

/// With a `change`, the page also shows how the folder differs from an earlier one.
pub fn make_page(folder: &OutputFolder, change: Option<&Change>, max_size: usize) -> Result<Page> {
    let run = Run::recall(folder)?;
    let mut data = PageData::of(&run, change)?;
    let preview = preview::markup(&run);
    let mut summary = String::new();
    for share in LEAST_PATH_SHARES {
        data.draw_paths(&run, share);
        summary = payload::element("data", &data)?;
        if page::assemble(&preview, &summary).len() <= max_size / 2 {
            break;
        }
    }

    let least_size = page::assemble(&preview, &summary).len();
    let Some(room) = max_size.checked_sub(least_size) else {
        bail!(
            "{}: its report takes {} bytes without any code; raise --max-size",
            folder.path.display(),
            number(least_size)
        );
    };
    let attachments = Attachments::fill(&run, room)?;
    Ok(Page {
        html: page::assemble(&preview, &(summary + &attachments.markup)),
        source_files: attachments.source_files,
    })
}
