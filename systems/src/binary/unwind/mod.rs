//! The unwind tables, which say where functions are, where their exceptions land, and how to
//! find their callers.

mod eh_frame;
mod frame_rules;
mod lsda;
mod step;

use std::ops::Range;
use std::sync::OnceLock;

use dynoscope_schemas::{Address, Function};

pub use self::eh_frame::UnwindEntry;
pub use self::frame_rules::{FrameRule, FrameTables};
pub use self::lsda::CallSite;
pub use self::step::{Registers, StackMemory, Step};
use super::image::Image;

/// The entries of `.eh_frame`. They are read on first use, since most binaries with symbols and
/// without exceptions never need them.
pub struct UnwindTables {
    entries: OnceLock<Vec<UnwindEntry>>,
    may_have_exception_tables: bool,
}

impl UnwindTables {
    pub fn new(image: &Image) -> Self {
        let has_exception_section = image
            .sections
            .iter()
            .any(|section| section.name.contains("except_table"));
        let tables = Self {
            entries: OnceLock::new(),
            may_have_exception_tables: has_exception_section || image.sections.is_empty(),
        };
        if tables.may_have_exception_tables {
            // Read the entries now, or every core would wait for them at its first function.
            tables.entries(image);
        }
        tables
    }

    pub fn entries_starting_in(
        &self,
        image: &Image,
        range: Range<Address>,
    ) -> impl Iterator<Item = &UnwindEntry> {
        let entries = self.entries(image);
        let first = entries.partition_point(|entry| entry.range.start < range.start);
        entries[first..]
            .iter()
            .take_while(move |entry| entry.range.start < range.end)
    }

    /// The call sites of a function or cold part that have a landing pad.
    pub fn call_sites(&self, image: &Image, part: &Function) -> Vec<CallSite> {
        let mut sites = Vec::new();
        if !self.may_have_exception_tables {
            return sites;
        }
        for entry in self.entries_starting_in(image, part.address..part.end()) {
            if let Some(lsda) = entry.lsda {
                // An error is ignored, so a damaged table yields the sites before the damage.
                lsda::read_call_sites(image, lsda, entry.range.start, &mut sites).ok();
            }
        }
        sites
    }

    fn entries(&self, image: &Image) -> &[UnwindEntry] {
        self.entries.get_or_init(|| eh_frame::read_entries(image))
    }
}
