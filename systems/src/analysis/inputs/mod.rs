//! The tables that say what a run was made of: `binaries`, `profiles` and `diagnostics`.

mod binaries;
mod diagnostics;
pub mod folder;
mod profiles;

use dynoscope_schemas::tables::{BinaryRow, DiagnosticRow, ProfileRow};
use xxhash_rust::xxh3::xxh3_64;

pub use self::binaries::binary_cost;
pub(crate) use self::binaries::write_unanalyzed_binaries;
pub(crate) use self::diagnostics::write_diagnostics;
use crate::binary::Binary;
use crate::core::Engine;
use crate::resolve::BoundProfile;

pub fn plugin(engine: &mut Engine) {
    engine
        .add_table::<BinaryRow>(binaries::write_binary)
        .add_table::<ProfileRow>(profiles::write_profiles);
}

/// A hash of the binaries, the profile and the options that bear on the rows, which is the same on
/// any machine.
pub(crate) fn run_id(bound: &BoundProfile, options: &str) -> String {
    let binary_ids: Vec<&str> = bound.binaries.iter().map(Binary::id).collect();
    let inputs = format!(
        "{binary_ids:?} {:x} {:?} {:?} {options}",
        bound.profile.fingerprint(),
        bound.profile.event(),
        bound.profile.period()
    );
    format!("{:016x}", xxh3_64(inputs.as_bytes()))
}
