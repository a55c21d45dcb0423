//! dynoscope's behaviour, in layers. Each may use only those above it in `docs/architecture.md`.
//!
//! Depend on `dynoscope` instead: only what that crate re-exports is stable.

pub mod analysis;
pub mod binary;
pub mod bolt;
mod bolt_model;
pub mod cfg;
pub mod code;
pub mod core;
pub mod count;
pub mod emit;
pub mod isa;
pub mod matching;
pub mod profile;
pub mod resolve;
pub mod run;
pub mod tables;
