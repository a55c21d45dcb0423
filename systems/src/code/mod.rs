//! One function's instructions, its jump tables, and which of its calls never return.
//!
//! A *position* is the index of an instruction in its function's [`Code`].

mod decode;
pub(crate) mod exceptions;
mod frame_pointer;
pub(crate) mod idioms;
mod instructions;
pub(crate) mod jump_tables;
mod mix;
pub(crate) mod no_return;
mod positions;
mod predecessors;
mod slice;
mod structure;
mod terminator;

pub use decode::Extent;
pub(crate) use frame_pointer::StackRegisters;
pub use instructions::Code;
pub use jump_tables::JumpTable;
pub(crate) use mix::mix_of;
pub(crate) use predecessors::InstructionEdge;
pub use structure::Structure;
pub(crate) use terminator::terminator_at;
