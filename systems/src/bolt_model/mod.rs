//! A binary as LLVM BOLT sees it: its names for functions, and its basic blocks.
//!
//! BOLT's profiles refer to code by these names and blocks, so reading or writing one needs the
//! same view.

pub mod graph;
mod indirect;
pub mod names;
