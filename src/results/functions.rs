//! A binary's functions, by address.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::ops::Range;

use dynoscope_schemas::tables::{FunctionRow, Subset};
use dynoscope_schemas::{Address, Counter, Counters, Evidence, FunctionState};
use dynoscope_systems::binary::demangle;
use dynoscope_systems::core::Result;
use dynoscope_systems::tables::Wanted;

use super::{AnalyzedBinary, Results};

pub const OUTSIDE: &str = "[outside the binary]";

/// What few questions read. Most show few names, so those are demangled as they are needed.
const DEAR_COLUMNS: [&str; 4] = ["demangled", "file", "line", "key"];

pub struct Functions<'r> {
    pub binary: &'r AnalyzedBinary,
    /// In address order, with the cold parts.
    pub rows: Vec<FunctionRow<'r>>,
}

impl<'r> Functions<'r> {
    /// The columns with names, counts and costs.
    pub fn with_inclusive_costs() -> Wanted {
        Wanted::of::<FunctionRow>().without(DEAR_COLUMNS)
    }

    /// As [`Self::with_inclusive_costs`], without what takes a call graph to tell.
    pub fn with_counts() -> Wanted {
        Self::with_inclusive_costs().without(["inclusive_cost", "inclusive_evidence"])
    }

    /// As [`Self::with_counts`], with no other counter.
    pub fn with_instructions() -> Wanted {
        let others = Self::counter_columns().filter(|name| *name != Counter::Instructions.label());
        Self::with_counts().without(others)
    }

    pub fn with_names() -> Wanted {
        Self::with_counts().without(Self::counter_columns())
    }

    pub fn counter_columns() -> impl Iterator<Item = &'static str> {
        Counter::ALL.iter().map(|counter| counter.label())
    }

    pub fn read(results: &'r Results, binary: &'r AnalyzedBinary) -> Result<Self> {
        let mut rows: Vec<FunctionRow> = results.rows(binary)?;
        if !rows.is_sorted_by_key(|row| row.address) {
            rows.sort_by_key(|row| row.address);
        }
        if rows
            .windows(2)
            .any(|pair| pair[0].address == pair[1].address)
        {
            return Err(results.disagreement("`functions` has two rows for one address"));
        }

        let functions = Self { binary, rows };
        let mut parents = functions.rows.iter().filter_map(|row| row.parent_address);
        let is_whole = results.wanted::<FunctionRow>().subset == Subset::All;
        if is_whole && parents.any(|parent| functions.starting_at(parent).is_none()) {
            return Err(results.disagreement("a cold part of `functions` has no parent"));
        }
        Ok(functions)
    }

    /// Those of each analysed binary.
    pub fn read_all(results: &'r Results) -> Result<Vec<Self>> {
        results
            .binaries
            .iter()
            .map(|binary| Self::read(results, binary))
            .collect()
    }

    /// Those that cost something themselves, the most first.
    pub fn costliest(&self) -> Vec<&FunctionRow<'r>> {
        let mut costly = Vec::from_iter(self.rows.iter().filter(|row| row.self_cost > Some(0)));
        costly.sort_by_key(|row| Reverse(row.self_cost));
        costly
    }

    pub fn starting_at(&self, address: Address) -> Option<&FunctionRow<'r>> {
        let position = self.rows.binary_search_by_key(&address, |row| row.address);
        Some(&self.rows[position.ok()?])
    }

    /// As [`Self::starting_at`], for an address that `table` gives.
    pub fn named_in(
        &self,
        results: &Results,
        table: &str,
        address: Address,
    ) -> Result<&FunctionRow<'r>> {
        let lacking = || {
            results.disagreement(format_args!(
                "`{table}` has a function that `functions` lacks"
            ))
        };
        self.starting_at(address).ok_or_else(lacking)
    }

    /// The function or cold part that holds an address.
    pub fn at(&self, address: Address) -> Option<&FunctionRow<'r>> {
        let following = self.rows.partition_point(|row| row.address <= address);
        self.rows[..following]
            .last()
            .filter(|row| row.extent().contains(&address.0))
    }

    /// A cold part's parent, and otherwise the function itself.
    pub fn owner_of<'a>(&'a self, part: &'a FunctionRow<'r>) -> &'a FunctionRow<'r> {
        self.starting_at(part.owner()).unwrap_or(part)
    }

    /// The demangled name of the function that holds an address.
    pub fn function_name(&self, address: Option<Address>) -> String {
        match address.and_then(|address| self.at(address)) {
            Some(function) => function.plain_name().into_owned(),
            None => OUTSIDE.to_owned(),
        }
    }

    /// A function's name, with the offset if the address is past its start.
    pub fn place_name(&self, address: Option<Address>) -> String {
        self.place_named(address, |row| row.plain_name().into_owned())
    }

    pub fn place_named(
        &self,
        address: Option<Address>,
        name_of: impl FnOnce(&FunctionRow) -> String,
    ) -> String {
        let Some(address) = address else {
            return OUTSIDE.to_owned();
        };
        let Some(function) = self.at(address) else {
            return address.to_string();
        };
        match address - function.address {
            0 => name_of(function),
            offset => format!("{}+{offset:#x}", name_of(function)),
        }
    }

    pub fn inclusive_evidence(&self) -> Evidence {
        self.rows
            .iter()
            .find_map(|row| row.inclusive_evidence)
            .unwrap_or(Evidence::Unknown)
    }
}

/// What follows from a function's row.
pub trait FunctionExt {
    /// Its demangled name.
    fn plain_name(&self) -> Cow<'_, str>;
    fn extent(&self) -> Range<u64>;
    /// The address of its parent if it is a cold part, and otherwise its own.
    fn owner(&self) -> Address;
    fn has_run(&self) -> bool;
    /// `None` if they are unknown.
    fn counts(&self) -> Option<&Counters>;
    /// `None` also if it never ran.
    fn instructions(&self) -> Option<i64>;
}

impl FunctionExt for FunctionRow<'_> {
    fn plain_name(&self) -> Cow<'_, str> {
        demangle(&self.name).map_or(Cow::Borrowed(&self.name), Cow::Owned)
    }

    fn extent(&self) -> Range<u64> {
        self.address.0..self.address.0.saturating_add_signed(self.size)
    }

    fn owner(&self) -> Address {
        self.parent_address.unwrap_or(self.address)
    }

    fn has_run(&self) -> bool {
        matches!(self.state, FunctionState::Ran | FunctionState::Stale) || self.hit_count > Some(0)
    }

    fn counts(&self) -> Option<&Counters> {
        Some(self.counters.as_ref()?.known().counters)
    }

    fn instructions(&self) -> Option<i64> {
        let counters = self
            .counts()
            .filter(|_| self.state != FunctionState::NeverRan)?;
        Some(counters[Counter::Instructions])
    }
}
