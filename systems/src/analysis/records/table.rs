//! A row of `branch_records`.

use dynoscope_schemas::tables::BranchRecordRow;
use dynoscope_schemas::{Basis, ProfileKind, RecordKind, RecordStatus};

use super::identities::BinaryAddress;
use crate::resolve::BoundProfile;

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
            kind: record.kind,
            from_address: from.address,
            to_address: to.address,
            executions: record.executions,
            mispredicts: record.mispredicts,
            status: record.status,
            to_binary_id: to.binary_id,
            profile_kind: self.profile_kind,
            event: self.event,
            period: self.period,
            address_space: from.space,
            to_address_space: to.space,
            basis: record.basis,
            sample_weight: self.sample_weight(&record),
            has_mispredicts: self.has_mispredicts,
            is_bolted: self.is_bolted,
            is_carried: self.is_carried,
            repetitions: (record.kind == RecordKind::Instruction && record.cost > 0)
                .then_some(record.cost),
        };
        let has_one_address = matches!(record.kind, RecordKind::Sample | RecordKind::Instruction);
        if has_one_address {
            row.to_address = None;
            row.to_binary_id = None;
        }
        row
    }
}
