//! What the CPU executed, from an ELF binary and a profile.
//!
//! Use it as a library, to get the tables as Arrow record batches:
//!
//! ```
//! let tables = dynoscope::Dynoscope::new().analyze(
//!     dynoscope::Analysis::new().binary("src/demo/shapes").profile("src/demo/shapes.preagg"),
//! )?;
//! let functions: usize = tables["functions"].iter().map(|batch| batch.num_rows()).sum();
//! assert!(functions > 0);
//! # Ok::<(), dynoscope::Error>(())
//! ```
//!
//! Or add a plugin, and get the whole command line with one more table:
//!
//! ```no_run
//! use dynoscope::prelude::*;
//!
//! table! {
//!     /// A function that was entered.
//!     struct Entered as "entered" {
//!         /// Its name.
//!         name: String,
//!         /// How often.
//!         hits: i64,
//!     }
//! }
//!
//! fn write_entered(
//!     binary: Res<Binary>,
//!     functions: Query<(&Function, &Hits)>,
//!     tables: Res<Tables>,
//! ) {
//!     let mut entered: Vec<_> = functions.iter().collect();
//!     entered.retain(|(_, hits)| hits.count > Some(0));
//!     entered.sort_by_key(|(function, _)| function.address);
//!     tables.write(entered.into_iter().map(|(function, hits)| Entered {
//!         name: binary.demangled(function.id).into_owned(),
//!         hits: hits.count.unwrap_or(0),
//!     }));
//! }
//!
//! fn plugin(engine: &mut Engine) {
//!     engine.add_table::<Entered>(write_entered);
//! }
//!
//! fn main() -> std::process::ExitCode {
//!     Dynoscope::new().plugin(plugin).main()
//! }
//! ```
//!
//! An analysis runs when a system reads what it makes, and before that system. Within a stage,
//! systems added with [`Engine::add_systems`] come after all passes.
//!
//! | Entity | Component | Complete after |
//! |---|---|---|
//! | function | [`Function`] | `Load` |
//! | | [`Hits`] | `Infer` |
//! | | [`source::SourceOrigin`] | `Analyze` |
//! | function with records, also | [`records::FunctionRecords`] | `Load` |
//! | | [`records::FunctionFit`] | `Attach` |
//! | decoded function, also | [`Blocks`] | `Decode` |
//! | | [`Edges`], [`Instructions`], [`counts::CountSteps`] | `Infer` |
//! | | [`DynoStats`], [`calls::Calls`], [`loops::Loops`], [`source::SourceLines`], [`layout::BlockLayout`] | `Analyze` |
//! | block | [`Block`], [`counts::BlockShape`] | `Decode` |
//! | | [`BlockCounts`] | `Infer` |
//! | instruction | [`Instruction`], [`Executions`] | `Infer` |
//! | function that matters, also | [`advice::Suspect`] | [the whole run](Engine::add_advice) |
//! | its instruction, also | [`advice::Step`] | the same |
//! | branch record | [`BranchRecord`] | `Load` |
//! | | [`records::RecordStatus`], [`records::Attachment`] | `Attach` |
//!
//! | Resource | Complete after |
//! |---|---|
//! | [`Binary`], [`Tables`], [`Diagnostics`] | the start |
//! | [`FunctionEntities`] | `Load` |
//! | [`records::Fit`] | `Attach` |
//! | [`counts::Quality`] | `Infer` |
//! | [`Totals`], [`opcodes::Histogram`], [`promotion::Plan`] | `Analyze` |
//! | [`call_paths::CallTree`], [`call_paths::LineCosts`] | [the whole run](Engine::add_run_systems), in its own world |
//!
//! Items that these pages do not show are internal, and may change in any release.

#![warn(missing_docs)]

mod allocator;
mod answers;
mod api;
mod args;
mod bus_error;
mod commands;
mod console;
mod dispatch;
mod extensions;
mod invocation;
mod library;
mod optimize;
mod output_file;
mod record;
mod render;
mod report;
mod results;

#[doc(hidden)]
pub use allocator::Allocator;
pub use api::*;
pub use dynoscope_schemas::row::Row;
pub use dynoscope_schemas::{Address, Architecture, Counter, Counters, Members, View, table};
pub use dynoscope_schemas::{
    Block, BlockCounts, Edge, EdgeKind, Edges, Evidence, Executions, Flow, Instruction,
};
pub use dynoscope_schemas::{
    Blocks, DynoStats, Function, FunctionId, FunctionKind, FunctionState, Hits, Instructions,
};
pub use dynoscope_schemas::{BranchRecord, Endpoint, RecordKind};
pub use dynoscope_systems::analysis::dyno::Totals;
pub use dynoscope_systems::binary::{Binary, FunctionEntities};
pub use dynoscope_systems::core::{Diagnostics, Engine, Error, Plugin, Stage};
pub use dynoscope_systems::isa::Operand;
pub use dynoscope_systems::profile::{ProfileFormat, Recording};
pub use dynoscope_systems::tables::Tables;
pub use library::{Analysis, Dynoscope};
#[doc(hidden)]
pub use record::inherited::note_inheritance;
pub use {arrow_array, arrow_schema, bevy_ecs};

/// What most plugins need. It includes `bevy_ecs`, so that its derives work without a dependency
/// of your own.
pub mod prelude {
    pub use bevy_ecs;
    pub use bevy_ecs::prelude::{
        Commands, Component, Entity, IntoScheduleConfigs, Query, Res, ResMut, Resource, With,
        Without,
    };

    pub use crate::{
        Address, Analysis, Architecture, Binary, Block, BlockCounts, Blocks, BranchRecord, Counter,
        Counters,
    };
    pub use crate::{
        Diagnostics, DynoStats, Dynoscope, Edge, EdgeKind, Edges, Endpoint, Engine, Evidence,
        Executions, Flow,
    };
    pub use crate::{
        Function, FunctionEntities, FunctionId, FunctionKind, FunctionState, Hits, Instruction,
        Instructions,
    };
    pub use crate::{
        Operand, Plugin, ProfileFormat, RecordKind, Recording, Stage, Tables, Totals, table,
    };
}
