//! How a recorded program ended, which no profile format holds.
//!
//! `record` writes it into the folder of the recording, and the tables keep it from there.

use std::path::Path;
use std::{fs, io};

use dynoscope_schemas::tables::ProfileRow;
use serde::{Deserialize, Serialize};

use crate::core::{Error, Result};
use crate::tables::stored::StoredTable;

/// It is hidden, so that it is not taken for a profile.
const NOTES_FILE: &str = ".dynoscope.json";

/// The code of the warning that a profile lacks part of the run.
pub const CUT_SHORT: &str = "cut_short";
/// The code of the note that says which function `record --only` counted.
pub const ONLY_FUNCTION: &str = "only_function";

/// The code of the note that `record --pid` saw a process only for a while.
pub const ATTACHED_WINDOW: &str = "attached_window";

/// Of several endings, the greatest is the worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Ending {
    ExitStatus(i64),
    Signal(i64),
}

impl Ending {
    pub fn exit_status(self) -> Option<i64> {
        match self {
            Self::ExitStatus(status) => Some(status),
            Self::Signal(_) => None,
        }
    }

    pub fn signal(self) -> Option<i64> {
        match self {
            Self::ExitStatus(_) => None,
            Self::Signal(signal) => Some(signal),
        }
    }

    pub fn of(row: &ProfileRow) -> Option<Self> {
        row.signal
            .map(Self::Signal)
            .or(row.exit_status.map(Self::ExitStatus))
    }

    /// The worst ending in an output folder, if it stores any.
    pub fn stored_in(output_folder: &Path) -> Option<Self> {
        let table =
            StoredTable::open(output_folder, "profiles", &["exit_status", "signal"]).ok()?;
        let statuses = table.numbers("exit_status").ok()?;
        let signals = table.numbers("signal").ok()?;
        (0..table.rows())
            .filter_map(|row| {
                let signal = signals.int(row).map(Self::Signal);
                signal.or(statuses.int(row).map(Self::ExitStatus))
            })
            .max()
    }
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct RecordingNotes {
    pub ending: Option<Ending>,
    /// A sentence for each reason why the recording may not hold the whole run, once.
    pub gaps: Vec<String>,
    /// The function that counting was limited to.
    #[serde(default)]
    pub only: Option<String>,
}

impl RecordingNotes {
    pub fn write_into(&self, recording: &Path) -> Result<()> {
        let path = recording.join(NOTES_FILE);
        let text = serde_json::to_string(self).map_err(Error::new)?;
        fs::write(&path, text).map_err(|error| Error::io(&path, "write it", &error))
    }

    /// A folder that `record` did not write has empty notes.
    pub(super) fn of_recording(folder: &Path) -> Result<Self> {
        let path = folder.join(NOTES_FILE);
        match fs::read(&path) {
            Ok(text) => serde_json::from_slice(&text).map_err(|error| {
                Error::in_file(&path, format_args!("it is damaged ({error})"), "delete it")
            }),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Self::default()),
            Err(error) => Err(Error::io(&path, "read it", &error)),
        }
    }

    pub(super) fn of_output(folder: &Path) -> Self {
        Self {
            ending: Ending::stored_in(folder),
            gaps: stored_gaps(folder).unwrap_or_default(),
            only: None,
        }
    }

    pub(super) fn add(&mut self, other: Self) {
        self.ending = self.ending.max(other.ending);
        self.gaps.extend(other.gaps);
        self.only = self.only.take().or(other.only);
    }
}

fn stored_gaps(output_folder: &Path) -> Result<Vec<String>> {
    let table = StoredTable::open(output_folder, "diagnostics", &["code", "message"])?;
    let codes = table.texts("code")?;
    let messages = table.texts("message")?;
    Ok((0..table.rows())
        .filter(|&row| codes.text(row) == CUT_SHORT)
        .map(|row| messages.text(row).to_owned())
        .collect())
}
