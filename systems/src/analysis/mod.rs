//! The built-in analyses, a folder each.

pub mod calls;
pub mod dyno;
pub mod export;
pub mod loops;
pub mod opcodes;
pub mod promotion;
pub mod source;
