//! A module for each question that can be put to [`Results`](crate::results::Results).
//!
//! Each has a function that says what it reads, and a struct that is its answer.

pub mod advice;
mod apply_with_bolt;
pub mod cache_misses;
pub mod calls;
pub mod charges;
mod counters;
pub mod diff;
pub mod finding;
pub mod functions;
pub mod icp;
pub mod layout;
pub mod listing;
pub mod naming;
pub mod own_lines;
pub mod paths;
pub mod quality;
pub mod spent;
pub mod stats;
pub mod summary;
pub mod timeline;

use serde::Serialize;

pub use self::apply_with_bolt::BoltCommands;
pub use self::counters::{counters_after_layout, counters_after_promotion, totals};

/// It is serialised for `--json`.
pub trait Answer: Serialize {
    fn to_text(&self) -> String;

    /// What to know before believing it, a sentence or two each. They follow the text.
    fn caveats(&self) -> Vec<String> {
        Vec::new()
    }

    /// What `--verbose` adds after the text.
    fn details(&self) -> String {
        String::new()
    }
}
