//! One function's instructions, its jump tables, and which of its calls never return.

mod decode;
pub(crate) mod jump_tables;
mod mix;
pub(crate) mod no_return;
mod positions;
mod slice;
mod structure;

pub use decode::Code;
pub use jump_tables::JumpTable;
pub(crate) use mix::mix_of;
pub use structure::Structure;
