//! Counts the padding that a function runs through as part of that function.
//!
//! The C library's `__memcpy_chk` compares two sizes, and then runs on through nops into `memcpy`.
//! Its symbol ends before the nops. Looking for such functions would read all of a binary's code,
//! so they are found by their records.

use std::collections::BTreeSet;

use dynoscope_schemas::{Address, RecordKind};

use super::BoundProfile;
use crate::code::idioms::function_run_into;

impl BoundProfile {
    pub(super) fn take_in_padding(&mut self) {
        let mut before_gaps = BTreeSet::new();
        for record in &self.profile.records {
            let address = Address(record.from.offset);
            if matches!(record.kind, RecordKind::Instruction | RecordKind::Sample)
                && let Some(owner) = self.owner(record.from.space)
                && let Some(function) = self.binaries[owner].function_before(address)
                && !function.contains(address)
            {
                before_gaps.insert((owner, function.id));
            }
        }

        for (owner, id) in before_gaps {
            let binary = &mut self.binaries[owner];
            if let Some(next) = function_run_into(binary, binary.function(id)) {
                binary.extend_function(id, next.address);
            }
        }
    }
}
