//! A recording that one of our own recorders has just made.

use std::sync::{Arc, Mutex};

use super::model::{Recording, Source};
use super::{Profile, ReadOptions, RecordingNotes};
use crate::binary::Binary;
use crate::core::Result;
use crate::core::diagnostics::lock;

const FORMAT: &str = "dynoscope";

/// It is still in memory, with the binaries that were opened for it. Clones share it, and it can be
/// analysed once.
#[derive(Clone)]
pub struct OwnRecording(Arc<Mutex<Option<(Recording, Vec<Binary>)>>>);

impl OwnRecording {
    pub(super) fn new(mut recording: Recording, mut files: Vec<Binary>) -> Self {
        recording.source.format = FORMAT.to_owned();
        // One that was overwritten is looked for by its id, like any that is missing.
        files.retain(|file| file.require_unchanged().is_ok());
        Self(Arc::new(Mutex::new(Some((recording, files)))))
    }

    /// `name` stands for the profile's path.
    pub fn describe(&self, name: &str, notes: RecordingNotes) {
        if let Some((recording, _)) = &mut *lock(&self.0) {
            recording.source = Source {
                path: name.to_owned(),
                ending: notes.ending,
                ..recording.source.clone()
            };
            recording.notes = notes;
        }
    }

    /// `None` once it has been taken.
    pub(crate) fn copy(&self) -> Option<Result<Profile>> {
        let recording = lock(&self.0).as_ref()?.0.clone();
        Some(Profile::of_recording(recording, &ReadOptions::default()))
    }

    /// `None` if it has been taken before.
    pub(crate) fn take(&self, options: &ReadOptions) -> Option<Result<(Profile, Vec<Binary>)>> {
        let (recording, files) = lock(&self.0).take()?;
        Some(Profile::of_recording(recording, options).map(|profile| (profile, files)))
    }
}
