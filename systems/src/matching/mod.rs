//! Finds the same code in two builds of a program.
//!
//! [`names`] says what of a function's name lasts. On that stand the `key` of each function
//! ([`keys`]), the comparison of two runs, and carrying a profile from one build to another
//! ([`carry`]).

pub(crate) mod carry;
pub mod clones;
pub(crate) mod keys;
pub mod names;
