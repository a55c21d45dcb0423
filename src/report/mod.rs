//! The report: one HTML file that needs nothing else.

mod attachments;
mod data;
mod page;
mod payload;
mod preview;

use std::path::Path;

use anyhow::{Result, bail};
use dynoscope_systems::profile::SampleFilter;

use self::attachments::Attachments;
use self::data::{PageData, Run};
use crate::answers::own_lines::with_source;
use crate::render::{clean, number};
use crate::results::Results;

pub use self::data::Change;

/// Paths under each of these shares are summed, until the page leaves room for code.
const LEAST_PATH_SHARES: [f64; 4] = [0.0, 1e-5, 1e-4, 1e-3];

pub struct Page {
    pub html: String,
    /// How many it holds the text of.
    pub source_files: usize,
}

impl Page {
    pub fn announcement(&self, path: &Path) -> String {
        let source = with_source(self.source_files);
        format!("Wrote {}{source}\n", clean(&path.to_string_lossy()))
    }
}

/// With a `change`, the page also shows how the folder differs from an earlier one.
pub fn make_page(
    folder: &Path,
    filter: &SampleFilter,
    change: Option<&Change>,
    max_size: usize,
) -> Result<Page> {
    let results = Results::open_part(folder, filter, &Run::question())?;
    let run = Run::read(&results)?;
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
            folder.display(),
            number(least_size)
        );
    };
    let attachments = Attachments::fill(&run, room)?;
    Ok(Page {
        html: page::assemble(&preview, &(summary + &attachments.markup)),
        source_files: attachments.source_files,
    })
}
