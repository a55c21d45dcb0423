//! Helpers that the tests share: running the command, and reading its results and the fixtures.

mod fixtures;
mod pprof;
mod program;
mod report;
mod scratch;
mod tables;
mod values;

pub use fixtures::{
    DEMO, ROUNDS, TRACED_BINARIES, TakenBranch, bytes, fixture, gcov_calls, lines_where, read,
    renamed, repository, taken_branches, truth,
};
pub use pprof::pprof_total;
pub use program::{
    Finished, assert_mentions, command, json, refused, run, run_command, run_tool, succeed,
};
pub use report::report_data;
pub use scratch::Scratch;
pub use tables::Tables;
pub use values::{address, int, items, names, sum_of, text};

/// `docs/counts.md` says that a plain sample counts as this many instructions.
pub const SAMPLE_SCALE: i64 = 1000;
