//! Recalls how often each opcode ran.

use std::sync::Arc;

use dynoscope_schemas::Address;
use rustc_hash::FxHashMap;

use super::Recall;
use crate::analysis::opcodes::Histogram;
use crate::core::Result;
use crate::tables::stored::rows::stored_row;

stored_row! {
    struct StoredOpcode from "opcodes" {
        mnemonic: Arc<str>,
        executions: i64,
        hottest_address: Address,
        hottest_executions: i64,
    }
}

stored_row! {
    struct StoredInstruction from "instructions" {
        address: Address,
        mnemonic: Arc<str>,
        executions: Option<i64>,
    }
}

impl Recall<'_> {
    /// Gives the world a [`Histogram`] with this many places for each opcode.
    ///
    /// A histogram takes its mnemonics from a decoder's static tables, so each is leaked once.
    pub fn add_opcodes(&mut self, places: usize) -> Result<()> {
        let leak = |mnemonic: &Arc<str>| &*mnemonic.to_string().leak();
        let mut histogram = Histogram::new(places);
        if places <= 1 {
            for row in self.rows::<StoredOpcode>()? {
                let mnemonic = leak(&row.mnemonic);
                histogram.add(mnemonic, row.hottest_address, row.hottest_executions);
                histogram.set_executions(mnemonic, row.executions);
            }
        } else {
            let mut mnemonics = FxHashMap::default();
            for row in self.rows::<StoredInstruction>()? {
                if let Some(executions @ 1..) = row.executions {
                    let mnemonic = *mnemonics.entry(row.mnemonic).or_insert_with_key(leak);
                    histogram.add(mnemonic, row.address, executions);
                }
            }
        }
        self.world.insert_resource(histogram);
        Ok(())
    }
}
