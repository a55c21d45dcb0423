//! Makes sure that the file found for an object of a profile is the one that ran.

use dynoscope_schemas::{Address, AddressSpace, FileOffset, Flow, RecordKind};

use crate::binary::Binary;
use crate::code::Code;
use crate::core::{Error, Result};
use crate::profile::Profile;
use crate::profile::model::{Object, Record};
use crate::resolve::LEAST_FIT;

/// How many records are checked to tell whether a file is the build that ran.
const MOST_RECORDS_CHECKED: usize = 300;

/// Fails unless enough of an object's records fit the code of the binary that was found for it.
///
/// Without a build id, a file at the recorded path may be another build. A few hundred records are
/// enough to tell.
pub fn require_fit(binary: &Binary, profile: &Profile, space: u32, object: &Object) -> Result<()> {
    if object.id.is_some() {
        return Ok(());
    }
    let mut records: Vec<&Record> = profile
        .records
        .iter()
        .filter(|record| record.from.space == space)
        .collect();
    if records.is_empty() {
        return Ok(());
    }

    records.sort_unstable_by_key(|record| (record.from, record.kind));
    let checked = records
        .iter()
        .step_by(records.len() / MOST_RECORDS_CHECKED + 1);
    let checked_count = checked.len();
    let fitting_count = checked
        .filter(|record| fits(binary, object, record))
        .count();

    let share = fitting_count as f64 / checked_count as f64;
    if share < LEAST_FIT {
        let percent = 100.0 * share;
        return Err(Error::in_file(
            binary.path(),
            format_args!("only {percent:.0}% of its records fit, so it is not the build that ran"),
            "put that build under --sysroot",
        ));
    }
    Ok(())
}

/// A record must start at an instruction, and a branch at one that can transfer control.
fn fits(binary: &Binary, object: &Object, record: &Record) -> bool {
    let offset = record.from.offset;
    let address = match object.addresses {
        AddressSpace::FileOffset => binary.image().link_address(FileOffset(offset)),
        _ => Some(Address(offset)),
    };
    address
        .and_then(|address| flow_at(binary, address))
        .is_some_and(|flow| record.kind != RecordKind::Branch || flow != Flow::Next)
}

/// The flow of the instruction at an address. Its whole function is decoded, to be sure that one
/// starts there.
fn flow_at(binary: &Binary, address: Address) -> Option<Flow> {
    let code = Code::decode(binary, binary.function_at(address)?.owner);
    let index = code.position_of(address)?;
    Some(code[index].flow())
}
