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
use dynoscope_schemas::{BlockCounts, Blocks, CountSteps, Edges, Hits, RecordStatus};
pub use fit::{Fit, Force, FunctionFit, Tally};
pub use infer::Quality;
pub use samples::SAMPLE_SCALE;

use crate::core::{Engine, Stage};
use crate::resolve::attachment::Attachment;

pub fn plugin(engine: &mut Engine) {
    engine
        .world_mut()
        .register_required_components::<Blocks, CountSteps>();
    engine
        .provides::<Hits>()
        .provides::<BlockCounts>()
        .provides::<Edges>()
        .provides::<CountSteps>()
        .provides::<Quality>()
        .insert_resource(Quality::default())
        .add_pass(Stage::Infer, CountSystems, infer::infer);
}

/// Checks the records against the code, and no more.
pub fn attach_plugin(engine: &mut Engine) {
    engine
        .world_mut()
        .register_required_components::<crate::code::Structure, FunctionFit>();
    engine
        .provides::<RecordStatus>()
        .provides::<Attachment>()
        .provides::<FunctionFit>()
        .provides::<Fit>()
        .insert_resource(Fit::default())
        .add_pass(
            Stage::Attach,
            AttachSystems,
            (attach::attach, fit::judge).chain(),
        );
}

/// Checks each record against the code and judges the fit, in [`Stage::Attach`].
#[derive(SystemSet, Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct AttachSystems;

/// Gives functions, blocks and edges their counts, in [`Stage::Infer`].
#[derive(SystemSet, Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct CountSystems;
