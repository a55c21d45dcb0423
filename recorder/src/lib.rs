//! Runs a program and records it, with no other program and no privilege.
//!
//! This crate knows no world and no analysis, and prints nothing.

#[cfg_attr(
    not(target_arch = "x86_64"),
    expect(dead_code, reason = "only `exact` makes counts")
)]
pub mod counts;
#[cfg(target_arch = "x86_64")]
pub mod exact;
pub mod sample;
pub mod trace;
