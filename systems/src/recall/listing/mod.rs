//! Recalls the code of functions, with its counts, calls, lines and samples.

mod blocks;
mod lines;
mod rows;

use std::cmp::Reverse;
use std::collections::BTreeMap;

use dynoscope_schemas::{Address, FunctionId, RecordKind, RecordStatus};
use rayon::prelude::*;

use self::rows::{FunctionRows, StoredRecord};
use super::Recall;
use super::calls::StoredCall;
use crate::analysis::listing::Listing;
use crate::core::{Error, Result};
use crate::resolve::Spending;
use crate::tables::stored::missing_table;

/// What one table lacks of another.
type Disagreement = &'static str;

impl Recall<'_> {
    pub fn listing(&self, id: FunctionId) -> Result<Listing> {
        if !self.has_table("code") {
            return Err(missing_table(self.folder.path, "code"));
        }
        let Some(mut listing) = self.listings(&[id])?.remove(&id) else {
            let name = self.binary().demangled(id);
            let cause = format!("it holds no code of `{name}`, which was not seen to run");
            return Err(Error::in_file(
                self.folder.path,
                cause,
                "name the binary and its profile",
            ));
        };

        let start = self.binary().function(id).address.0;
        let entry = start..start.saturating_add(1);
        for row in self.rows_within::<StoredCall>("callee_address", &[entry])? {
            let call = row.listed(&self.stored.binary_id);
            if call.callee.is_some() && call.executions > 0 {
                listing.callers.push(call);
            }
        }
        listing
            .callers
            .sort_by_key(|call| (Reverse(call.executions), call.address));
        Ok(listing)
    }

    /// Those of the functions whose code the folder holds, without their callers.
    pub fn listings(&self, ids: &[FunctionId]) -> Result<BTreeMap<FunctionId, Listing>> {
        let functions = self.rows_by_function(ids)?.into_par_iter();
        let listings = functions
            .filter(|(_, rows)| rows.has_code())
            .map(|(id, rows)| Ok((id, self.assemble(id, rows)?)));
        listings
            .collect::<Result<_, Disagreement>>()
            .map_err(|how| self.disagreement(how))
    }

    fn assemble(&self, id: FunctionId, rows: FunctionRows) -> Result<Listing, Disagreement> {
        let binary = self.binary();
        let calls = rows
            .calls
            .iter()
            .map(|row| row.listed(&self.stored.binary_id));
        Ok(Listing {
            blocks: blocks::assemble(binary.function(id), binary.isa(), &rows)?,
            calls: calls.collect(),
            callers: Vec::new(),
            samples: samples_of(&rows.records),
            lines: lines::assemble(rows.ranges, rows.frames)?,
        })
    }
}

fn samples_of(records: &[StoredRecord]) -> BTreeMap<Address, Spending> {
    let mut samples: BTreeMap<Address, Spending> = BTreeMap::new();
    for row in records {
        if &*row.kind != RecordKind::Sample.label()
            || &*row.status != RecordStatus::Attached.label()
        {
            continue;
        }
        let plain_cost = row.executions.saturating_mul(row.period.unwrap_or(1));
        let weighted = |weight: f64| (plain_cost as f64 * weight).round() as i64;
        samples.entry(row.from_address).or_default().add(Spending {
            observations: row.executions,
            cost: row.sample_weight.map_or(plain_cost, weighted),
        });
    }
    samples
}
