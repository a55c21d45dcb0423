//! Simulated cache misses, by function and by line.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use dynoscope_schemas::Address;
use dynoscope_schemas::tables::CacheMissRow;
use dynoscope_systems::core::Result;
use dynoscope_systems::core::counts::{add_to, total};
use serde::Serialize;

use super::naming::FunctionKeys;
use crate::render::{Places, ShortNames, TextTable, number};
use crate::results::{Functions, Results};

const LISTED_PLACES: usize = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum CacheLevel {
    First,
    Last,
}

/// By [`CacheLevel`].
type Misses = [i64; 2];

/// The misses of each function, by its binary's position and its address.
pub struct MissesByFunction(BTreeMap<(usize, Address), Misses>);

/// The totals, and the lines that missed most.
#[derive(Serialize)]
pub struct CacheSummary {
    l1_misses: i64,
    cache_misses: i64,
    lines: Vec<MissingLine>,
    #[serde(skip)]
    places: Places,
}

#[derive(Serialize)]
struct MissingLine {
    #[serde(flatten)]
    function: FunctionKeys<'static>,
    file: Option<String>,
    line: Option<i64>,
    l1_misses: i64,
    cache_misses: i64,
}

impl CacheLevel {
    pub const ALL: [Self; 2] = [Self::First, Self::Last];

    /// It is also the name of its column.
    pub const fn label(self) -> &'static str {
        match self {
            Self::First => "l1_misses",
            Self::Last => "cache_misses",
        }
    }
}

impl MissesByFunction {
    /// `None` if no cache was simulated.
    pub fn read(results: &Results) -> Result<Option<Self>> {
        let sums = sum_by(results, |binary, row| (binary, row.function_address))?;
        Ok((!sums.is_empty()).then_some(Self(sums)))
    }

    pub fn of(&self, binary: usize, function: Address, level: CacheLevel) -> i64 {
        self.0
            .get(&(binary, function))
            .map_or(0, |misses| misses[level as usize])
    }

    pub fn total(&self, level: CacheLevel) -> i64 {
        total(self.0.values().map(|misses| misses[level as usize]))
    }
}

impl CacheSummary {
    /// `None` if no cache was simulated.
    pub fn of(results: &Results) -> Result<Option<Self>> {
        let sums = sum_by(results, |binary, row| {
            (binary, row.function_address, row.file, row.line)
        })?;
        if sums.is_empty() {
            return Ok(None);
        }
        let mut ranked: Vec<_> = sums.iter().collect();
        ranked.sort_by_key(|(_, [first, last])| Reverse((last, first)));

        let functions = Functions::read_all(results)?;
        let lines = ranked.iter().take(LISTED_PLACES).map(
            |&(&(binary, function, file, line), &[first, last])| MissingLine {
                function: FunctionKeys::at(&functions[binary], Some(function)),
                file: file.map(str::to_owned),
                line,
                l1_misses: first,
                cache_misses: last,
            },
        );
        let [l1_misses, cache_misses] =
            [0, 1].map(|level| total(sums.values().map(|misses| misses[level])));
        Ok(Some(Self {
            l1_misses,
            cache_misses,
            lines: lines.collect(),
            places: Places::among(sums.keys().filter_map(|(_, _, file, _)| *file)),
        }))
    }

    pub fn table(&self, count: usize) -> TextTable {
        let names = ShortNames::of(self.lines.iter().map(|place| place.function.name()));
        let mut table = TextTable::new(&["cache_misses", "l1_misses", "<in a simulated cache"]);
        for place in self.lines.iter().take(count) {
            let mut name = names.get(place.function.name()).to_owned();
            if let (Some(file), Some(_)) = (&place.file, place.line) {
                name = format!("{}  {name}", self.places.of(file, place.line));
            }
            table.row([number(place.cache_misses), number(place.l1_misses), name]);
        }
        table.row([
            number(self.cache_misses),
            number(self.l1_misses),
            "[in all]".to_owned(),
        ]);
        table
    }
}

/// `key_of` is given the position of a row's binary.
fn sum_by<'r, Key: Ord>(
    results: &'r Results,
    key_of: impl Fn(usize, &CacheMissRow<'r>) -> Key,
) -> Result<BTreeMap<Key, Misses>> {
    let mut sums: BTreeMap<Key, Misses> = BTreeMap::new();
    for (binary_id, row) in results.all_if_there::<CacheMissRow>()? {
        let binary = results.binary_index(&binary_id).ok_or_else(|| {
            results.disagreement("`cache_misses` has a binary that `binaries` lacks")
        })?;
        let [first, last] = sums.entry(key_of(binary, &row)).or_default();
        add_to(first, row.l1_misses);
        add_to(last, row.cache_misses);
    }
    Ok(sums)
}
