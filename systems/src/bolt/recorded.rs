//! Gathers each function's code and the records that BOLT would get to see.

use bevy_ecs::prelude::*;
use bevy_ecs::system::SystemParam;
use dynoscope_schemas::{Basis, BranchRecord, Function, RecordStatus};
use rayon::prelude::*;

use crate::code::{Code, Structure};
use crate::resolve::attachment::{Attachment, BranchRole};
use crate::resolve::records::FunctionRecords;

/// The functions that have records.
#[derive(SystemParam)]
pub struct RecordedFunctions<'w, 's> {
    functions: Query<
        'w,
        's,
        (
            &'static Function,
            &'static Code,
            &'static Structure,
            &'static FunctionRecords,
        ),
    >,
    records: Query<
        'w,
        's,
        (
            &'static BranchRecord,
            &'static RecordStatus,
            &'static Attachment,
        ),
    >,
}

/// A function, its cold parts included.
pub struct PartRecords<'a> {
    pub function: &'a Function,
    pub code: &'a Code,
    pub structure: &'a Structure,
    /// The records that start in it, then those that only end in it.
    pub records: Vec<&'a BranchRecord>,
}

impl RecordedFunctions<'_, '_> {
    /// Calls `visit` for each function, on every core, and joins the results.
    pub fn par_flat_map<T: Send>(&self, visit: impl Fn(&PartRecords) -> Vec<T> + Sync) -> Vec<T> {
        let functions: Vec<_> = self.functions.iter().collect();
        functions
            .into_par_iter()
            .flat_map_iter(|(function, code, structure, entities)| {
                visit(&PartRecords {
                    function,
                    code,
                    structure,
                    records: self.records_for_bolt(entities),
                })
            })
            .collect()
    }

    /// perf2bolt drops the branches into and out of the kernel, and the returns. Those of counted
    /// instructions stay, since fall-throughs are worked out from them.
    fn records_for_bolt(&self, entities: &FunctionRecords) -> Vec<&BranchRecord> {
        entities
            .leaving
            .iter()
            .chain(&entities.arriving)
            .filter_map(|entity| self.records.get(*entity).ok())
            .filter(|(_, status, _)| **status != RecordStatus::Kernel)
            .filter(|(record, _, attachment)| {
                attachment.role != BranchRole::Return || record.basis == Basis::Instructions
            })
            .map(|(record, ..)| record)
            .collect()
    }
}
