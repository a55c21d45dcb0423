//! Code layout: a better order of blocks and of functions, and what it would save.
//!
//! 1. `blocks` orders each function's blocks that ran, by `ext_tsp`, and splits the others off.
//! 2. `functions` orders the functions, by `cdsort`. Both algorithms merge `chains`.
//! 3. `rewrite` works out the branches that the new order needs, and `gain` spawns those copies of
//!    the functions, so that dyno stats can count them. `footprint` counts pages and cache lines.

mod blocks;
mod cdsort;
mod chains;
mod counted;
mod ext_tsp;
mod footprint;
mod functions;
mod gain;
mod rewrite;
mod tables;

use bevy_ecs::prelude::*;
use dynoscope_schemas::tables::{
    BlockLayoutRow, FootprintRow, FunctionLayoutRow, GainRow, LayoutDynoStatRow,
};

pub use self::blocks::BlockLayout;
pub use self::footprint::Footprint;
pub use self::functions::FunctionLayout;
use self::gain::LaidOut;
pub use self::gain::{Change, FunctionGain, LayoutGain};
use crate::analysis::dyno::{self};
use crate::core::{Engine, Stage};

/// Its three parts run only as far as they are needed.
pub fn plugin(engine: &mut Engine) {
    engine.offer(blocks_plugin);
    engine.offer(functions_plugin);
    engine.offer(gain_plugin);
}

/// Gives each function that ran its [`BlockLayout`], and fills in the [`FunctionLayout`], in
/// [`Stage::Analyze`].
#[derive(SystemSet, Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct LayoutSystems;

#[derive(SystemSet, Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct GainSystems;

fn blocks_plugin(engine: &mut Engine) {
    engine
        .provides::<BlockLayout>()
        .add_pass(Stage::Analyze, LayoutSystems, blocks::order_blocks)
        .add_table_on_request::<BlockLayoutRow>(tables::write_blocks);
}

fn functions_plugin(engine: &mut Engine) {
    engine
        .provides::<FunctionLayout>()
        .insert_resource(FunctionLayout::default())
        .add_pass(Stage::Analyze, LayoutSystems, functions::order_functions)
        .add_table_on_request::<FunctionLayoutRow>(tables::write_functions);
}

fn gain_plugin(engine: &mut Engine) {
    let systems = (
        gain::spawn_laid_out_functions,
        dyno::count_functions::<LaidOut>,
        gain::add_up,
    );
    let systems = systems.chain();
    engine
        .provides::<LayoutGain>()
        .insert_resource(LayoutGain::default())
        .add_pass(Stage::Analyze, GainSystems, systems)
        .add_table_on_request::<LayoutDynoStatRow>(tables::write_dyno_stats)
        .add_table_on_request::<GainRow>(tables::write_gains)
        .add_table_on_request::<FootprintRow>(tables::write_footprint);
}
