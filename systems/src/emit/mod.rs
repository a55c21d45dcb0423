//! Profiles out, in every format.

mod branch_records;
mod fdata;
pub mod merge;
pub mod perf2bolt;
pub mod preagg;
mod runs;

use std::io::{self, Write};

/// A profile that is ready to be written, and does so when called.
pub type PendingFile<'a> = Box<dyn FnOnce(&mut (dyn Write + Send)) -> io::Result<()> + 'a>;

fn verbatim(bytes: impl AsRef<[u8]> + 'static) -> PendingFile<'static> {
    Box::new(move |out| out.write_all(bytes.as_ref()))
}
