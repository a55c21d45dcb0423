//! Keeps each file as it was before a rebuild changed it, so that all can be put back.
//!
//! The copies are in a journal in the working folder. It outlives a kill, and the next run finishes
//! the job.

mod journal;
mod state;

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use dynoscope_systems::core::{Error, Result};

use self::journal::Journal;
use self::state::State;
pub use self::state::replace_file;
use super::product::Product;

pub struct Undo {
    journal: Journal,
    /// By absolute path, so a folder comes before what it holds.
    originals: BTreeMap<PathBuf, Original>,
}

struct Original {
    state: State,
    /// Where a file's contents lie in the journal.
    offset: u64,
}

impl Undo {
    /// Also tells whether it had to repair what a killed run left.
    pub fn begin() -> Result<(Self, bool)> {
        let (journal, leftovers) = Journal::open()?;
        let mut undo = Self {
            journal,
            originals: leftovers.originals,
        };
        let has_leftovers = !undo.originals.is_empty();
        undo.drop_what_changed_after(leftovers.last_alive)?;
        undo.restore_all()?;
        undo.forget_all()?;
        undo.journal.start_heartbeat()?;
        Ok((undo, has_leftovers))
    }

    /// Call it before `path` changes.
    pub fn save(&mut self, path: &Path) -> Result<()> {
        if self.originals.contains_key(path) || self.journal.lies_in(path) {
            return Ok(());
        }
        // A device or a pipe has nothing to put back.
        let Some(state) = State::of(path) else {
            return Ok(());
        };
        let offset = self.journal.append(path, &state)?;
        self.originals
            .insert(path.to_owned(), Original { state, offset });
        Ok(())
    }

    /// When a file was modified before it was saved. `None` if it was not there, or is not saved.
    pub fn modified_before(&self, path: &Path) -> Option<SystemTime> {
        self.originals.get(path)?.state.modified()
    }

    pub fn is_new(&self, path: &Path) -> bool {
        let original = self.originals.get(path);
        original.is_some_and(|original| original.state == State::Absent)
    }

    pub fn restore_all(&self) -> Result<()> {
        self.restore_where(|_| true)
    }

    pub fn restore(&self, path: &Path) -> Result<()> {
        let Some(Original { state, offset }) = self.originals.get(path) else {
            return Ok(());
        };
        state
            .restore(path, || self.journal.contents_at(*offset))
            .map_err(|error| Error::io(path, "put it back", &error))
    }

    /// Goes on after a failure, and reports the first.
    pub fn restore_where(&self, is_wanted: impl Fn(&Path) -> bool) -> Result<()> {
        let wanted = self.originals.keys().filter(|path| is_wanted(path));
        let (new, old): (Vec<_>, Vec<_>) = wanted.partition(|path| self.is_new(path));
        // A new folder must be emptied before it is removed, and an old one made before it is filled.
        let outcomes = new
            .into_iter()
            .rev()
            .chain(old)
            .map(|path| self.restore(path));
        outcomes.fold(Ok(()), Result::and)
    }

    /// Takes the files as they are now for the originals.
    pub fn forget_all(&mut self) -> Result<()> {
        self.originals.clear();
        self.journal.clear()
    }

    /// Leaves the files as they are now.
    pub fn finish(mut self) -> Result<()> {
        self.forget_all()
    }

    /// What the user changed since is theirs. But what they built since may hold our objects, so it
    /// is removed, to be built again.
    fn drop_what_changed_after(&mut self, time: SystemTime) -> Result<()> {
        let is_later = |path: &Path| {
            path.symlink_metadata().is_ok_and(|metadata| {
                let changed = Duration::new(metadata.ctime() as u64, metadata.ctime_nsec() as u32);
                UNIX_EPOCH + changed > time
            })
        };
        for (path, _) in self.originals.extract_if(.., |path, _| is_later(path)) {
            if !path.is_symlink() && Product::at(&path).is_some() {
                fs::remove_file(&path).map_err(|error| Error::io(&path, "remove it", &error))?;
            }
        }
        Ok(())
    }
}
