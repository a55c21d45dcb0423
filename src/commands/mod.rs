//! A module for each command. A command reads its flags, puts one question, and prints the answer.

pub mod advise;
pub mod analyze;
pub mod completions;
pub mod convert;
pub mod demo;
pub mod diff;
pub mod functions;
pub mod icp;
pub mod layout;
pub mod lines;
pub mod merge;
pub mod optimize;
mod plugins_on_folder;
pub mod record;
pub mod report;
pub mod schema;
pub mod show;
pub mod stats;
mod subject;
pub mod tree;
