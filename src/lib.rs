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
//! fn export(binary: Res<Binary>, functions: Query<(&Function, &Hits)>, tables: Res<Tables>) {
//!     let mut entered: Vec<_> = functions.iter().filter(|(_, hits)| hits.count > Some(0)).collect();
//!     entered.sort_by_key(|(function, _)| function.address);
//!     tables.write(entered.into_iter().map(|(function, hits)| Entered {
//!         name: binary.demangled(function.id).into_owned(),
//!         hits: hits.count.unwrap_or(0),
//!     }));
//! }
//!
//! fn plugin(engine: &mut Engine) {
//!     engine.add_systems(Stage::Export, export);
//! }
//!
//! fn main() -> std::process::ExitCode {
//!     Dynoscope::new().plugin(plugin).main()
//! }
//! ```
//!
//! | Entity | Components | Complete after |
//! |---|---|---|
//! | function | [`Function`], [`Hits`] | `Load`, `Infer` |
//! | decoded function, also | [`Blocks`], [`Edges`], [`Instructions`], [`DynoStats`] | `Decode`, `Infer`, `Infer`, `Analyze` |
//! | block | [`Block`], [`BlockCounts`] | `Decode`, `Infer` |
//! | instruction | [`Instruction`], [`Executions`] | `Infer` |
//! | branch record | [`BranchRecord`] | `Load` |
//!
//! The resources are [`Binary`], [`FunctionEntities`], [`Totals`], [`Tables`] and [`Diagnostics`].
//! Items that these pages do not show are internal, and may change in any release.

#![warn(missing_docs)]

mod args;
mod commands;
mod console;
mod dispatch;
mod extensions;
mod library;
mod render;

pub use dynoscope_schemas::row::Row;
pub use dynoscope_schemas::{Address, Architecture, Counter, Counters, Members, table};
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
pub use {arrow_array, arrow_schema, bevy_ecs};

/// All that a plugin needs, `bevy_ecs` included, so that its derives work without a dependency of your own.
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
