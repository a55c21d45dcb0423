//! The summed input.

use crate::{Address, AddressSpace, Basis, ProfileKind, RecordKind, RecordStatus, table};

table! {
    /// A summed input record. The table is itself a profile that `-p` reads.
    pub struct BranchRecordRow<'a> as "branch_records" {
        /// `branch`, `run`, `instruction`, `sample` or `memory`.
        kind: RecordKind,
        /// Its source or only address, in `binary_id`. Null for a branch from somewhere unknown.
        from_address: Option<Address>,
        /// Its target, a run's last instruction, or the data accessed, in `to_binary_id`.
        to_address: Option<Address>,
        /// How often it was seen.
        executions: i64,
        /// How often it was mispredicted; 0 unless `has_mispredicts`.
        mispredicts: i64,
        /// `attached`, or the bucket that it went to.
        status: RecordStatus,
        /// The binary of `to_address`.
        to_binary_id: Option<&'a str>,
        /// `exact`, `branch_samples` or `plain_samples`.
        profile_kind: ProfileKind,
        /// The sampled event.
        event: Option<&'a str>,
        /// Events between two samples.
        period: Option<i64>,
        /// What `from_address` is: `link`, `file_offset` where the binary was not at hand, or
        /// `runtime`.
        address_space: AddressSpace,
        /// The same for `to_address`.
        to_address_space: AddressSpace,
        /// How counts follow from the records: `flow`, `runs`, `stacks`, `instructions` or
        /// `samples`.
        basis: Basis,
        /// For plain samples of unlike periods, their mean period over `period`. Null stands for 1.
        sample_weight: Option<f64>,
        /// Whether the profile records mispredictions.
        has_mispredicts: bool,
        /// Whether the profile is a `boltedcollection`, whose branches may start at their blocks.
        is_bolted: bool,
        /// Whether the record was carried over from another build, and so is an estimate.
        is_carried: bool,
        /// For a counted `rep` instruction, its passes beyond the first of each execution.
        repetitions: Option<i64>,
    }
}
