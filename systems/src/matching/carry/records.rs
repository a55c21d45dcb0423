//! Writes what was carried as records of the new build: a count for each instruction, and the
//! branches, as callgrind gives them.

use dynoscope_schemas::{Address, Basis, BranchRecord, Endpoint, Instruction, RecordKind};

use super::old::{OldBuild, OldFunction};
use super::pairing::Pairing;
use super::places::Places;
use crate::binary::Binary;
use crate::cfg::Graph;
use crate::profile::{Location, Record};

/// The counts of a new function.
pub struct NewCounts {
    /// These three are by instruction.
    pub executions: Vec<i64>,
    pub repetitions: Vec<i64>,
    /// Those that no branch holds, such as a return's.
    pub mispredicts: Vec<i64>,
    branches: Vec<Record>,
}

impl NewCounts {
    pub fn zero(new: &Graph) -> Self {
        Self {
            executions: vec![0; new.code.len()],
            repetitions: vec![0; new.code.len()],
            mispredicts: vec![0; new.code.len()],
            branches: Vec::new(),
        }
    }

    pub fn add_branch(&mut self, source: &Instruction, to: Location, count: i64, mispredicts: i64) {
        if count > 0 {
            let from = Location::link(source.address().0);
            self.branches
                .push(Record::branch(from, to, count, mispredicts));
        }
    }
}

pub struct RecordWriter<'a> {
    pub recorded: &'a OldBuild,
    pub pairing: &'a Pairing,
    pub places: &'a Places,
    pub old: &'a Binary,
    pub new: &'a Binary,
}

impl RecordWriter<'_> {
    pub fn of_counts(&self, new: &Graph, counts: NewCounts) -> Vec<Record> {
        let mut records = counts.branches;
        for (position, instruction) in new.code.iter().enumerate() {
            if counts.executions[position] > 0 {
                let location = Location::link(instruction.address().0);
                records.push(Record {
                    mispredicts: counts.mispredicts[position],
                    cost: counts.repetitions[position],
                    ..Record::at(
                        RecordKind::Instruction,
                        location,
                        counts.executions[position],
                    )
                });
            }
        }
        for record in &mut records {
            record.basis = Basis::Instructions;
        }
        records
    }

    /// The samples, and the calls from outside the binary, at their new addresses.
    pub fn moved_records(&self) -> impl Iterator<Item = Record> {
        self.recorded.records.iter().filter_map(|record| {
            if record.kind == RecordKind::Sample {
                return Some(sample_at(self.translate(record.from.here()?)?, record));
            }
            let entry = Location::link(self.entry_of(record.to.here()?)?.0);
            let call = Record::branch(
                elsewhere(record.from),
                entry,
                record.count,
                record.mispredicts,
            );
            Some(Record {
                basis: Basis::Instructions,
                ..call
            })
        })
    }

    pub fn lost_samples(&self) -> Vec<Record> {
        let lost = self.recorded.records.iter().filter_map(|record| {
            let address = record.from.here()?;
            self.translate(address)
                .is_none()
                .then(|| sample_at(address, record))
        });
        lost.collect()
    }

    /// The new instruction for any byte of an old one.
    pub fn translate(&self, address: Address) -> Option<Address> {
        let function = self.old.function_at(address)?;
        let place = self.places.at_or_before(address);
        Some(place.filter(|place| function.contains(place.old))?.new)
    }

    /// Where a new call goes, if the old one went to `old_callee`.
    pub fn callee(&self, site: &Instruction, old_callee: Endpoint) -> Location {
        let address = match (site.target(), old_callee.here()) {
            (Some(direct), _) => Some(direct),
            (None, Some(old)) => self.entry_of(old).or_else(|| self.translate(old)),
            (None, None) => return elsewhere(old_callee),
        };
        address.map_or(Location::OUTSIDE, |address| Location::link(address.0))
    }

    /// The new function that starts where an old one did at this address.
    fn entry_of(&self, old: Address) -> Option<Address> {
        let function = self.old.function_at(old).filter(|at| at.address == old)?;
        Some(self.new.function(self.pairing.new_of(function.id)?).address)
    }

    pub fn repetitions_at(&self, old: Address) -> i64 {
        self.recorded.repetitions.get(&old).copied().unwrap_or(0)
    }

    /// What old functions executed in unchanged blocks that, if `new` tells, kept their counts.
    pub fn weight_kept(&self, olds: &[&OldFunction], new: Option<(&Graph, &NewCounts)>) -> f64 {
        let keeps_count = |address, executions| {
            new.is_none_or(|(graph, counts)| {
                let position = graph.code.position_of(address);
                position.is_some_and(|position| counts.executions[position] == executions)
            })
        };
        let mut weight = 0.0;
        for old in olds {
            for (instruction, &executions) in old.graph.code.iter().zip(&old.executions) {
                let place = self.places.of(instruction.address());
                if place.is_some_and(|at| at.is_unchanged && keeps_count(at.new, executions)) {
                    weight += executions as f64;
                }
            }
        }
        weight
    }
}

fn sample_at(address: Address, sample: &BranchRecord) -> Record {
    Record {
        basis: sample.basis,
        cost: sample.cost,
        ..Record::at(RecordKind::Sample, Location::link(address.0), sample.count)
    }
}

fn elsewhere(endpoint: Endpoint) -> Location {
    match endpoint {
        Endpoint::Other { space, offset, .. } => Location { space, offset },
        _ => Location::OUTSIDE,
    }
}
