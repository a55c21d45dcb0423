//! The tables that say what a run was made of: `runs`, `binaries`, `profiles` and `diagnostics`.

mod binaries;
mod diagnostics;
mod profiles;
mod runs;

use dynoscope_schemas::tables::RunRow;
use dynoscope_schemas::tables::{BinaryRow, ProfileRow};
use xxhash_rust::xxh3::xxh3_64;

pub(crate) use self::binaries::{spaces_with_records, write_unanalyzed_binaries};
pub(crate) use self::diagnostics::write_diagnostics;
pub(crate) use self::profiles::profile_rows;
use crate::binary::Binary;
use crate::core::Engine;
use crate::resolve::BoundProfile;

pub fn plugin(engine: &mut Engine) {
    engine
        .add_run_table::<RunRow>(runs::write_run)
        .add_table::<BinaryRow>(binaries::write_binary)
        .add_table::<ProfileRow>(profiles::write_profiles);
}

/// A hash of the binaries, the profile and the options that bear on the rows, which is the same on
/// any machine.
pub(crate) fn run_id(bound: &BoundProfile, options: &str) -> String {
    let binary_ids: Vec<&str> = bound.binaries.iter().map(Binary::id).collect();
    let mut inputs = format!(
        "{binary_ids:?} {:x} {:?} {:?} {options}",
        bound.profile.fingerprint(),
        bound.profile.event(),
        bound.profile.period()
    );
    // Two recordings can count exactly the same.
    for occasion in &bound.profile.occasions {
        inputs += &occasion.started;
    }
    for label in &bound.profile.labels {
        inputs += &format!("{label:?}");
    }
    format!("{:016x}", xxh3_64(inputs.as_bytes()))
}
