//! The neutral form that every profile format is read into.
//!
//! A [`Recording`] is a list of [`Record`]s. A record counts something between two [`Location`]s,
//! and a location is an offset in a [`Space`], such as a symbol or a mapped file.

mod location;
pub mod paths;
mod record;
mod recording;
mod spaces;
pub mod timeline;

pub use location::{BlockExtent, BlockOffset, Location};
pub use record::{Record, RecordCounts, RecordKey, rescale, saturate, sum, weight};
pub use recording::{MappedFile, Recording, Source};
pub use spaces::{Object, Space, Spaces};
