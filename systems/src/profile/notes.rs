//! What is known of a recording that no profile format holds.
//!
//! `record` writes it into the folder of the recording, and the tables keep it from there.

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::Path;
use std::{fs, io};

use dynoscope_schemas::tables::ProfileRow;
use serde::{Deserialize, Serialize};

use crate::core::diagnostics::Severity;
use crate::core::{Diagnostic, Error, Result};

/// It is hidden, so that it is not taken for a profile.
const NOTES_FILE: &str = ".dynoscope.json";

/// The code of the warning that a profile lacks part of the run.
pub const CUT_SHORT: &str = "cut_short";

/// The code of the note that says which function `record --only` counted.
pub const ONLY_FUNCTION: &str = "only_function";

/// The code of the note that `record --pid` saw a process only for a while.
pub const ATTACHED_WINDOW: &str = "attached_window";

/// The code of the note that says which stretch of time `--time` or `--delay` left.
pub const TIME_WINDOW: &str = "time_window";

/// The code of the warning that callgrind counted only a part of the run.
pub const PARTIAL_COLLECTION: &str = "partial_collection";

/// The code of the warning that an exact recording has left out the callers of some paths.
pub const TOO_MANY_PATHS: &str = "too_many_paths";

/// The code of the note that the kernel's time is one row, under no caller.
pub const KERNEL_AS_ROW: &str = "kernel_as_row";

/// The diagnostics that are about the recording, which its records cannot show a second time.
const LASTING_CODES: [&str; 14] = [
    KERNEL_AS_ROW,
    TIME_WINDOW,
    "throttled",
    "unnamed_code",
    TOO_MANY_PATHS,
    CUT_SHORT,
    ONLY_FUNCTION,
    ATTACHED_WINDOW,
    PARTIAL_COLLECTION,
    "changed_binary",
    "lost_samples",
    "malformed_samples",
    "no_jumps",
    "unchecked_match",
];

/// Of several endings, the greatest is the worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Ending {
    ExitStatus(i64),
    Signal(i64),
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct RecordingNotes {
    pub ending: Option<Ending>,
    /// A sentence for each reason why the recording may not hold the whole run, once.
    pub gaps: Vec<String>,
    /// The function that counting was limited to.
    pub only: Option<String>,
    /// Whether it is a window on a process that was running already.
    pub is_attached: bool,
    /// The nanoseconds of the run that it is limited to.
    pub window: Option<Range<u64>>,
    /// One for each recording that `record` made.
    pub occasions: Vec<Occasion>,
    pub labels: BTreeMap<String, String>,
    /// What an earlier analysis found of it.
    pub doubts: Vec<Doubt>,
}

/// What was run, when and where. The fields are the columns of `runs`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Occasion {
    pub command: Option<String>,
    pub started: String,
    pub recorder: String,
    pub cpu: Option<String>,
    pub elapsed: Option<i64>,
    pub user_time: Option<i64>,
    pub system_time: Option<i64>,
    pub waiting_time: Option<i64>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Doubt {
    code: String,
    message: String,
    is_warning: bool,
}

impl Ending {
    pub fn of(row: &ProfileRow) -> Option<Self> {
        row.signal
            .map(Self::Signal)
            .or(row.exit_status.map(Self::ExitStatus))
    }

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
}

impl Doubt {
    /// `None` if the records would show it again.
    pub(super) fn new(severity: Severity, code: &str, message: &str) -> Option<Self> {
        let is_warning = severity == Severity::Warning;
        LASTING_CODES.contains(&code).then(|| Self {
            code: code.to_owned(),
            message: message.to_owned(),
            is_warning,
        })
    }

    fn diagnostic(&self) -> Option<Diagnostic> {
        let code = LASTING_CODES.into_iter().find(|code| *code == self.code)?;
        Some(if self.is_warning {
            Diagnostic::warning(code, &self.message)
        } else {
            Diagnostic::note(code, &self.message)
        })
    }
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

    /// A label that the two give unlike values is left empty.
    pub(super) fn add(&mut self, other: Self) {
        self.ending = self.ending.max(other.ending);
        self.gaps.extend(other.gaps);
        self.only = self.only.take().or(other.only);
        self.is_attached |= other.is_attached;
        self.window = self.window.take().or(other.window);
        self.occasions.extend(other.occasions);
        self.doubts.extend(other.doubts);
        for (key, value) in other.labels {
            self.labels
                .entry(key)
                .and_modify(|known| {
                    if *known != value {
                        known.clear()
                    }
                })
                .or_insert(value);
        }
    }

    pub(super) fn diagnostics(&self) -> Vec<Diagnostic> {
        let mut all: Vec<_> = self
            .gaps
            .iter()
            .map(|gap| Diagnostic::warning(CUT_SHORT, gap))
            .collect();
        if let Some(function) = &self.only {
            all.push(Diagnostic::note(
                ONLY_FUNCTION,
                format!("only `{function}` and its callees"),
            ));
        }
        if self.is_attached {
            all.push(Diagnostic::note(
                ATTACHED_WINDOW,
                "a window on a process that was running already",
            ));
        }
        if let Some(window) = &self.window {
            let seconds = |time: u64| time as f64 / 1e9;
            let end = match window.end {
                u64::MAX => "its end".to_owned(),
                end => format!("{} s", seconds(end)),
            };
            let message = format!("the run from {} s to {end}", seconds(window.start));
            all.push(Diagnostic::note(TIME_WINDOW, message));
        }
        all.extend(self.doubts.iter().filter_map(Doubt::diagnostic));
        all
    }
}
