//! The row of each built-in table. The engine writes these types, and every answer reads them.

mod advice;
mod bolt;
mod caches;
mod counters;
mod functions;
mod graph;
mod inputs;
mod layout;
mod paths;
mod promotion;
mod records;
mod source;
mod subsets;

pub use self::advice::*;
pub use self::bolt::*;
pub use self::caches::*;
pub use self::counters::*;
pub use self::functions::*;
pub use self::graph::*;
pub use self::inputs::*;
pub use self::layout::*;
pub use self::paths::*;
pub use self::promotion::*;
pub use self::records::*;
pub use self::source::*;
pub use self::subsets::Subset;
