//! The counters of a whole binary, from the tables that have a row for each.

use dynoscope_schemas::read::ReadRow;
use dynoscope_schemas::tables::{DynoStatRow, IcpDynoStatRow, LayoutDynoStatRow};
use dynoscope_schemas::{Counter, Counters};
use dynoscope_systems::core::Result;

use crate::results::{AnalyzedBinary, Results};

/// A counter that the profile does not record is 0. `ProfileQuality::known` tells which.
pub fn totals(results: &Results, binary: &AnalyzedBinary) -> Result<Counters> {
    read(results, binary, |row: DynoStatRow| {
        (row.counter, row.value.unwrap_or(0))
    })
}

pub fn counters_after_promotion(results: &Results, binary: &AnalyzedBinary) -> Result<Counters> {
    read(results, binary, |row: IcpDynoStatRow| {
        (row.counter, row.value)
    })
}

pub fn counters_after_layout(results: &Results, binary: &AnalyzedBinary) -> Result<Counters> {
    read(results, binary, |row: LayoutDynoStatRow| {
        (row.counter, row.value)
    })
}

fn read<'r, R: ReadRow<'r>>(
    results: &'r Results,
    binary: &AnalyzedBinary,
    value_of: impl Fn(R) -> (Counter, i64),
) -> Result<Counters> {
    let mut values: Vec<_> = results.rows(binary)?.into_iter().map(value_of).collect();
    if values.is_empty() {
        return Err(results.lacks_binary::<R>());
    }
    values.sort_unstable();
    let has_repeats = values.windows(2).any(|pair| pair[0].0 == pair[1].0);
    // Samples of time leave out the counters that they do not tell.
    let lacks_some = values.len() < Counter::ALL.len() && results.facts()?.counts_executions();
    if has_repeats || lacks_some {
        let table = R::declaration().name;
        return Err(results.disagreement(format_args!("`{table}` does not have each counter once")));
    }

    let mut counters = Counters::default();
    values
        .into_iter()
        .for_each(|(counter, value)| counters.add(counter, value));
    Ok(counters)
}
