//! Finds the same function in two builds of a program, and works out how its counts changed.

mod build;
mod comparison;
mod doubts;
pub mod folder;
mod functions;
mod names;

pub use comparison::{Comparison, CostScale, CountChange, FunctionChanges};
pub use functions::FunctionPair;
