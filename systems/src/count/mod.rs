//! From records to counts, in two passes.
//!
//! The first attaches each record to the instructions that it names (`attach`), and judges how well
//! the profile fits the binary (`judge`). The second works out the counts that the records leave
//! unsaid (`infer`).

mod attach;
mod buckets;
mod carried;
pub(crate) mod circulation;
mod counter;
mod decoded;
mod dispatch;
pub(crate) mod dyno_rules;
mod fit;
mod frontier;
mod function;
mod infer;
pub mod instructions;
mod judge;
mod quality;
mod recorded_kinds;
mod samples;
mod silent;
mod unwinding;

use bevy_ecs::prelude::*;
use dynoscope_schemas::{BlockCounts, CountSteps, Edges, Hits, RecordStatus};

pub use self::decoded::{CountedCode, DecodedCode};
pub(crate) use self::dispatch::{end_node, start_node};
pub use self::fit::{Fit, FunctionFit, RecordFit, Tally};
pub(crate) use self::judge::Force;
pub use self::quality::Quality;
#[doc(hidden)]
pub use self::samples::SAMPLE_SCALE;
pub(crate) use self::samples::can_leave_function;
use crate::core::{Engine, Stage};
use crate::resolve::attachment::Attachment;

/// Gives functions, blocks and edges their counts.
#[doc(hidden)]
pub fn plugin(engine: &mut Engine) {
    engine
        .provides::<Hits>()
        .provides::<BlockCounts>()
        .provides::<Edges>()
        .provides::<CountSteps>()
        .provides::<Quality>()
        .insert_resource(Quality::default())
        .add_pass(
            Stage::Infer,
            CountSystems,
            infer::infer_counts.pipe(infer::store_counts),
        );
}

/// Checks the records against the code, and counts nothing.
pub(crate) fn attach_plugin(engine: &mut Engine) {
    let judge_fit = (judge::judge_functions, judge::judge_profile);
    engine
        .provides::<RecordStatus>()
        .provides::<Attachment>()
        .provides::<FunctionFit>()
        .provides::<Fit>()
        .insert_resource(Fit::default())
        .add_pass(
            Stage::Attach,
            AttachSystems,
            (attach::attach_records, judge_fit).chain(),
        );
}

/// Checks each record against the code and judges the fit, in [`Stage::Attach`].
#[derive(SystemSet, Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct AttachSystems;

/// Gives functions, blocks and edges their counts, in [`Stage::Infer`].
#[derive(SystemSet, Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct CountSystems;
