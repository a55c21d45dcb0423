//! How a profile divides among the binaries that are analysed and all that is not, such as the
//! kernel.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use dynoscope_schemas::{Basis, RecordKind};

use super::BoundProfile;
use crate::profile::model::Object;
use crate::profile::{Location, Record, callgrind};

/// What the records in one place add up to. Branches of an exact profile add nothing, since they
/// say nothing of the code outside their binary.
#[derive(Clone, Copy, Debug, Default)]
pub struct Spending {
    /// Plain samples, counted instructions, or the branches of branch stacks.
    pub observations: i64,
    /// In the profile's unit. It is 0 for branch stacks, which need the code to tell.
    pub cost: i64,
}

/// Code that is not analysed.
#[derive(Clone, Debug)]
pub struct Elsewhere {
    /// A path, or words in brackets.
    pub name: String,
    /// `None` if the profile only says that the code is not in the binary.
    pub binary_id: Option<String>,
    pub spending: Spending,
}

#[derive(Default)]
pub struct ProfileCosts {
    /// In the order of [`BoundProfile::binaries`].
    pub by_binary: Vec<Spending>,
    /// The most costly first.
    pub elsewhere: Vec<Elsewhere>,
    pub whole: Spending,
    /// Each sampled or counted instruction, sorted. `None` for a profile that tells costs only with
    /// the code at hand.
    pub(crate) by_location: Option<Vec<(Location, i64)>>,
}

impl Spending {
    fn of(record: &Record) -> Self {
        let (observations, cost) = match (record.kind, record.basis) {
            (RecordKind::Sample, _) => (record.count, record.cost),
            (RecordKind::Instruction, _) => {
                (record.count, record.count.saturating_add(record.cost))
            }
            (RecordKind::Branch, Basis::Stacks) => (record.count, 0),
            _ => (0, 0),
        };
        Self { observations, cost }
    }

    pub fn add(&mut self, other: Self) {
        self.observations = self.observations.saturating_add(other.observations);
        self.cost = self.cost.saturating_add(other.cost);
    }

    /// Of counted instructions, the further passes of those with `rep`.
    pub fn repetitions(self) -> i64 {
        (self.cost - self.observations).max(0)
    }

    /// The cost, unless there are observations whose cost cannot be told.
    pub fn known_cost(self) -> Option<i64> {
        (self.cost > 0).then_some(self.cost)
    }

    /// The share, 0 to 1, by cost or else by observations.
    pub fn share_of(self, whole: Self) -> f64 {
        if whole.cost > 0 {
            self.cost as f64 / whole.cost as f64
        } else {
            self.observations as f64 / whole.observations.max(1) as f64
        }
    }
}

impl ProfileCosts {
    pub(super) fn of(bound: &BoundProfile) -> Self {
        let spaces = &bound.profile.spaces;
        let mut by_space = vec![Spending::default(); spaces.all().len()];
        for record in &bound.profile.records {
            by_space[record.from.space as usize].add(Spending::of(record));
        }

        let mut costs = Self {
            by_binary: vec![Spending::default(); bound.binaries.len()],
            by_location: costs_by_location(&bound.profile.records),
            ..Self::default()
        };
        let mut by_binary_id = BTreeMap::new();
        for (space, spending) in (0..).zip(by_space) {
            costs.whole.add(spending);
            if let Some(owner) = bound.owner(space) {
                costs.by_binary[owner].add(spending);
            } else if spending.observations > 0 {
                let place = Elsewhere::new(spaces.as_object(space));
                let known = by_binary_id.entry(place.binary_id.clone()).or_insert(place);
                known.spending.add(spending);
            }
        }

        costs.elsewhere = by_binary_id.into_values().collect();
        costs
            .elsewhere
            .sort_by_key(|place| Reverse((place.spending.cost, place.spending.observations)));
        costs
    }
}

fn costs_by_location(records: &[Record]) -> Option<Vec<(Location, i64)>> {
    let tells_cost = |record: &Record| matches!(record.basis, Basis::Samples | Basis::Instructions);
    if !records.iter().all(tells_cost) {
        return None;
    }
    let mut costs: Vec<_> = records
        .iter()
        .filter_map(|record| Some((record.from, Spending::of(record).known_cost()?)))
        .collect();
    costs.sort_unstable();
    Some(costs)
}

impl Elsewhere {
    /// The name of code that the profile places in no object.
    pub const OUTSIDE: &str = "[outside the binary]";
    pub const KERNEL: &str = Object::KERNEL;
    pub const NOT_SAMPLED: &str = Object::NOT_SAMPLED;

    fn new(object: Option<&Object>) -> Self {
        Self {
            name: object
                .map_or(Self::OUTSIDE, |object| Self::name_of_path(object.label()))
                .to_owned(),
            binary_id: object.map(Object::binary_id),
            spending: Spending::default(),
        }
    }

    /// What to call an object that is not analysed.
    pub fn name_of_path(path: &str) -> &str {
        match path {
            Object::ANONYMOUS => "[generated code]",
            Object::UNMAPPED => "[unmapped addresses]",
            _ if path.starts_with(callgrind::UNPLACED) => "[generated or unplaced code]",
            _ => path,
        }
    }
}
