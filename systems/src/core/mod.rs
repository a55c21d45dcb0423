//! The engine, and what every layer uses: errors, diagnostics, input files, limits and parallel helpers.

pub(crate) mod counts;
pub mod diagnostics;
mod engine;
mod error;
pub mod file;
pub(crate) mod limits;
pub(crate) mod parallel;

pub use diagnostics::{Diagnostic, Diagnostics};
pub use engine::{Engine, Plugin, Stage};
pub use error::{Error, Result};
