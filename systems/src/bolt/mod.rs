//! BOLT's view: its names, blocks, counting rules and text. No other module knows its conventions.

pub mod convert;
mod counts;
pub mod icp;
mod indirect;
mod layout;
mod mix;
pub(crate) mod names;
mod samples;
pub mod text;
mod transfers;
pub mod view;

pub(crate) use layout::{Layout, is_inlinable, numbered_blocks, obstacle_of};
