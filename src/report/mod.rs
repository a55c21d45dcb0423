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
use self::data::{PageData, PagePaths, Run, Tree, samples_element};
use crate::answers::own_lines::with_source;
use crate::answers::paths::flames::{FlameOutline, Flames};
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
    let preview = preview::markup(&run);
    let tree = Tree::read(&run)?;
    let timeline = tree.as_ref().and_then(|tree| tree.timeline.as_ref());
    let (summary, outline) = rayon::join(
        || {
            payload::element(
                "data",
                &PageData::of(&run, filter, timeline.is_some(), change)?,
            )
        },
        || tree.as_ref().map(Tree::outline),
    );
    let mut summary = summary?;
    let mut drawn = None;
    if let Some((tree, outline)) = tree.as_ref().zip(outline) {
        let room = (max_size / 2).saturating_sub(page::assemble(&preview, &summary).len());
        let (flames, element) = fit_paths(&run, tree, &outline, room)?;
        summary += &element;
        drawn = Some((tree, flames));
    }

    let least_size = page::assemble(&preview, &summary).len();
    let Some(mut room) = max_size.checked_sub(least_size) else {
        bail!(
            "{}: its report takes {} bytes without any code; raise --max-size",
            folder.display(),
            number(least_size)
        );
    };
    if let Some((tree, flames)) = drawn {
        let element = samples_element(&run, tree, &flames, room / 2)?.unwrap_or_default();
        room -= element.len();
        summary += &element;
    }
    let attachments = Attachments::fill(&run, room)?;
    Ok(Page {
        html: page::assemble(&preview, &(summary + &attachments.markup)),
        source_files: attachments.source_files,
    })
}

/// Sums ever more of the small paths, until their element fits the room or no more may be summed.
fn fit_paths<'a>(
    run: &Run,
    tree: &Tree,
    outline: &FlameOutline<'a>,
    room: usize,
) -> Result<(Flames<'a>, String)> {
    let draw = |share| -> Result<_> {
        let flames = outline.flames(share);
        let element = payload::element("paths", &PagePaths::of(run, tree, &flames, share))?;
        Ok((flames, element))
    };
    let [finer @ .., coarsest] = LEAST_PATH_SHARES;
    for share in finer {
        let (flames, element) = draw(share)?;
        if element.len() <= room {
            return Ok((flames, element));
        }
    }
    draw(coarsest)
}
