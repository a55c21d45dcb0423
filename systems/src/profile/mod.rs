//! Reads profiles of every format into one neutral form. This layer knows no bevy world.

mod aggregate;
pub(crate) mod callgrind;
mod carried;
mod combine;
pub(crate) mod compression;
mod cost_unit;
mod counted;
pub mod event_name;
mod fdata;
mod filter;
mod fingerprint;
mod formats;
mod gather;
pub(crate) mod listing;
pub(crate) mod model;
mod notes;
pub(crate) mod object_files;
mod own;
mod perf;
pub(crate) mod preagg;
mod stored;
mod sums;
mod table;
pub(crate) mod text;
mod unrecognized;
pub(crate) mod yaml;

use std::path::PathBuf;
use std::sync::Arc;

pub use self::perf::PerfMap;
pub use aggregate::Profile;
pub use callgrind::{EVENT as SIMULATED_EVENT, PARTIAL_COLLECTION};
pub use carried::{Carried, CarriedShares};
pub use cost_unit::CostUnit;
pub use filter::SampleFilter;
pub use model::paths::ThreadId;
pub(crate) use model::{Location, Record, Space, sum, weight};
pub use model::{Recording, Source};
pub use notes::{
    ATTACHED_WINDOW, CUT_SHORT, Ending, KERNEL_AS_ROW, ONLY_FUNCTION, Occasion, RecordingNotes,
    TIME_WINDOW, TOO_MANY_PATHS,
};
pub use own::OwnRecording;
pub use perf::LiveReader;
pub(crate) use stored::{METADATA_KEY, StoredRecording};

/// A profile format that dynoscope does not know by itself. It is tried before the built-in ones.
pub trait ProfileFormat: Send + Sync + 'static {
    /// Its name in the `profiles` table.
    fn name(&self) -> &str;

    /// Whether these bytes, already decompressed, are in this format.
    fn recognizes(&self, bytes: &[u8]) -> bool;

    /// Reads them. An error says what is wrong and where; the file's name is added to it.
    fn read(&self, bytes: &[u8], recording: &mut Recording) -> Result<(), String>;
}

/// How to read profiles and find the binaries that they name.
#[derive(Clone, Default)]
pub struct ReadOptions {
    pub formats: Vec<Arc<dyn ProfileFormat>>,
    pub event: Option<String>,
    pub filter: SampleFilter,
    pub sysroot: Option<PathBuf>,
    /// The binary's file name when the profile was recorded.
    pub recorded_as: Option<String>,
    /// The file or folder that the command writes, which a folder of profiles may hold.
    pub output: Option<PathBuf>,
    /// They add to those that the profiles have, or replace them.
    pub labels: Vec<(String, String)>,
}
