//! BOLT's view: its counting rules and its text.

mod counts;
pub mod icp;
mod mix;
mod samples;
pub mod text;
pub(crate) mod transfers;
pub mod view;
