//! Writes a profile as a `branch_records` table, with no binary at hand.

use dynoscope_schemas::ProfileKind;
use dynoscope_schemas::row::Row;
use dynoscope_schemas::tables::BranchRecordRow;

use super::PendingFile;
use crate::analysis::inputs::run_id;
use crate::analysis::records::UnanalyzedRecords;
use crate::core::Error;
use crate::core::{Diagnostics, Result};
use crate::profile::{METADATA_KEY, OwnRecording, Profile, RecordingNotes, StoredRecording};
use crate::resolve::BoundProfile;
use crate::tables::{Format, Output};

pub fn of_own(recording: &OwnRecording) -> Result<PendingFile<'static>> {
    let profile = recording
        .copy()
        .ok_or_else(|| Error::new("the recording has been analysed"))?;
    encode(profile?, Format::Parquet)
}

pub(super) fn encode(profile: Profile, format: Format) -> Result<PendingFile<'static>> {
    let kind = profile
        .declared_kind()
        .unwrap_or(ProfileKind::BranchSamples);
    let notes = RecordingNotes {
        ending: profile
            .sources
            .iter()
            .filter_map(|source| source.ending)
            .max(),
        occasions: profile.occasions.clone(),
        labels: profile.labels.clone(),
        ..RecordingNotes::default()
    };
    let stored = StoredRecording::new(&profile.spaces, &profile.paths, notes, &profile.diagnostics);
    let stored = serde_json::to_string(&stored).map_err(Error::new)?;
    let bound = BoundProfile::without_binaries(profile);
    let run_id = run_id(&bound, "");
    let output = match format {
        Format::Parquet => Output::new(run_id, Some(&std::env::temp_dir()), false),
        Format::Arrow => Output::new(run_id, None, true),
    };

    let diagnostics = Diagnostics::default();
    UnanalyzedRecords::collect(&bound, &diagnostics).write(&bound, &output, kind, &diagnostics);
    if let Some(error) = diagnostics.failure() {
        return Err(error);
    }
    let table = output.take(BranchRecordRow::declaration().name);
    Ok(Box::new(|out| match table {
        Some(table) => table.with_metadata(METADATA_KEY, stored).write(out),
        None => Ok(()),
    }))
}
