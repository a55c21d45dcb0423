//! Notices that a mapped input was written to while it was in use.

use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, Weak};

use super::diagnostics::lock;
use super::{Error, Result};

static MAPPED_FILES: Mutex<Vec<Weak<FileStamp>>> = Mutex::new(Vec::new());

/// What a file looked like when it was mapped.
#[derive(Debug)]
pub struct FileStamp {
    path: PathBuf,
    metadata: Metadata,
}

impl FileStamp {
    pub fn take(path: &Path, metadata: Metadata) -> Arc<Self> {
        let path = path.to_owned();
        let stamp = Arc::new(Self { path, metadata });

        let mut mapped = lock(&MAPPED_FILES);
        mapped.retain(|other| other.strong_count() > 0);
        mapped.push(Arc::downgrade(&stamp));
        stamp
    }

    pub fn is_current(&self) -> bool {
        let is_there = self
            .path
            .metadata()
            .is_ok_and(|now| is_same_file(&now, &self.metadata));
        is_there && self.require_unchanged().is_ok()
    }

    /// A file that was deleted or renamed over is unchanged, since the map still holds the old one.
    pub fn require_unchanged(&self) -> Result<()> {
        let then = &self.metadata;
        let Ok(now) = self.path.metadata() else {
            return Ok(());
        };
        let is_written = now.len() != then.len() || now.modified().ok() != then.modified().ok();
        if is_same_file(&now, then) && is_written {
            let cause = "it changed while it was being read";
            let remedy = "try again once nothing writes to it";
            return Err(Error::in_file(&self.path, cause, remedy));
        }
        Ok(())
    }
}

/// Fails if any file that this process has mapped was written to.
pub fn require_mapped_files_unchanged() -> Result<()> {
    let mapped = lock(&MAPPED_FILES).clone();
    for stamp in mapped.iter().filter_map(Weak::upgrade) {
        stamp.require_unchanged()?;
    }
    Ok(())
}

pub fn is_same_file(left: &Metadata, right: &Metadata) -> bool {
    left.dev() == right.dev() && left.ino() == right.ino()
}
