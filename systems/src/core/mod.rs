//! The engine, and what every layer uses: errors, diagnostics, input files, limits and parallel
//! helpers.

pub(crate) mod adjacency;
pub(crate) mod archive;
pub mod counts;
pub mod diagnostics;
mod engine;
mod error;
pub mod file;
mod finished;
pub(crate) mod limits;
pub(crate) mod parallel;
pub mod path_tree;
mod plugin_graph;
pub(crate) mod short_hash;
mod stage;
pub mod stamp;
mod whole_run;

pub use diagnostics::{Diagnostic, Diagnostics};
pub use engine::{Engine, Plugin};
pub use error::{Error, Result};
pub use finished::Finished;
pub(crate) use plugin_graph::PluginId;
pub use plugin_graph::Scheduled;
pub use stage::Stage;
pub use whole_run::Gathered;
