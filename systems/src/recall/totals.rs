//! Recalls the counters of a whole binary.

use dynoscope_schemas::{Counter, Counters};

use super::Recall;
use crate::analysis::dyno::Totals;
use crate::core::Result;
use crate::tables::stored::rows::{StoredField, stored_row};

stored_row! {
    pub struct StoredCounter from "dyno_stats" {
        counter: Counter,
        value: Option<i64>,
        unknown_functions: u32,
    }
}

impl Recall<'_> {
    /// Gives the world its [`Totals`].
    pub fn add_totals(&mut self) -> Result<()> {
        let totals = Totals(self.counters_in("dyno_stats")?);
        self.world.insert_resource(totals);
        Ok(())
    }

    /// The values of a table that has a row for each counter.
    pub(super) fn counters_in(&self, name: &str) -> Result<Counters> {
        let table = self
            .folder
            .table_where(name, &["counter", "value"], self.own_rows())?;
        let values = Option::<i64>::read_column(&table, "value")?;
        let mut counters = Counters::default();
        for (counter, value) in Counter::read_column(&table, "counter")?
            .into_iter()
            .zip(values)
        {
            counters.add(counter, value.unwrap_or(0));
        }
        if table.rows() == 0 {
            return Err(self.disagreement(format_args!("`{name}` lacks a binary of `binaries`")));
        }
        Ok(counters)
    }
}
