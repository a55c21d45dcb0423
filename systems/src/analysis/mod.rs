//! The built-in analyses. Each is a folder with its components, its options and its tables, and a
//! line in `run.rs`.

pub mod calls;
pub mod coverage;
pub mod disassembly;
pub mod dyno;
pub mod functions;
pub mod graph;
pub mod inputs;
pub mod loops;
pub mod opcodes;
pub mod promotion;
pub mod records;
pub mod source;
