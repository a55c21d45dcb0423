//! Warns of binaries that are matched by their path alone, where the recording cannot show that
//! they are the builds that ran.

use std::collections::BTreeSet;
use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::{Duration, SystemTime};

use super::BoundProfile;
use crate::binary::Binary;
use crate::core::Diagnostic;
use crate::core::diagnostics::some_of;
use crate::profile::model::{MappedFile, Object};

const REMEDY: &str = "`perf record --buildid-mmap` records build ids";

enum FileVerdict {
    /// It has the recorded inode, and is older than the recording.
    Same,
    /// It lies at the recorded path, and was put there after the recording.
    Changed,
    Unknown,
}

impl BoundProfile {
    pub(super) fn warn_of_unchecked_matches(&mut self) {
        let mut changed = BTreeSet::new();
        let mut unknown = BTreeSet::new();
        for (space, owner) in (0..).zip(&self.owners) {
            if let Some(owner) = owner
                && let Some(object) = self.profile.spaces.as_object(space)
                && object.id.is_none()
            {
                let binary = &self.binaries[*owner];
                let path = binary.path().display().to_string();
                match self.verdict_on(object, binary) {
                    FileVerdict::Same => {}
                    FileVerdict::Changed => _ = changed.insert(path),
                    FileVerdict::Unknown => _ = unknown.insert(path),
                }
            }
        }

        if !changed.is_empty() {
            let message = format!(
                "{} changed after the recording, which has no build ids, so the results may be \
                 of another build; {REMEDY}",
                some_of(changed.iter())
            );
            self.profile
                .diagnostics
                .push(Diagnostic::warning("changed_binary", message));
        }
        // Branches and counted instructions fit no other build, but plain samples often do.
        if !unknown.is_empty() && self.profile.has_plain_samples() {
            let message = format!(
                "{} matched by name alone, and the samples cannot show whether that build ran; {REMEDY}",
                some_of(unknown.iter())
            );
            self.profile
                .diagnostics
                .push(Diagnostic::warning("unchecked_match", message));
        }
    }

    fn verdict_on(&self, object: &Object, binary: &Binary) -> FileVerdict {
        let Ok(metadata) = binary.path().metadata() else {
            return FileVerdict::Unknown;
        };
        let sources = self.profile.sources.iter();
        let mapped: Vec<&MappedFile> = sources
            .flat_map(|source| &source.mapped_files)
            .filter(|file| file.path == object.path)
            .collect();

        let is_at_recorded_path = binary
            .path()
            .canonicalize()
            .is_ok_and(|path| path == Path::new(&object.path));
        if !mapped.is_empty() && mapped.iter().all(|file| is_same(file, &metadata)) {
            FileVerdict::Same
        } else if is_at_recorded_path && mapped.iter().any(|file| was_replaced(file, &metadata)) {
            FileVerdict::Changed
        } else {
            FileVerdict::Unknown
        }
    }
}

/// A file system soon gives the inode of a deleted file to a new one, so the time counts too.
fn is_same(file: &MappedFile, now: &Metadata) -> bool {
    file.inode == now.ino() && !is_after_recording(file, now.modified().ok())
}

/// Renaming a file into place keeps its modification time, but sets that of its status.
fn was_replaced(file: &MappedFile, now: &Metadata) -> bool {
    let since_epoch = Duration::new(now.ctime().max(0) as u64, now.ctime_nsec() as u32);
    let status_changed = SystemTime::UNIX_EPOCH.checked_add(since_epoch);
    !is_same(file, now) && file.recorded.is_some() && status_changed >= file.recorded
}

fn is_after_recording(file: &MappedFile, time: Option<SystemTime>) -> bool {
    file.recorded.is_some() && time > file.recorded
}
