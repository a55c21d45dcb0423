//! Profiles: reading every format into one form, binding it to binaries, and writing it out again.

mod bind;
mod callgrind;
mod combine;
mod fdata;
mod gather;
mod locate;
pub mod merge;
mod model;
mod open;
mod perf;
mod preagg;
pub mod records;
mod sums;
mod table;
mod text;
mod yaml;

use std::io::{self, Write};
use std::path::PathBuf;
use std::sync::Arc;

pub use bind::Bound;
pub use combine::Profile;
pub(crate) use fdata::{FdataLine, Side, write as write_fdata};
pub(crate) use model::{Location, Record, Space, sum, weight};
pub use model::{Recording, Source};
pub use preagg::convert as to_preagg;

/// A profile that is ready to be written, and does so when called.
pub type Contents<'a> = Box<dyn FnOnce(&mut (dyn Write + Send)) -> io::Result<()> + 'a>;

fn verbatim(bytes: impl AsRef<[u8]> + 'static) -> Contents<'static> {
    Box::new(move |out| out.write_all(bytes.as_ref()))
}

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
    pub pids: Vec<u32>,
    pub tids: Vec<u32>,
    pub sysroot: Option<PathBuf>,
    /// The binary's file name when the profile was recorded.
    pub recorded_as: Option<String>,
}
