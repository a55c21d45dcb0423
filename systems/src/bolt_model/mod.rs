//! A binary as BOLT sees it: its names for symbols, and its blocks.

pub mod graph;
pub mod indirect;
pub mod names;
