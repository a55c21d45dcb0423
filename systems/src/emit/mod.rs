//! Writes profiles out.
//!
//! [`perf2bolt`] and [`preagg`] are plugins that restate a profile in one of BOLT's formats, with
//! the binary's help, and [`sample_profile`] does so for compilers. [`merge`] adds profiles up, and needs no binary.

pub mod branch_records;
mod fdata;
pub mod folded;
pub mod lcov;
pub mod merge;
pub mod order_file;
pub mod perf2bolt;
pub mod pprof;
pub mod preagg;
mod runs;
pub mod sample_profile;

use std::io::{self, Write};

use dynoscope_schemas::{BranchRecord, RecordKind};

use crate::core::counts::CarryingRounder;
use crate::profile::{Profile, Source};

/// A profile that is ready to be written, and does so when called.
pub type PendingFile<'a> = Box<dyn FnOnce(&mut (dyn Write + Send)) -> io::Result<()> + 'a>;

fn verbatim(bytes: impl AsRef<[u8]> + 'static) -> PendingFile<'static> {
    Box::new(move |out| out.write_all(bytes.as_ref()))
}

/// Describes the sum of a profile's sources. They are alike, so the first can stand for all.
fn summed_source(profile: &Profile) -> Source {
    let mut source = profile.sources.first().cloned().unwrap_or_default();
    source.event = profile.event().map(str::to_owned);
    source
}

/// BOLT's formats have no periods, so samples are written as many times as they weigh.
fn weighted_count(record: &BranchRecord, in_periods: &mut CarryingRounder) -> i64 {
    if record.kind == RecordKind::Sample {
        in_periods.round(record.cost.into())
    } else {
        record.count
    }
}
