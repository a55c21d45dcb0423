//! Runs a program and records it, with no other program and no privilege.
//!
//! This crate knows no world and no analysis, and prints nothing.

#[cfg(target_arch = "x86_64")]
pub mod exact;
pub mod trace;
