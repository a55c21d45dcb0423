//! A module for each command.

pub mod analyze;
pub mod convert;
pub mod demo;
pub mod diff;
pub mod functions;
pub mod icp;
mod lcov;
pub mod schema;
pub mod show;
pub mod stats;
