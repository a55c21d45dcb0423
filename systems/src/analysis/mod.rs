//! The built-in analyses. Each is a folder with its components, its options and its tables, and a
//! line in `run.rs`.

pub mod advice;
pub mod block_costs;
pub mod cache_misses;
pub mod call_graph;
pub mod call_tree;
pub mod calls;
pub mod coverage;
pub mod disassembly;
pub mod dyno;
pub mod functions;
pub mod graph;
pub mod inputs;
pub mod layout;
pub mod loops;
pub mod opcodes;
pub mod own_lines;
pub mod promotion;
pub mod records;
pub mod source;
