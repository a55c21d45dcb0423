//! A module for each command. A command chooses what the engine is to work out, and prints it.

pub mod analyze;
pub mod completions;
pub mod convert;
pub mod demo;
pub mod diff;
pub mod functions;
pub mod icp;
mod invocation;
pub mod lines;
pub mod merge;
mod output_file;
pub mod record;
pub mod report;
pub mod schema;
pub mod show;
pub mod stats;
pub mod tree;

pub use self::invocation::Invocation;
