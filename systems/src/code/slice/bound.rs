//! Finds the greatest value of a table's index, by following it backwards along every path.
//!
//! Going backwards, a path meets a bounds check in two steps: first the branch, which tells on
//! which side of the constant the value lies, and then the comparison, which names the value and
//! the constant.

use rustc_hash::{FxBuildHasher, FxHashSet};

use super::effects::EffectCache;
use super::value::RegisterUse;
use crate::code::instructions::Code;
use crate::code::predecessors::Predecessors;
use crate::isa::{Condition, Effect, Operation, Place, Width};

/// After this many steps on all paths together, each path ends with what it knows.
pub const MAX_STEPS: usize = 400;

/// The greatest value that an index can have.
#[derive(Clone, Copy)]
pub struct IndexBound {
    pub most: u64,
    /// A comparison checks the index, so the table is that long. A mask may allow more than the
    /// table holds.
    pub is_checked: bool,
}

impl IndexBound {
    /// The bound that holds where two paths join.
    fn join(self, other: Self) -> Self {
        Self {
            most: self.most.max(other.most),
            is_checked: self.is_checked && other.is_checked,
        }
    }
}

/// The bound on an index over all paths to its use, or `None` if some path has none.
pub fn find(
    index: RegisterUse,
    code: &Code,
    predecessors: &Predecessors,
    effects: &mut EffectCache,
) -> Option<IndexBound> {
    let mut search = BoundSearch::new(IndexPath::starting_at(index));
    while !search.is_unbounded
        && let Some(path) = search.pending.pop()
    {
        if path.position == 0 || search.steps > MAX_STEPS {
            search.record(path.end_unchecked());
            continue;
        }

        let visit = Visit {
            position: path.position as u32,
            place_number: search.number_of(path.index),
        };
        if !search.visited.insert(visit) {
            continue;
        }
        for predecessor in predecessors.of(path.position) {
            search.steps += 1;
            search.record(path.step_back(predecessor, effects.get(predecessor), code));
        }
    }

    if search.is_unbounded {
        return None;
    }
    search.bound
}

/// The state of a depth-first search along all paths.
struct BoundSearch {
    pending: Vec<IndexPath>,
    visited: FxHashSet<Visit>,
    steps: usize,
    /// The places in which the index has been. They are few, and a place is slow to hash, so a
    /// visit holds its number in this list.
    places: Vec<Place>,
    /// The join of the bounds on the paths that have ended.
    bound: Option<IndexBound>,
    /// Some path has ended without a bound.
    is_unbounded: bool,
}

/// An instruction that a path went back from, with the index in a certain place.
#[derive(PartialEq, Eq, Hash)]
struct Visit {
    position: u32,
    place_number: u32,
}

impl BoundSearch {
    fn new(start: IndexPath) -> Self {
        Self {
            pending: vec![start],
            visited: FxHashSet::with_capacity_and_hasher(MAX_STEPS, FxBuildHasher),
            steps: 0,
            places: Vec::new(),
            bound: None,
            is_unbounded: false,
        }
    }

    fn number_of(&mut self, place: Place) -> u32 {
        if let Some(number) = self.places.iter().position(|known| *known == place) {
            return number as u32;
        }
        self.places.push(place);
        self.places.len() as u32 - 1
    }

    fn record(&mut self, outcome: PathOutcome) {
        match outcome {
            PathOutcome::Continues(path) => self.pending.push(path),
            PathOutcome::Bounded(bound) => {
                self.bound = Some(self.bound.map_or(bound, |known| known.join(bound)));
            }
            PathOutcome::Unbounded => self.is_unbounded = true,
            PathOutcome::ConstantIndex => {}
        }
    }
}

/// What one path backwards from the use of the index has learnt so far.
#[derive(Clone, Copy)]
struct IndexPath {
    /// The earliest instruction on the path.
    position: usize,
    /// Where the index is before that instruction.
    index: Place,
    /// How far at least the compared value lies below the constant on this path. It is set between
    /// a branch and its comparison.
    slack: Option<u64>,
    /// A place that a comparison bounds, and that may yet turn out to hold the index too.
    checked: Option<CheckedPlace>,
    /// The greatest index that a mask or a narrow copy allows.
    mask: Option<u64>,
}

#[derive(Clone, Copy)]
struct CheckedPlace {
    place: Place,
    most: u64,
}

enum PathOutcome {
    Continues(IndexPath),
    Bounded(IndexBound),
    Unbounded,
    /// The path sets the index to a constant, which says nothing about the table's length.
    ConstantIndex,
}

impl IndexPath {
    fn starting_at(index: RegisterUse) -> Self {
        Self {
            position: index.position,
            index: Place::Register(index.register),
            slack: None,
            checked: None,
            mask: None,
        }
    }

    /// Extends the path by one of its predecessors, whose effect is given.
    fn step_back(mut self, predecessor: usize, effect: &Effect, code: &Code) -> PathOutcome {
        let writes_index = writes_register(effect, self.index);
        match effect.operation {
            Operation::Branch(condition) => {
                let was_taken = code[predecessor].target() == Some(code[self.position].address());
                self.slack = slack_after(condition, was_taken).or(self.slack);
            }
            Operation::Limit { most, .. } if writes_index => {
                self.mask = Some(self.mask.map_or(most, |mask| mask.min(most)));
            }
            Operation::Copy { width, .. } if writes_index && width == Width::UNSIGNED_BYTE => {
                self.mask = Some(u8::MAX.into());
            }
            Operation::Sum { terms, .. } if writes_index && terms.is_constant() => {
                return PathOutcome::ConstantIndex;
            }
            _ => {}
        }

        let Some(index) = place_before(effect, self.index) else {
            return self.end_unchecked();
        };
        self.position = predecessor;
        self.index = index;
        self.update_checked_place(effect);

        match self.checked {
            Some(CheckedPlace { place, most }) if place == index => {
                PathOutcome::Bounded(IndexBound {
                    most,
                    is_checked: true,
                })
            }
            _ => PathOutcome::Continues(self),
        }
    }

    /// Follows the checked place back through an instruction, or takes a new one from a comparison.
    fn update_checked_place(&mut self, effect: &Effect) {
        if let Some(CheckedPlace { place, most }) = self.checked {
            self.checked = place_before(effect, place).map(|place| CheckedPlace { place, most });
        }
        if !effect.writes_flags {
            return;
        }

        // The branch tested these flags, so no earlier comparison belongs to it.
        let slack = self.slack.take();
        if let Some(slack) = slack
            && let Operation::Compare { place, constant } = effect.operation
        {
            let most = constant.checked_sub(slack);
            self.checked = most.map(|most| CheckedPlace { place, most });
        }
    }

    /// Ends a path on which no comparison checks the index.
    fn end_unchecked(self) -> PathOutcome {
        match self.mask {
            Some(most) => PathOutcome::Bounded(IndexBound {
                most,
                is_checked: false,
            }),
            None => PathOutcome::Unbounded,
        }
    }
}

/// How far at least the compared value lies below the constant after a branch, or `None` if this
/// side of the branch gives no upper bound.
fn slack_after(condition: Condition, was_taken: bool) -> Option<u64> {
    match (condition, was_taken) {
        (Condition::Above, false) | (Condition::BelowOrEqual, true) => Some(0),
        (Condition::AboveOrEqual, false) | (Condition::Below, true) => Some(1),
        _ => None,
    }
}

/// Where the value that `place` holds after an instruction was before it, or `None` if the
/// instruction computes that value.
pub fn place_before(effect: &Effect, place: Place) -> Option<Place> {
    match effect.operation {
        Operation::Copy { to, from, .. } if place == Place::Register(to) => Some(from),
        Operation::Store { to, from } if place == Place::Memory(to) => Some(Place::Register(from)),
        _ => (!writes_register(effect, place)).then_some(place),
    }
}

fn writes_register(effect: &Effect, place: Place) -> bool {
    matches!(place, Place::Register(register) if effect.writes(register))
}
