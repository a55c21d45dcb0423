//! Chooses the functions that the page lists.

use std::cmp::Reverse;

use anyhow::Result;
use dynoscope_systems::matching::folder::OutputFolder;
use dynoscope_systems::tables::stored::{Numbers, StoredTable, Texts};
use serde::ser::{Serialize, SerializeSeq, Serializer};

use super::address::{AddressInBinary, HexAddress, read_addresses};
use super::code::{ListedCode, read_code};
use super::heat::FunctionExtent;
use super::names::{FunctionNameMap, short_name, source_label};

const MAX_FUNCTIONS: usize = 15_000;
/// If fewer functions than this ran, the list is filled up with some that did not.
const MIN_FUNCTIONS: usize = 1_500;

/// The columns of the `functions` table that the page needs.
pub struct FunctionColumns<'a> {
    starts: Vec<AddressInBinary>,
    names: Texts<'a>,
    files: Texts<'a>,
    sizes: Numbers,
    hits: Numbers,
    instructions: Numbers,
    calls: Numbers,
    mispredicts: Numbers,
    samples: Numbers,
    costs: Numbers,
    lines: Numbers,
    kinds: Texts<'a>,
    states: Texts<'a>,
}

pub struct ReportedFunction {
    name: String,
    start: AddressInBinary,
    source: Option<String>,
    size: Option<i64>,
    hits: Option<i64>,
    instructions: Option<i64>,
    calls: Option<i64>,
    mispredicts: Option<i64>,
    samples: Option<i64>,
    cost: Option<i64>,
    /// Only the hottest functions come with their code.
    code: Option<ListedCode>,
}

impl<'a> FunctionColumns<'a> {
    pub const NAMES: [&'static str; 13] = [
        "address",
        "demangled",
        "file",
        "size",
        "hit_count",
        "instructions",
        "calls",
        "mispredicts",
        "samples",
        "self_cost",
        "line",
        "kind",
        "state",
    ];

    pub fn read(folder: &OutputFolder, table: &'a StoredTable) -> Result<Self> {
        Ok(Self {
            starts: read_addresses(folder, table, "address")?,
            names: table.texts("demangled")?,
            files: table.texts("file")?,
            sizes: table.numbers("size")?,
            hits: table.numbers("hit_count")?,
            instructions: table.numbers("instructions")?,
            calls: table.numbers("calls")?,
            mispredicts: table.numbers("mispredicts")?,
            samples: table.numbers("samples")?,
            costs: table.optional_numbers("self_cost")?,
            lines: table.numbers("line")?,
            kinds: table.texts("kind")?,
            states: table.texts("state")?,
        })
    }

    /// The functions to list, hottest first, with as much of their code as the page has room for.
    /// `period` is present for plain samples.
    pub fn list_with_code(
        &self,
        folder: &OutputFolder,
        names: &FunctionNameMap,
        period: Option<i64>,
    ) -> Result<Vec<ReportedFunction>> {
        let rows = self.rows_to_list(period);
        let hottest_first = rows.iter().map(|&row| self.starts[row]);
        let mut code = read_code(folder, hottest_first, names)?;

        let mut functions = Vec::with_capacity(rows.len());
        for row in rows {
            functions.push(self.listed_function(row, period, code.remove(&self.starts[row])));
        }
        Ok(functions)
    }

    pub fn names_by_address(&self) -> FunctionNameMap<'a> {
        self.rows()
            .map(|row| (self.starts[row], self.names.text(row)))
            .collect()
    }

    pub fn extents(&self) -> Vec<FunctionExtent<'a>> {
        self.rows()
            .map(|row| FunctionExtent {
                start: self.starts[row],
                size: self.sizes.amount(row),
                name: self.names.text(row),
            })
            .collect()
    }

    /// How many functions there are, without stubs and cold parts.
    pub fn count_total(&self) -> usize {
        self.ordinary_function_rows().count()
    }

    /// How many of [`Self::count_total`] ran.
    pub fn count_run(&self) -> usize {
        self.ordinary_function_rows()
            .filter(|&row| self.has_run(row))
            .count()
    }

    fn rows(&self) -> impl Iterator<Item = usize> {
        0..self.starts.len()
    }

    fn ordinary_function_rows(&self) -> impl Iterator<Item = usize> {
        self.rows()
            .filter(|&row| self.kinds.text(row) == "function")
    }

    fn has_run(&self, row: usize) -> bool {
        matches!(self.states.text(row), "ran" | "stale") || self.hits.int(row) > Some(0)
    }

    /// A folder of the first release stores no costs, and all its samples weigh the same.
    fn cost(&self, row: usize, period: Option<i64>) -> Option<i64> {
        self.costs.int(row).or_else(|| match period {
            Some(period) => Some(self.samples.int(row)?.saturating_mul(period)),
            None => self.instructions.int(row),
        })
    }

    fn rows_to_list(&self, period: Option<i64>) -> Vec<usize> {
        let mut rows: Vec<usize> = self
            .rows()
            .filter(|&row| self.kinds.text(row) != "cold_part")
            .collect();
        rows.sort_by_key(|&row| Reverse((self.has_run(row), self.cost(row, period))));

        let run_count = rows.partition_point(|&row| self.has_run(row));
        rows.truncate(run_count.clamp(MIN_FUNCTIONS, MAX_FUNCTIONS));
        rows
    }

    fn listed_function(
        &self,
        row: usize,
        period: Option<i64>,
        code: Option<ListedCode>,
    ) -> ReportedFunction {
        let line = self.lines.int(row).unwrap_or(0);
        ReportedFunction {
            name: short_name(self.names.text(row)),
            start: self.starts[row],
            source: self.files.get(row).map(|file| source_label(file, line)),
            size: self.sizes.int(row),
            hits: self.hits.int(row),
            instructions: self.instructions.int(row),
            calls: self.calls.int(row),
            mispredicts: self.mispredicts.int(row),
            samples: self.samples.int(row),
            cost: self.cost(row, period),
            code,
        }
    }
}

impl Serialize for ReportedFunction {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let counts = [
            self.size,
            self.hits,
            self.instructions,
            self.calls,
            self.mispredicts,
            self.samples,
            self.cost,
        ];
        let mut array = serializer.serialize_seq(None)?;
        array.serialize_element(&self.name)?;
        array.serialize_element(&self.start.binary)?;
        array.serialize_element(&HexAddress(self.start.address))?;
        array.serialize_element(&self.source)?;
        array.serialize_element(&counts)?;
        array.serialize_element(&self.code)?;
        array.end()
    }
}
