//! From a profile's records to the addresses of one binary.

pub mod attachment;
mod bind;
mod callgrind;
mod endpoints;
pub mod records;
pub(crate) mod translation;

pub(crate) use bind::Replacement;
pub use bind::{BoundProfile, Elsewhere, ProfileCosts, Spending};

/// Under this share of its weight, a profile is taken to be of another program.
pub(crate) const LEAST_FIT: f64 = 0.5;
pub(crate) use self::endpoints::with_addresses;
