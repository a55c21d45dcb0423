//! A row of `branch_records`.

use dynoscope_schemas::{Address, Basis, ProfileKind, RecordKind, RecordStatus, table};

use super::identities::BinaryAddress;
use crate::resolve::BoundProfile;

table! {
    /// A summed input record. The table is itself a profile that `-p` reads.
    pub struct BranchRecordRow<'a> as "branch_records" {
        /// `branch`, `run`, `instruction`, `sample` or `memory`.
        kind: &'static str,
        /// Its source or only address, in `binary_id`. Null for a branch from somewhere unknown.
        from_address: Option<Address>,
        /// Its target, a run's last instruction, or the data accessed, in `to_binary_id`.
        to_address: Option<Address>,
        /// How often it was seen.
        executions: i64,
        /// How often it was mispredicted; 0 unless `has_mispredicts`.
        mispredicts: i64,
        /// `attached`, or the bucket that it went to.
        status: &'static str,
        /// The binary of `to_address`.
        to_binary_id: Option<&'a str>,
        /// `exact`, `branch_samples` or `plain_samples`.
        profile_kind: &'static str,
        /// The sampled event.
        event: Option<&'a str>,
        /// Events between two samples.
        period: Option<i64>,
        /// What `from_address` is: `link`, `file_offset` where the binary was not at hand, or
        /// `runtime`.
        address_space: &'static str,
        /// The same for `to_address`.
        to_address_space: &'static str,
        /// How counts follow from the records: `flow`, `runs`, `stacks`, `instructions` or
        /// `samples`.
        basis: &'static str,
        /// For plain samples of unlike periods, their mean period over `period`. Null stands for 1.
        sample_weight: Option<f64>,
        /// Whether the profile records mispredictions.
        has_mispredicts: bool,
        /// Whether the profile is a `boltedcollection`, whose branches may start at their blocks.
        is_bolted: bool,
        /// Whether the record was carried over from another build, and so is an estimate.
        is_carried: bool,
    }
}

/// What a row says of its record, apart from the two ends.
pub struct RecordFields {
    pub kind: RecordKind,
    pub basis: Basis,
    pub executions: i64,
    pub mispredicts: i64,
    pub cost: i64,
    pub status: RecordStatus,
}

/// Holds the columns that are the same in every row.
pub struct RowMaker<'a> {
    profile_kind: ProfileKind,
    event: Option<&'a str>,
    period: Option<i64>,
    has_mispredicts: bool,
    is_bolted: bool,
    is_carried: bool,
}

impl<'a> RowMaker<'a> {
    pub fn new(bound: &'a BoundProfile, profile_kind: ProfileKind) -> Self {
        Self {
            profile_kind,
            event: bound.profile.event(),
            period: bound.profile.period(),
            has_mispredicts: bound.profile.has_mispredicts,
            is_bolted: bound.profile.is_bolted(),
            is_carried: bound.profile.is_carried(),
        }
    }

    /// A mean, unlike a sum, stays right when rows that share it are added up.
    fn sample_weight(&self, record: &RecordFields) -> Option<f64> {
        let plain_cost = record.executions.saturating_mul(self.period?);
        let is_weighted = record.kind == RecordKind::Sample && record.cost != plain_cost;
        is_weighted.then(|| record.cost as f64 / plain_cost as f64)
    }

    pub fn row(
        &self,
        record: RecordFields,
        from: BinaryAddress,
        to: BinaryAddress<'a>,
    ) -> BranchRecordRow<'a> {
        let mut row = BranchRecordRow {
            kind: record.kind.label(),
            from_address: from.address,
            to_address: to.address,
            executions: record.executions,
            mispredicts: record.mispredicts,
            status: record.status.label(),
            to_binary_id: to.binary_id,
            profile_kind: self.profile_kind.label(),
            event: self.event,
            period: self.period,
            address_space: from.space.label(),
            to_address_space: to.space.label(),
            basis: record.basis.label(),
            sample_weight: self.sample_weight(&record),
            has_mispredicts: self.has_mispredicts,
            is_bolted: self.is_bolted,
            is_carried: self.is_carried,
        };
        let has_one_address = matches!(record.kind, RecordKind::Sample | RecordKind::Instruction);
        if has_one_address {
            row.to_address = None;
            row.to_binary_id = None;
        }
        row
    }
}
