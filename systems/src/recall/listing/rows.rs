//! Reads the rows that describe some functions, each table once.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use dynoscope_schemas::{Address, EdgeKind, Evidence, FunctionId};

use crate::core::Result;
use crate::recall::Recall;
use crate::recall::calls::StoredCall;
use crate::resolve::records::Inputs;
use crate::tables::stored::rows::{StoredRow, stored_row};

stored_row! {
    pub struct StoredCode from "code" {
        address: Address,
        bytes: Vec<u8>,
    }
}

stored_row! {
    pub struct StoredText from "disassembly" {
        address: Address,
        text: Arc<str>,
    }
}

stored_row! {
    pub struct StoredBlock from "blocks" {
        address: Address,
        last_address: Address,
        executions: Option<i64>,
        evidence: Evidence,
        loop_depth: u32,
        taken: Option<i64>,
    }
}

stored_row! {
    pub struct StoredInstruction from "instructions" {
        address: Address,
        block_address: Address,
        size: u32,
        executions: Option<i64>,
    }
}

stored_row! {
    pub struct StoredEdge from "edges" {
        from_address: Address,
        to_address: Address,
        kind: EdgeKind,
        executions: Option<i64>,
        mispredicts: Option<i64>,
        evidence: Evidence,
    }
}

stored_row! {
    pub struct StoredRange from "lines" {
        address: Address,
        size: u64,
        file: Arc<str>,
        line: Option<u32>,
    }
}

stored_row! {
    pub struct StoredFrame from "frames" {
        address: Address,
        depth: u32,
        function: Option<Arc<str>>,
        file: Arc<str>,
        line: Option<u32>,
    }
}

stored_row! {
    pub struct StoredRecord from "branch_records" {
        kind: Arc<str>,
        from_address: Address,
        executions: i64,
        status: Arc<str>,
        period: Option<i64>,
        sample_weight: Option<f64>,
    }
}

/// The rows of one function and its cold parts, in address order.
pub struct FunctionRows {
    pub code: Vec<StoredCode>,
    /// A folder of the first release has these in place of `code`, for its hottest functions.
    pub texts: Vec<StoredText>,
    pub blocks: Vec<StoredBlock>,
    pub instructions: Vec<StoredInstruction>,
    pub edges: Vec<StoredEdge>,
    pub calls: Vec<StoredCall>,
    pub ranges: Vec<StoredRange>,
    /// `None` in a folder of the first release.
    pub frames: Option<Vec<StoredFrame>>,
    /// Empty unless the profile has plain samples.
    pub records: Vec<StoredRecord>,
}

impl FunctionRows {
    pub fn has_code(&self) -> bool {
        !self.blocks.is_empty() && (!self.code.is_empty() || !self.texts.is_empty())
    }
}

/// One table's rows, by the function that holds their address.
struct Grouped<Row>(BTreeMap<FunctionId, Vec<Row>>);

impl<Row> Grouped<Row> {
    fn take(&mut self, id: FunctionId) -> Vec<Row> {
        self.0.remove(&id).unwrap_or_default()
    }
}

impl Recall<'_> {
    pub(super) fn rows_by_function(
        &self,
        ids: &[FunctionId],
    ) -> Result<Vec<(FunctionId, FunctionRows)>> {
        let parts = ids.iter().flat_map(|id| self.binary().parts(*id));
        let mut parts: Vec<Range<u64>> = parts.map(|part| part.address.0..part.end().0).collect();
        parts.sort_unstable_by_key(|part| part.start);
        let parts_if = |is_wanted: bool| is_wanted.then_some(&parts[..]);

        let has_code = self.has_table("code");
        let has_samples = self
            .world
            .resource::<Inputs>()
            .bound
            .profile
            .has_plain_samples();
        let all = parts_if(true);
        let mut code = self.grouped(parts_if(has_code), "address", |row: &StoredCode| {
            row.address
        })?;
        let mut texts = self.grouped(parts_if(!has_code), "address", |row: &StoredText| {
            row.address
        })?;
        let mut blocks = self.grouped(all, "address", |row: &StoredBlock| row.address)?;
        let mut instructions =
            self.grouped(all, "address", |row: &StoredInstruction| row.address)?;
        let mut edges = self.grouped(all, "from_address", |row: &StoredEdge| row.from_address)?;
        let mut calls = self.grouped(all, "address", |row: &StoredCall| row.address)?;
        let mut ranges = self.grouped(all, "address", |row: &StoredRange| row.address)?;
        let mut frames = self.grouped(parts_if(has_code), "address", |row: &StoredFrame| {
            row.address
        })?;
        let mut records = self.grouped(
            parts_if(has_samples),
            "from_address",
            |row: &StoredRecord| row.from_address,
        )?;

        let mut functions = Vec::with_capacity(ids.len());
        for &id in ids {
            let rows = FunctionRows {
                code: code.take(id),
                texts: texts.take(id),
                blocks: blocks.take(id),
                instructions: instructions.take(id),
                edges: edges.take(id),
                calls: calls.take(id),
                ranges: ranges.take(id),
                frames: has_code.then(|| frames.take(id)),
                records: records.take(id),
            };
            functions.push((id, rows));
        }
        Ok(functions)
    }

    /// With no `parts` the table is not read.
    fn grouped<Row: StoredRow>(
        &self,
        parts: Option<&[Range<u64>]>,
        column: &str,
        address_of: impl Fn(&Row) -> Address,
    ) -> Result<Grouped<Row>> {
        let mut groups: BTreeMap<FunctionId, Vec<Row>> = BTreeMap::new();
        let Some(parts) = parts else {
            return Ok(Grouped(groups));
        };
        let binary = self.binary();
        let mut rows: Vec<Row> = self.rows_within(column, parts)?;
        rows.sort_by_key(&address_of);
        for row in rows {
            if let Some(part) = binary.function_at(address_of(&row)) {
                groups.entry(part.owner).or_default().push(row);
            }
        }
        Ok(Grouped(groups))
    }
}
