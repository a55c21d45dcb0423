//! One counted branch, run, sample, instruction or memory access, and how records add up.

use dynoscope_schemas::{Basis, RecordKind};
use rayon::prelude::*;
use rustc_hash::FxHashMap;

use super::location::Location;
use crate::core::counts::CarryingRounder;

#[derive(Clone, Copy, Debug)]
pub struct Record {
    pub kind: RecordKind,
    pub basis: Basis,
    /// Which of the profile's sources the record came from.
    pub source: u32,
    pub from: Location,
    /// The same as `from` for kinds with one address.
    pub to: Location,
    /// For a run, the source of the branch that started it, or the run's start if that is not
    /// known.
    pub origin: Location,
    pub count: i64,
    pub mispredicts: i64,
    /// For plain samples, the sum of their periods. A reader that knows no period leaves it 0. For
    /// an instruction, its further passes under `rep`.
    pub cost: i64,
}

/// Everything in a record but its counts. Records sort by these fields, in this order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct RecordKey {
    from: Location,
    to: Location,
    kind: RecordKind,
    origin: Location,
    basis: Basis,
    source: u32,
}

/// The part of a record that adds up.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct RecordCounts {
    pub count: i64,
    pub mispredicts: i64,
    pub cost: i64,
}

impl RecordCounts {
    #[inline]
    pub fn of_branches(count: i64, mispredicts: i64) -> Self {
        Self {
            count,
            mispredicts,
            cost: 0,
        }
    }

    #[inline]
    pub fn of_sample(period: i64) -> Self {
        Self {
            count: 1,
            mispredicts: 0,
            cost: period,
        }
    }

    #[inline]
    pub fn add(&mut self, other: Self) {
        self.count = self.count.saturating_add(other.count);
        self.mispredicts = self.mispredicts.saturating_add(other.mispredicts);
        self.cost = self.cost.saturating_add(other.cost);
    }
}

impl Record {
    /// The basis is a placeholder until the recording is finished.
    pub fn new(kind: RecordKind, from: Location, to: Location, count: i64) -> Self {
        Self {
            kind,
            basis: Basis::Flow,
            source: 0,
            from,
            to,
            origin: from,
            count,
            mispredicts: 0,
            cost: 0,
        }
    }

    pub fn branch(from: Location, to: Location, count: i64, mispredicts: i64) -> Self {
        Self {
            mispredicts,
            ..Self::new(RecordKind::Branch, from, to, count)
        }
    }

    /// A record of a kind that has one address.
    pub fn at(kind: RecordKind, location: Location, count: i64) -> Self {
        Self::new(kind, location, location, count)
    }

    pub fn from_key(key: RecordKey, counts: RecordCounts) -> Self {
        Self {
            kind: key.kind,
            basis: key.basis,
            source: key.source,
            from: key.from,
            to: key.to,
            origin: key.origin,
            count: counts.count,
            mispredicts: counts.mispredicts,
            cost: counts.cost,
        }
    }

    #[inline]
    pub fn counts(&self) -> RecordCounts {
        RecordCounts {
            count: self.count,
            mispredicts: self.mispredicts,
            cost: self.cost,
        }
    }

    #[inline]
    pub fn key(&self) -> RecordKey {
        RecordKey {
            from: self.from,
            to: self.to,
            kind: self.kind,
            origin: self.origin,
            basis: self.basis,
            source: self.source,
        }
    }

    /// A branch belongs where either of its ends lies. Any other record belongs where it starts.
    #[inline]
    pub(crate) fn belongs(&self, is_inside: impl Fn(Location) -> bool) -> bool {
        is_inside(self.from) || (self.kind == RecordKind::Branch && is_inside(self.to))
    }

    pub fn relocate(&mut self, change: impl Fn(Location) -> Location) {
        self.from = change(self.from);
        self.to = change(self.to);
        self.origin = change(self.origin);
    }
}

/// Sorts records, and adds up those that differ only in their counts.
pub fn sum(records: &mut Vec<Record>) {
    // `from` settles most comparisons, without the cost of building two keys.
    records.par_sort_unstable_by(|left, right| {
        let order = left.from.cmp(&right.from);
        order.then_with(|| left.key().cmp(&right.key()))
    });
    records.dedup_by(|later, earlier| {
        let is_same = later.key() == earlier.key();
        if is_same {
            earlier.count = earlier.count.saturating_add(later.count);
            earlier.mispredicts = earlier.mispredicts.saturating_add(later.mispredicts);
            earlier.cost = earlier.cost.saturating_add(later.cost);
        }
        is_same
    });
}

/// Restates records that count in one period in another. They must be in a fixed order, since
/// each takes up what was rounded off the one before.
pub fn rescale<'a>(
    records: impl Iterator<Item = &'a mut Record>,
    old_period: i64,
    new_period: i64,
) {
    let mut counts_by_kind: FxHashMap<RecordKind, CarryingRounder> = FxHashMap::default();
    let mut mispredicts = CarryingRounder::new(new_period);
    let events = |count: i64| i128::from(count) * i128::from(old_period);

    for record in records {
        let counts = counts_by_kind
            .entry(record.kind)
            .or_insert_with(|| CarryingRounder::new(new_period));
        record.count = counts.round(events(record.count));
        record.mispredicts = mispredicts
            .round(events(record.mispredicts))
            .min(record.count);
    }
}

/// The sum of the records' counts.
pub fn weight<'a>(records: impl IntoIterator<Item = &'a Record>) -> i64 {
    let counts = records.into_iter().map(|record| record.count);
    counts.fold(0, i64::saturating_add)
}

/// Converts a count from a file, stopping at `i64::MAX`.
pub fn saturate(count: u64) -> i64 {
    count.try_into().unwrap_or(i64::MAX)
}
