//! A module for each command. A command chooses what the engine is to work out, and prints it.

pub mod analyze;
mod apply_with_bolt;
pub mod completions;
pub mod convert;
pub mod demo;
pub mod diff;
mod folder;
pub mod functions;
pub mod icp;
mod invocation;
pub mod layout;
pub mod lines;
pub mod merge;
pub mod optimize;
mod output_file;
pub mod record;
pub mod report;
pub mod schema;
pub mod show;
pub mod stats;
pub mod tree;

pub use self::invocation::Invocation;
