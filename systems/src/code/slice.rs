//! Walks backwards from an instruction, across blocks, to learn what a register holds there.
//!
//! It is optimistic: a path that tells nothing is ignored, because paths from calls that never return and
//! from tables not yet read are common. What it finds is then checked against the table's contents.

use std::collections::VecDeque;

use dynoscope_schemas::Address;
use rustc_hash::FxHashSet;

use super::Code;
use crate::binary::Binary;
use crate::isa::{Condition, Effect, Memory, Operation, Place, Register, Width};

const DEPTH: u8 = 8;
/// How many different values one register is followed through.
const ALTERNATIVES: usize = 8;

/// `base + (table[index] << shift)`.
#[derive(Clone, Copy, PartialEq)]
pub struct TableRead {
    pub table: Address,
    pub entry: Width,
    pub base: u64,
    pub shift: u32,
    /// The loading instruction.
    pub load: usize,
    /// The index, and the instruction before which the register holds it.
    pub index: (Register, usize),
}

#[derive(Clone, Copy, PartialEq)]
pub enum Value {
    Constant(u64),
    Read(TableRead),
}

/// The greatest value that an index can have.
#[derive(Clone, Copy)]
pub struct Bound {
    pub most: u64,
    /// A comparison checks it, so the table is that long. A mask may allow more than the table holds.
    pub is_checked: bool,
}

pub struct Slicer<'a> {
    binary: &'a Binary,
    code: &'a Code,
    /// Pairs of target and source, sorted.
    jumps: Vec<(u32, u32)>,
    effects: Vec<Option<Box<Effect>>>,
    /// The walk that last visited each instruction.
    visited: Vec<u32>,
    walk: u32,
    /// Steps left, which keeps the cost in proportion to the function's size.
    budget: usize,
}

impl<'a> Slicer<'a> {
    pub fn new(binary: &'a Binary, code: &'a Code, jumps: &[(u32, u32)]) -> Self {
        let (effects, visited) = (vec![None; code.len()], vec![0; code.len()]);
        let mut slicer = Self {
            binary,
            code,
            jumps: Vec::new(),
            effects,
            visited,
            walk: 0,
            budget: 1000 * code.len() + 10_000,
        };
        slicer.add_jumps(jumps.iter().copied());
        slicer
    }

    /// Takes pairs of source and target.
    pub fn add_jumps(&mut self, jumps: impl Iterator<Item = (u32, u32)>) {
        self.jumps.extend(jumps.map(|(from, to)| (to, from)));
        self.jumps.sort_unstable();
        self.jumps.dedup();
    }

    pub fn is_target(&self, index: usize) -> bool {
        self.jumps
            .binary_search_by_key(&(index as u32), |(to, _)| *to)
            .is_ok()
    }

    /// Where the indirect jump at `at` can go.
    pub fn destinations(&mut self, at: usize) -> Vec<Value> {
        match self.effect(at).operation {
            Operation::Transfer(place) => self.read(place, Width::FULL, at, DEPTH),
            _ => Vec::new(),
        }
    }

    fn effect(&mut self, at: usize) -> Effect {
        **self.effects[at].get_or_insert_with(|| Box::new(self.binary.effect(&self.code[at])))
    }

    fn predecessors(&self, at: usize) -> impl Iterator<Item = usize> {
        let falls_in =
            at > 0 && self.code[at - 1].flow().continues() && self.code.is_followed(at - 1);
        let jumps = self.jumps[self.jumps.partition_point(|(to, _)| (*to as usize) < at)..].iter();
        let sources = jumps
            .take_while(move |(to, _)| *to as usize == at)
            .map(|(_, from)| *from as usize);
        falls_in.then(|| at - 1).into_iter().chain(sources)
    }

    /// The instructions whose write to a register or stack slot reaches `at`, the nearest first.
    fn definitions(&mut self, place: Place, at: usize) -> Vec<usize> {
        self.walk += 1;
        let (mut pending, mut found): (VecDeque<usize>, _) =
            (self.predecessors(at).collect(), Vec::new());
        while let Some(next) = pending.pop_front().filter(|_| self.budget > 0) {
            self.budget -= 1;
            if std::mem::replace(&mut self.visited[next], self.walk) == self.walk {
                continue;
            }
            let effect = self.effect(next);
            match (place, effect.operation) {
                (Place::Register(register), _) if effect.writes(register) => found.push(next),
                (Place::Memory(slot), Operation::Store { to, .. }) if to == slot => {
                    found.push(next)
                }
                _ => pending.extend(self.predecessors(next)),
            }
        }
        found
    }

    fn read(&mut self, place: Place, width: Width, at: usize, depth: u8) -> Vec<Value> {
        let Some(depth) = depth.checked_sub(1) else {
            return Vec::new();
        };
        let is_stack = |base: Option<Register>| {
            base.is_some_and(|it| self.binary.isa().stack_registers().contains(&it))
        };
        if let Place::Memory(memory) = place
            && !(memory.index.is_none() && is_stack(memory.base))
        {
            return self.table_reads(memory, width, at, depth);
        }
        let mut values = Vec::new();
        for definition in self.definitions(place, at) {
            for value in self
                .defined_by(definition, depth)
                .into_iter()
                .map(|value| widen(value, width))
            {
                // The same table is often read in many places.
                let is_same = |known: &Value| match (known, value) {
                    (Value::Read(known), Value::Read(read)) => {
                        (known.table, known.base) == (read.table, read.base)
                    }
                    _ => *known == value,
                };
                if !values.iter().any(is_same) && values.len() < ALTERNATIVES {
                    values.push(value);
                }
            }
        }
        values
    }

    fn defined_by(&mut self, at: usize, depth: u8) -> Vec<Value> {
        let constant = |value: i64| vec![Value::Constant(value as u64)];
        match self.effect(at).operation {
            Operation::Copy { from, width, .. } => self.read(from, width, at, depth),
            Operation::Store { from, .. } => {
                self.read(Place::Register(from), Width::FULL, at, depth)
            }
            Operation::AddLoaded { to, from } => {
                let loaded = self.read(Place::Memory(from), Width::FULL, at, depth);
                add(
                    &self.read(Place::Register(to), Width::FULL, at, depth),
                    &loaded,
                    1,
                )
            }
            Operation::Sum {
                terms, index_width, ..
            } => {
                let mut sum = constant(terms.displacement);
                for (register, width, scale) in [
                    (terms.index, index_width, terms.scale),
                    (terms.base, Width::FULL, 1),
                ] {
                    if let Some(register) = register.filter(|_| !sum.is_empty()) {
                        sum = add(
                            &sum,
                            &self.read(Place::Register(register), width, at, depth),
                            scale,
                        );
                    }
                }
                sum
            }
            _ => Vec::new(),
        }
    }

    /// Splits an address into a constant and one register scaled by the entry size.
    fn table_reads(&mut self, memory: Memory, entry: Width, load: usize, depth: u8) -> Vec<Value> {
        let terms_of = |memory: Memory, at| {
            [
                memory.index.map(|index| (index, memory.scale, at)),
                memory.base.map(|base| (base, 1, at)),
            ]
            .into_iter()
            .flatten()
        };
        let (mut terms, mut displacement): (Vec<_>, _) =
            (terms_of(memory, load).collect(), memory.displacement);
        // Unoptimised code scales and adds in instructions of their own.
        for _ in 0..3 {
            if terms.iter().any(|(_, scale, _)| *scale == entry.bytes) {
                break;
            }
            let mut expand =
                |(position, &(register, scale, at)): (usize, &(Register, u8, usize))| {
                    let [definition] = self.definitions(Place::Register(register), at)[..] else {
                        return None;
                    };
                    let Operation::Sum { terms: inner, .. } = self.effect(definition).operation
                    else {
                        return None;
                    };
                    let is_variable =
                        inner.index.is_some() || (inner.base.is_some() && terms.len() == 1);
                    (scale == 1 && is_variable).then_some((position, inner, definition))
                };
            let Some((position, inner, definition)) =
                terms.iter().enumerate().find_map(&mut expand)
            else {
                return Vec::new();
            };
            terms.remove(position);
            terms.extend(terms_of(inner, definition));
            displacement = displacement.wrapping_add(inner.displacement);
        }
        let Some(position) = terms.iter().position(|(_, scale, _)| *scale == entry.bytes) else {
            return Vec::new();
        };
        let (index, _, indexed_at) = terms.remove(position);
        let mut tables = vec![Value::Constant(displacement as u64)];
        for (register, scale, at) in terms {
            tables = add(
                &tables,
                &self.read(Place::Register(register), Width::FULL, at, depth),
                scale,
            );
        }
        let read = |table| TableRead {
            table: Address(table),
            entry,
            base: 0,
            shift: 0,
            load,
            index: (index, indexed_at),
        };
        tables
            .into_iter()
            .filter_map(|it| {
                if let Value::Constant(table) = it {
                    Some(Value::Read(read(table)))
                } else {
                    None
                }
            })
            .collect()
    }

    /// The bound on an index over all paths to `at`; `None` if some path has none.
    pub fn bound(&mut self, (index, at): (Register, usize)) -> Option<Bound> {
        const STEPS: usize = 400;
        let start = Path {
            at,
            index: Place::Register(index),
            slack: None,
            compared: None,
            mask: None,
        };
        let (mut pending, mut widest) = (vec![start], None::<Bound>);
        // An index is in a handful of places on all paths together, and a place is slow to hash.
        let (mut seen, mut places) = (
            FxHashSet::with_capacity_and_hasher(STEPS, Default::default()),
            Vec::new(),
        );
        let (mut outcomes, mut earlier) = (Vec::new(), Vec::new());
        while let Some(path) = pending.pop() {
            if path.at == 0 || seen.len() > STEPS {
                outcomes.push(path.unchecked());
            } else {
                let place = places
                    .iter()
                    .position(|known| *known == path.index)
                    .unwrap_or(places.len());
                places.extend((place == places.len()).then_some(path.index));
                earlier.extend(self.predecessors(path.at));
                let fresh = earlier
                    .drain(..)
                    .filter(|earlier| seen.insert((*earlier as u32, path.at as u32, place as u32)));
                outcomes.extend(
                    fresh.map(|earlier| path.step_back(earlier, self.effect(earlier), self.code)),
                );
            }
            for outcome in outcomes.drain(..) {
                match outcome {
                    Outcome::Continue(path) => pending.push(path),
                    Outcome::Unbounded => return None,
                    Outcome::Irrelevant => {}
                    Outcome::Bounded(bound) => {
                        let other = widest.unwrap_or(bound);
                        widest = Some(Bound {
                            most: bound.most.max(other.most),
                            is_checked: bound.is_checked && other.is_checked,
                        });
                    }
                }
            }
        }
        widest
    }
}

fn widen(value: Value, width: Width) -> Value {
    match value {
        Value::Read(read)
            if read.base == 0 && width.bytes <= read.entry.bytes && width.bytes < 8 =>
        {
            Value::Read(TableRead {
                entry: Width {
                    signed: width.signed,
                    ..read.entry
                },
                ..read
            })
        }
        _ => value,
    }
}

/// Every `left + right * scale` that is still a [`Value`].
fn add(left: &[Value], right: &[Value], scale: u8) -> Vec<Value> {
    let combine = |pair| match pair {
        (Value::Constant(a), Value::Constant(b)) => Some(Value::Constant(
            a.wrapping_add(b.wrapping_mul(scale.into())),
        )),
        (Value::Constant(base), Value::Read(read)) if read.base == 0 || scale == 1 => {
            let shift = read.shift + scale.trailing_zeros();
            Some(Value::Read(TableRead {
                base: read.base.wrapping_add(base),
                shift,
                ..read
            }))
        }
        (Value::Read(read), Value::Constant(base)) if scale == 1 => Some(Value::Read(TableRead {
            base: read.base.wrapping_add(base),
            ..read
        })),
        _ => None,
    };
    let pairs = left
        .iter()
        .flat_map(|left| right.iter().map(move |right| (*left, *right)));
    pairs.filter_map(combine).take(ALTERNATIVES).collect()
}

/// One path backwards from a table's load.
#[derive(Clone, Copy)]
struct Path {
    at: usize,
    /// Where the index is, before `at`.
    index: Place,
    /// Set between a branch and its comparison: how far below the constant the value is on this path.
    slack: Option<u64>,
    /// A bounded place that may yet turn out to hold the index too.
    compared: Option<(Place, u64)>,
    /// What a narrow copy allows.
    mask: Option<u64>,
}

enum Outcome {
    Continue(Path),
    Bounded(Bound),
    Unbounded,
    Irrelevant,
}

impl Path {
    fn unchecked(self) -> Outcome {
        self.mask.map_or(Outcome::Unbounded, |most| {
            Outcome::Bounded(Bound {
                most,
                is_checked: false,
            })
        })
    }

    fn step_back(mut self, earlier: usize, effect: Effect, code: &Code) -> Outcome {
        let was_taken = code[earlier].target() == Some(code[self.at].address());
        let is_written =
            |place| matches!(place, Place::Register(register) if effect.writes(register));
        let source_of = |place| match effect.operation {
            Operation::Copy { to, from, .. } if place == Place::Register(to) => Some(from),
            Operation::Store { to, from } if place == Place::Memory(to) => {
                Some(Place::Register(from))
            }
            _ => (!is_written(place)).then_some(place),
        };
        match effect.operation {
            Operation::Branch(condition) => {
                self.slack = match (condition, was_taken) {
                    (Condition::Above, false) | (Condition::BelowOrEqual, true) => Some(0),
                    (Condition::AboveOrEqual, false) | (Condition::Below, true) => Some(1),
                    _ => self.slack,
                }
            }
            Operation::Limit { most, .. } if is_written(self.index) => {
                self.mask = Some(most.min(self.mask.unwrap_or(most)))
            }
            Operation::Copy {
                width:
                    Width {
                        bytes: 1,
                        signed: false,
                    },
                ..
            } if is_written(self.index) => self.mask = Some(255),
            Operation::Sum { terms, .. }
                if is_written(self.index) && terms.base.or(terms.index).is_none() =>
            {
                return Outcome::Irrelevant;
            }
            _ => {}
        }
        let Some(index) = source_of(self.index) else {
            return self.unchecked();
        };
        self.compared = self
            .compared
            .and_then(|(place, most)| Some((source_of(place)?, most)));
        if effect.writes_flags
            && let (Some(slack), Operation::Compare { place, constant }) =
                (self.slack.take(), effect.operation)
        {
            self.compared = constant.checked_sub(slack).map(|most| (place, most));
        }
        match self.compared {
            Some((place, most)) if place == index => Outcome::Bounded(Bound {
                most,
                is_checked: true,
            }),
            _ => Outcome::Continue(Self {
                at: earlier,
                index,
                ..self
            }),
        }
    }
}
