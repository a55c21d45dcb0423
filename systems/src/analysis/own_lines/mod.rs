//! What each source line costs, with library code charged to the user's own line that it ran for.

mod charge;
mod folders;
mod ownership;
pub mod payers;
mod quotable;
mod run_files;
mod tables;
pub mod text;

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use bevy_ecs::prelude::*;
use dynoscope_schemas::Evidence;
use dynoscope_schemas::tables::{SourceCalleeRow, SourceFileRow, SourceLineRow};

pub use self::charge::LineKey;
pub use self::folders::SourceFolders;
use self::payers::Charges;
pub use self::quotable::SourceReader;
use self::text::CompiledText;
use super::call_tree::Payers;
use crate::core::{Engine, Error, Result};

pub fn plugin(engine: &mut Engine) {
    engine
        .insert_resource(SourceOptions::default())
        .provides::<LineCosts>()
        .provides::<Payers>()
        .add_run_pass(OwnLineSystems, charge::charge_lines)
        .add_run_table::<SourceLineRow>(tables::write_source_lines)
        .add_run_table::<SourceCalleeRow>(tables::write_source_callees)
        .add_run_table::<SourceFileRow>(tables::write_source_files);
}

#[derive(SystemSet, Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct OwnLineSystems;

#[derive(Resource, Clone, Debug, Default)]
pub struct SourceOptions {
    /// If there are any, only the files in them are the user's own.
    pub folders: Vec<PathBuf>,
    /// Keeps the text of the sources out of the tables.
    pub omits_text: bool,
    /// The user has run the program, so any file that it names may be quoted.
    pub is_trusted: bool,
    /// The name and text of a source that is not on disk.
    pub built_in: Option<(&'static str, &'static str)>,
    /// For a part of an output folder, what that folder says. No file is read then.
    pub stored: Option<Arc<StoredSources>>,
}

/// The files that are the user's own, each with its text if that was stored.
pub type StoredSources = BTreeMap<String, Option<CompiledText>>;

pub struct SourceFile {
    pub binary_id: Arc<str>,
    pub name: Arc<str>,
    pub contents: CompiledText,
}

/// Every source line that cost something, in any binary of the run.
#[derive(Resource)]
#[non_exhaustive]
pub struct LineCosts {
    /// By falling own cost.
    pub lines: Vec<LineCost>,
    /// That of the own and inclusive costs.
    pub evidence: Evidence,
    has_waits: bool,
    own_files: Vec<SourceFile>,
}

/// What one line of one binary cost, in the profile's unit.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct LineCost {
    /// The binary that it was compiled into.
    pub binary_id: Arc<str>,
    /// The path of its file, without `..` and links.
    pub file: Arc<str>,
    /// `None` for the function's code that the compiler ties to no line.
    pub line: Option<u32>,
    /// A function that it is part of, demangled.
    pub function: Option<Arc<str>>,
    /// Whether it is the user's own source, and not a library's.
    pub is_own: bool,
    /// That of its own instructions.
    pub self_cost: i64,
    /// All that was spent while it was the innermost own line on the stack.
    pub own_cost: i64,
    /// All that was spent while it was anywhere on the stack.
    pub inclusive_cost: i64,
    /// The library functions that it calls or inlines, each with its part of the own cost, the
    /// costliest first.
    pub spent_in: Vec<(String, i64)>,
    /// The nanoseconds that threads waited while it was the innermost own line on their stacks.
    pub own_wait: i64,
    /// As `spent_in`, for the own wait.
    pub waited_in: Vec<(String, i64)>,
}

impl LineCost {
    /// Takes over what the line of this number was charged.
    #[doc(hidden)]
    pub fn pay(&mut self, number: usize, charges: &mut Charges) {
        let cost = charges.costs.remove(&number).unwrap_or_default();
        let wait = charges.waits.remove(&number).unwrap_or_default();
        (self.own_cost, self.spent_in) = (cost.whole, cost.parts);
        (self.own_wait, self.waited_in) = (wait.whole, wait.parts);
    }

    fn rank(&self) -> impl Ord {
        let costs = (self.own_cost, self.inclusive_cost);
        (
            Reverse(costs),
            &self.file,
            self.line,
            &self.binary_id,
            &self.function,
        )
    }
}

impl SourceOptions {
    pub fn reader(&self) -> SourceReader {
        if self.is_trusted {
            SourceReader::unlimited()
        } else {
            SourceReader::within(&self.folders)
        }
    }

    pub fn check(&self) -> Result<()> {
        match self.folders.iter().find(|folder| !folder.is_dir()) {
            Some(folder) => Err(Error::in_file(
                folder,
                "this is not a folder",
                "give --source the folder that holds your code",
            )),
            None => Ok(()),
        }
    }
}

impl LineCosts {
    #[doc(hidden)]
    pub fn new(
        mut lines: Vec<LineCost>,
        evidence: Evidence,
        has_waits: bool,
        own_files: Vec<SourceFile>,
    ) -> Self {
        lines.sort_unstable_by(|left, right| left.rank().cmp(&right.rank()));
        Self {
            lines,
            evidence,
            has_waits,
            own_files,
        }
    }
}
