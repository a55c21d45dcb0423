//! From records to counts: attaches each record to instructions, then works out what the records leave unsaid.

mod attach;
mod cells;
mod circulation;
mod fit;
mod function;
mod infer;
pub mod instructions;
mod samples;
mod unwinding;

use bevy_ecs::prelude::*;
use dynoscope_schemas::{Blocks, CountSteps};
pub use fit::{Fit, Force, FunctionFit, Tally};
pub use infer::Quality;
pub(crate) use infer::infer;
pub use samples::SAMPLE_SCALE;

use crate::cfg;
use crate::core::{Engine, Stage};

pub fn plugin(engine: &mut Engine) {
    engine
        .require(attach_plugin)
        .accompany::<Blocks, CountSteps>()
        .insert_resource(Quality::default())
        .insert_resource(cfg::WantBlocks);
    engine.add_systems(Stage::Infer, infer);
}

/// Checks the records against the code, and no more.
pub fn attach_plugin(engine: &mut Engine) {
    engine
        .require(cfg::plugin)
        .accompany::<Blocks, FunctionFit>()
        .insert_resource(Fit::default());
    engine.add_systems(Stage::Attach, (attach::attach, fit::judge).chain());
}
