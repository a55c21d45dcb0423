//! dynoscope's behaviour: the engine, and a module of systems for each concern.
//!
//! Depend on `dynoscope` instead: only what that crate re-exports is stable.

pub mod binary;
pub mod bolt;
pub mod cfg;
pub mod count;
pub mod diagnostics;
pub mod dyno;
mod engine;
mod error;
pub mod export;
pub mod file;
pub mod icp;
pub mod isa;
mod limits;
mod parallel;
pub mod profile;
pub mod run;
pub mod source;

pub use diagnostics::{Diagnostic, Diagnostics};
pub use engine::{Engine, Plugin, Stage};
pub use error::{Error, Result};
