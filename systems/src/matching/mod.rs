//! Finds the same code in two builds of a program.
//!
//! [`names`] says what of a function's name lasts. On that stand the `key` of each function
//! ([`keys`]), the comparison of two output folders ([`diff`]), and carrying a profile from one
//! build to another ([`carry`]).

pub(crate) mod carry;
pub mod clones;
pub mod diff;
pub(crate) mod keys;
pub mod names;
