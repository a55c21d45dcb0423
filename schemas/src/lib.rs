//! dynoscope's data: address types, components and table declarations. No behaviour lives here.
//!
//! Depend on `dynoscope` instead: only what that crate re-exports is stable.

#![warn(missing_docs)]

#[macro_use]
mod labels;
mod address;
mod block;
mod counters;
mod function;
mod instruction;
mod members;
mod origin;
pub mod read;
mod record;
pub mod row;
mod severity;
pub mod tables;
pub mod values;
mod view;

pub use address::{Address, AddressSpace, Architecture, FileOffset, RuntimeAddress};
pub use block::{
    Block, BlockCounts, BlockShape, CountStep, CountSteps, Edge, EdgeKind, Edges, Evidence,
    InstructionMix, Terminator,
};
pub use counters::{Counter, CounterColumns, Counters, KnownCounters};
pub use function::{
    Blocks, DynoStats, Function, FunctionId, FunctionKind, FunctionState, Hits, Instructions,
};
pub use instruction::{Executions, Flow, Instruction, Traits};
pub use members::Members;
pub use origin::GraphOrigin;
pub use record::{Basis, BranchRecord, Endpoint, ProfileKind, RecordKind, RecordStatus, RunEntry};
pub use severity::Severity;
pub use view::View;

/// Stored in every table file. It changes only if an old reader would misread a new file.
pub const SCHEMA_VERSION: u32 = 1;
