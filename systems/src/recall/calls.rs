//! Recalls each call site with each of its targets.

use std::sync::Arc;

use dynoscope_schemas::Address;

use super::Recall;
use crate::analysis::listing::ListedCall;
use crate::core::Result;
use crate::tables::stored::rows::stored_row;

stored_row! {
    pub struct StoredCall from "calls" {
        address: Address,
        callee_address: Option<Address>,
        callee_binary_id: Option<Arc<str>>,
        executions: Option<i64>,
        mispredicts: Option<i64>,
        inclusive_cost: Option<i64>,
    }
}

impl Recall<'_> {
    pub fn calls(&self) -> Result<Vec<StoredCall>> {
        self.rows()
    }
}

impl StoredCall {
    /// `binary_id` is that of the caller.
    pub(super) fn listed(&self, binary_id: &str) -> ListedCall {
        let stays_here = self.callee_binary_id.as_deref() == Some(binary_id);
        ListedCall {
            address: self.address,
            callee: self.callee_address.filter(|_| stays_here),
            executions: self.executions.unwrap_or(0),
            mispredicts: self.mispredicts.unwrap_or(0),
        }
    }
}
