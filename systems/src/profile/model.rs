//! The neutral form that every profile format is read into.

use std::hash::BuildHasher;

use dynoscope_schemas::{Address, AddressSpace, Basis, ProfileKind, RecordKind};
use hashbrown::HashTable;
use rayon::prelude::*;
use rustc_hash::FxBuildHasher;

use crate::core::Diagnostic;

/// What the offset of a [`Location`] counts from.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Space {
    /// Not in the binary.
    Outside,
    /// Link-time addresses of whichever binary is analysed.
    Link,
    /// A function or variable, as BOLT names it.
    Symbol(Box<[u8]>),
    /// The blocks of a function, as BOLT numbers them; offsets are [`BlockOffset`]s.
    Blocks { function: Box<[u8]>, count: u32 },
    /// A mapped file, or memory that no file backs.
    Object(Object),
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Object {
    /// Empty if only the id is known.
    pub path: String,
    pub id: Option<String>,
    pub addresses: AddressSpace,
}

impl Object {
    pub const KERNEL: &str = "[kernel]";
    /// Starts the `binary_id` of an object that has no build id and was not at hand.
    pub const PATH_PREFIX: &str = "path:";

    pub fn binary_id(&self) -> String {
        self.id
            .clone()
            .unwrap_or_else(|| format!("{}{}", Self::PATH_PREFIX, self.path))
    }

    pub fn label(&self) -> &str {
        self.id
            .as_deref()
            .filter(|_| self.path.is_empty())
            .unwrap_or(&self.path)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Location {
    /// An index into [`Spaces`].
    pub space: u32,
    pub offset: u64,
}

impl Location {
    pub const OUTSIDE: Self = Self {
        space: 0,
        offset: 0,
    };

    pub const fn link(address: u64) -> Self {
        Self {
            space: 1,
            offset: address,
        }
    }

    fn from_option(address: Option<Address>) -> Self {
        address.map_or(Self::OUTSIDE, |address| Self::link(address.0))
    }
}

/// A place in one of BOLT's numbered blocks.
#[derive(Clone, Copy)]
pub struct BlockOffset {
    pub block: u32,
    /// Bytes from the block's start, or `None` for its last instruction.
    pub offset: Option<u32>,
}

impl BlockOffset {
    pub fn pack(self) -> u64 {
        u64::from(self.block) << 32 | u64::from(self.offset.unwrap_or(u32::MAX))
    }

    pub fn unpack(packed: u64) -> Self {
        Self {
            block: (packed >> 32) as u32,
            offset: Some(packed as u32).filter(|offset| *offset != u32::MAX),
        }
    }
}

/// Interned spaces. The first two are always `Outside` and `Link`.
#[derive(Clone)]
pub struct Spaces {
    all: Vec<Space>,
    /// A hash and an index into `all`.
    ids: HashTable<(u64, u32)>,
}

impl Default for Spaces {
    fn default() -> Self {
        let mut spaces = Self {
            all: Vec::new(),
            ids: HashTable::new(),
        };
        spaces.intern(Space::Outside);
        spaces.intern(Space::Link);
        spaces
    }
}

impl Spaces {
    pub fn intern(&mut self, space: Space) -> u32 {
        let hash = match &space {
            Space::Symbol(name) => FxBuildHasher.hash_one(name),
            _ => FxBuildHasher.hash_one(&space),
        };
        self.find(hash, |known| *known == space).unwrap_or_else(|| {
            self.ids
                .insert_unique(hash, (hash, self.all.len() as u32), |(hash, _)| *hash);
            self.all.push(space);
            self.all.len() as u32 - 1
        })
    }

    /// Copies the name only if it is new.
    pub fn symbol(&mut self, name: &[u8]) -> u32 {
        let is_equal = |known: &Space| matches!(known, Space::Symbol(known) if **known == *name);
        self.find(FxBuildHasher.hash_one(name), is_equal)
            .unwrap_or_else(|| self.intern(Space::Symbol(name.into())))
    }

    #[inline]
    fn find(&self, hash: u64, is_equal: impl Fn(&Space) -> bool) -> Option<u32> {
        self.ids
            .find(hash, |known| known.0 == hash && is_equal(self.get(known.1)))
            .map(|(_, id)| *id)
    }

    /// Takes in other spaces, and renumbers the records that refer to them.
    pub fn adopt(&mut self, other: Self, records: &mut [Record]) {
        if let [Space::Outside, Space::Link] = self.all[..] {
            *self = other;
            return;
        }
        let ids: Vec<u32> = other
            .all
            .into_iter()
            .map(|space| self.intern(space))
            .collect();
        let renumber = |location: Location| Location {
            space: ids[location.space as usize],
            ..location
        };
        records
            .iter_mut()
            .for_each(|record| record.relocate(renumber));
    }

    pub fn object(&mut self, path: &str, id: Option<String>, addresses: AddressSpace) -> u32 {
        self.intern(Space::Object(Object {
            path: path.to_owned(),
            id,
            addresses,
        }))
    }

    pub fn all(&self) -> &[Space] {
        &self.all
    }

    pub fn get(&self, id: u32) -> &Space {
        &self.all[id as usize]
    }

    pub fn as_object(&self, id: u32) -> Option<&Object> {
        if let Space::Object(object) = self.get(id) {
            Some(object)
        } else {
            None
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Record {
    pub kind: RecordKind,
    pub basis: Basis,
    /// Which of the profile's sources it came from.
    pub source: u32,
    pub from: Location,
    /// The same as `from` for kinds with one address.
    pub to: Location,
    /// For a run, the source of the branch that started it; its own start if that is not known.
    pub origin: Location,
    pub count: i64,
    pub mispredicts: i64,
}

/// All of a record but its counts.
pub type Key = (Location, Location, RecordKind, Location, Basis, u32);

impl Record {
    /// Its basis is set when the recording is finished.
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
        }
    }

    pub fn branch(from: Location, to: Location, count: i64, mispredicts: i64) -> Self {
        Self {
            mispredicts,
            ..Self::new(RecordKind::Branch, from, to, count)
        }
    }

    pub fn at(kind: RecordKind, location: Location, count: i64) -> Self {
        Self::new(kind, location, location, count)
    }

    #[inline]
    pub fn key(&self) -> Key {
        (
            self.from,
            self.to,
            self.kind,
            self.origin,
            self.basis,
            self.source,
        )
    }

    pub fn from_sum(
        ((from, to, kind, origin, basis, source), count, mispredicts): (Key, i64, i64),
    ) -> Self {
        Self {
            kind,
            basis,
            source,
            from,
            to,
            origin,
            count,
            mispredicts,
        }
    }

    /// A branch belongs where either of its ends lies; any other record, where it starts.
    #[inline]
    pub(crate) fn belongs(&self, is_inside: impl Fn(Location) -> bool) -> bool {
        is_inside(self.from) || (self.kind == RecordKind::Branch && is_inside(self.to))
    }

    pub fn relocate(&mut self, change: impl Fn(Location) -> Location) {
        (self.from, self.to, self.origin) =
            (change(self.from), change(self.to), change(self.origin));
    }
}

/// Sorts records, and adds up those that differ only in their counts.
pub fn sum(records: &mut Vec<Record>) {
    records.par_sort_unstable_by(|a, b| a.from.cmp(&b.from).then_with(|| a.key().cmp(&b.key())));
    records.dedup_by(|later, earlier| {
        let is_same = later.key() == earlier.key();
        if is_same {
            earlier.count = earlier.count.saturating_add(later.count);
            earlier.mispredicts = earlier.mispredicts.saturating_add(later.mispredicts);
        }
        is_same
    });
}

/// What is known of one input besides its records.
#[derive(Clone, Debug, Default)]
pub struct Source {
    pub path: String,
    pub format: String,
    /// `None` if it holds branches, but the format does not say whether they are all of them.
    pub kind: Option<ProfileKind>,
    pub event: Option<String>,
    pub period: Option<i64>,
    /// Taken on BOLT's output and mapped back, so that a branch's source may be only its block's start.
    pub is_bolted: bool,
}

/// Takes the records that a [`ProfileFormat`](super::ProfileFormat) reads. Addresses are link-time addresses.
#[derive(Default)]
pub struct Recording {
    pub(crate) source: Source,
    pub(crate) spaces: Spaces,
    pub(crate) records: Vec<Record>,
    pub(crate) diagnostics: Vec<Diagnostic>,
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
        let (from, to) = (Location::from_option(from), Location::from_option(to));
        self.records.push(Record::branch(
            from,
            to,
            saturate(count),
            saturate(mispredicts),
        ));
    }

    /// Every instruction from `first` to `last`, inclusive, ran in a row.
    pub fn run(&mut self, first: Address, last: Address, count: u64) {
        self.records.push(Record::new(
            RecordKind::Run,
            Location::link(first.0),
            Location::link(last.0),
            saturate(count),
        ));
    }

    /// Samples hit an address. A recording holds samples or branches, not both.
    pub fn sample(&mut self, address: Address, count: u64) {
        self.records.push(Record::at(
            RecordKind::Sample,
            Location::link(address.0),
            saturate(count),
        ));
    }

    /// Names the event that was sampled.
    pub fn set_event(&mut self, name: &str) {
        self.source.event = Some(name.to_owned());
    }

    pub(crate) fn set_basis(&mut self, basis: Basis) {
        self.records
            .iter_mut()
            .for_each(|record| record.basis = basis);
    }

    /// Sets the basis from the kinds of record present.
    pub(crate) fn derive_basis(&mut self) {
        let has = |kind| self.records.iter().any(|record| record.kind == kind);
        let basis = if has(RecordKind::Instruction) {
            Basis::Instructions
        } else if has(RecordKind::Run) {
            if self.source.kind == Some(ProfileKind::BranchSamples) {
                Basis::Stacks
            } else {
                Basis::Runs
            }
        } else if has(RecordKind::Sample) && !has(RecordKind::Branch) {
            self.source.kind = Some(ProfileKind::PlainSamples);
            Basis::Samples
        } else {
            Basis::Flow
        };
        let is_spare =
            |record: &mut Record| record.kind == RecordKind::Sample && basis != Basis::Samples;
        let spare: Vec<Record> = self.records.extract_if(.., is_spare).collect();
        if !spare.is_empty() {
            let message = format!(
                "{}: holds both branches and plain samples; the samples are not used",
                self.source.path
            );
            self.diagnostics.push(
                Diagnostic::warning("unused_samples", message)
                    .about(spare.len(), Some(weight(&spare))),
            );
        }
        self.set_basis(basis);
    }
}

pub fn weight<'a>(records: impl IntoIterator<Item = &'a Record>) -> i64 {
    records
        .into_iter()
        .fold(0, |total, record| total.saturating_add(record.count))
}

pub fn saturate(count: u64) -> i64 {
    count.try_into().unwrap_or(i64::MAX)
}
