//! Each call site with each of its targets.

mod callees;
mod find;
mod table;

use std::ops::Deref;

use bevy_ecs::prelude::*;
use dynoscope_schemas::tables::CallRow;
use dynoscope_schemas::{Address, Endpoint, Evidence, View};

use self::table::write_calls;
use crate::core::{Engine, Stage};

pub fn plugin(engine: &mut Engine) {
    engine
        .provides::<Calls>()
        .add_pass(Stage::Analyze, CallSystems, find::find_calls)
        .add_table::<CallRow>(write_calls)
        .add_view(View::new(
            "hot_calls",
            &["calls", "functions"],
            include_str!("hot_calls.sql"),
        ))
        .add_view(View::new(
            "polymorphic_call_sites",
            &["calls", "functions"],
            include_str!("polymorphic_call_sites.sql"),
        ));
}

/// Gives each decoded function its [`Calls`], in [`Stage::Analyze`].
#[derive(SystemSet, Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct CallSystems;

/// A decoded function's calls and tail calls, in the order of its instructions.
#[derive(Component, Debug)]
#[component(storage = "SparseSet")]
pub struct Calls(Box<[Call]>);

impl Deref for Calls {
    type Target = [Call];

    fn deref(&self) -> &[Call] {
        &self.0
    }
}

/// A call site and one of its targets.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Call {
    /// The call or jump instruction.
    pub address: Address,
    /// The position of its block in the function's [`Blocks`](dynoscope_schemas::Blocks).
    pub block: u32,
    /// Where it goes; through the PLT, the stub.
    pub callee: Endpoint,
    /// How it gets there.
    pub kind: CallKind,
    /// How often this site went to this target.
    pub executions: i64,
    /// How often that was mispredicted.
    pub mispredicts: i64,
    /// Where the counts come from. With [`Evidence::Unknown`] they mean nothing.
    pub evidence: Evidence,
}

/// How a call reaches its callee.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum CallKind {
    /// A call to a fixed address.
    Direct,
    /// A call through a register or memory.
    Indirect,
    /// A direct call to a PLT stub.
    Plt,
    /// A direct jump to another function.
    Tail,
    /// An indirect jump to another function.
    IndirectTail,
    /// The jump of a PLT stub or a veneer.
    Stub,
}

impl CallKind {
    /// The text that stands for it in the `calls` table.
    pub const fn label(self) -> &'static str {
        match self {
            Self::Direct => "direct",
            Self::Indirect => "indirect",
            Self::Plt => "plt",
            Self::Tail => "tail",
            Self::IndirectTail => "indirect_tail",
            Self::Stub => "stub",
        }
    }
}
