//! What a reader makes of one profile file.

use std::collections::BTreeSet;
use std::time::SystemTime;

use dynoscope_schemas::{Address, Basis, ProfileKind, RecordKind};

use super::location::Location;
use super::paths::RecordedPaths;
use super::record::{Record, saturate, weight};
use super::spaces::Spaces;
use crate::core::Diagnostic;
use crate::profile::notes::{Ending, RecordingNotes};

/// What is known of one input besides its records.
#[derive(Clone, Debug, Default)]
pub struct Source {
    pub path: String,
    pub format: String,
    /// `None` if the input holds branches, but its format does not say whether they are sampled or
    /// complete.
    pub kind: Option<ProfileKind>,
    pub event: Option<String>,
    pub period: Option<i64>,
    /// The profile was taken on BOLT's output and mapped back, so a branch's source may be only its
    /// block's start.
    pub is_bolted: bool,
    /// Its records were made from those of another build.
    pub is_carried: bool,
    /// `None` if the format always has a field for mispredictions, whether or not it is filled.
    pub has_mispredicts: Option<bool>,
    pub ending: Option<Ending>,
    /// How many records it gave the run, and the sum of their counts. They outlast the records.
    pub records: i64,
    pub weight: i64,
    /// What a perf recording tells of the files that it has no build id for.
    pub mapped_files: BTreeSet<MappedFile>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct MappedFile {
    pub path: String,
    pub inode: u64,
    /// When the recording was last written. `None` if it came through a pipe.
    pub recorded: Option<SystemTime>,
}

/// Takes the records that a [`ProfileFormat`](crate::profile::ProfileFormat) reads. Addresses are
/// link-time addresses.
#[derive(Clone, Default)]
pub struct Recording {
    pub(crate) source: Source,
    pub(crate) spaces: Spaces,
    pub(crate) records: Vec<Record>,
    pub(crate) paths: RecordedPaths,
    pub(crate) diagnostics: Vec<Diagnostic>,
    /// Those that a merged table holds.
    pub(crate) notes: RecordingNotes,
}

impl Recording {
    /// A taken branch, call or return. `None` is an address outside the binary.
    pub fn branch(
        &mut self,
        from: Option<Address>,
        to: Option<Address>,
        count: u64,
        mispredicts: u64,
    ) {
        let from = from.map_or(Location::OUTSIDE, link_location);
        let to = to.map_or(Location::OUTSIDE, link_location);
        let record = Record::branch(from, to, saturate(count), saturate(mispredicts));
        self.records.push(record);
    }

    /// Every instruction from `first` to `last`, inclusive, ran in a row.
    pub fn run(&mut self, first: Address, last: Address, count: u64) {
        let first = link_location(first);
        let last = link_location(last);
        let record = Record::new(RecordKind::Run, first, last, saturate(count));
        self.records.push(record);
    }

    /// Samples hit an address. A recording holds samples or branches, not both.
    pub fn sample(&mut self, address: Address, count: u64) {
        let record = Record::at(RecordKind::Sample, link_location(address), saturate(count));
        self.records.push(record);
    }

    /// Names the event that was sampled.
    pub fn set_event(&mut self, name: &str) {
        self.source.event = Some(name.to_owned());
    }

    pub(crate) fn set_basis(&mut self, basis: Basis) {
        for record in &mut self.records {
            record.basis = basis;
        }
    }

    /// Sets the basis from the kinds of record present. Plain samples are kept only if they are the
    /// basis.
    pub(crate) fn derive_basis(&mut self) {
        let basis = self.best_basis();
        if basis == Basis::Samples {
            self.source.kind = Some(ProfileKind::PlainSamples);
        } else {
            self.discard_samples();
        }
        self.set_basis(basis);
    }

    fn best_basis(&self) -> Basis {
        let has = |kind| self.records.iter().any(|record| record.kind == kind);
        if has(RecordKind::Instruction) {
            Basis::Instructions
        } else if has(RecordKind::Run) {
            match self.source.kind {
                Some(ProfileKind::BranchSamples) => Basis::Stacks,
                _ => Basis::Runs,
            }
        } else if has(RecordKind::Sample) && !has(RecordKind::Branch) {
            Basis::Samples
        } else {
            Basis::Flow
        }
    }

    fn discard_samples(&mut self) {
        let is_sample = |record: &mut Record| record.kind == RecordKind::Sample;
        let samples: Vec<Record> = self.records.extract_if(.., is_sample).collect();
        if samples.is_empty() {
            return;
        }

        let message = format!(
            "{}: holds both branches and plain samples; the samples are not used",
            self.source.path
        );
        let warning = Diagnostic::warning("unused_samples", message);
        self.diagnostics
            .push(warning.about(samples.len(), Some(weight(&samples))));
    }
}

fn link_location(address: Address) -> Location {
    Location::link(address.0)
}
