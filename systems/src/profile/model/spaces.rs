//! The symbols and files that a profile's offsets count from, each stored once.

use std::hash::BuildHasher;

use dynoscope_schemas::AddressSpace;
use hashbrown::HashTable;
use rustc_hash::FxBuildHasher;

use super::location::Location;
use super::paths::RecordedPaths;
use super::record::Record;

/// What the offset of a [`Location`] counts from.
///
/// The derived hash is part of every `run_id`, so the variants and their fields must keep their
/// order.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Space {
    /// Not in the binary.
    Outside,
    /// Link-time addresses of whichever binary is analysed.
    Link,
    /// A function or variable, as BOLT names it.
    Symbol(Box<[u8]>),
    /// The blocks of a function, as BOLT numbers them. Offsets are
    /// [`BlockOffset`](super::BlockOffset)s.
    Blocks { function: Box<[u8]>, count: u32 },
    /// A mapped file, or memory that no file backs.
    Object(Object),
    /// The branches that end the blocks of a function. Offsets are
    /// [`BlockExtent`](super::BlockExtent)s.
    BlockEnds(Box<[u8]>),
}

/// A program, library or other mapping of the profiled process.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Object {
    /// Empty if only the id is known.
    pub path: String,
    pub id: Option<String>,
    pub addresses: AddressSpace,
}

impl Object {
    pub const KERNEL: &str = "[kernel]";
    pub const ANONYMOUS: &str = "[anonymous]";
    pub const UNMAPPED: &str = "[unknown]";
    /// The CPU time that the program had beyond what its samples stand for.
    pub const NOT_SAMPLED: &str = "[not sampled]";
    pub const GUEST: &str = "[guest]";

    /// Starts the path of a file that exists only in memory.
    pub const IN_MEMORY_PREFIX: &str = "/memfd:";
    /// Starts the `binary_id` of an object that has no build id and whose file was not found.
    pub const PATH_PREFIX: &str = "path:";

    pub fn binary_id(&self) -> String {
        match &self.id {
            Some(id) => id.clone(),
            None => format!("{}{}", Self::PATH_PREFIX, self.path),
        }
    }

    /// A name in brackets, such as `[vdso]`, is not a path. A file in memory is mostly generated
    /// code, unless it has a build id.
    pub fn is_file(&self) -> bool {
        let is_generated = self.path.starts_with(Self::IN_MEMORY_PREFIX) && self.id.is_none();
        self.addresses != AddressSpace::Runtime && !self.path.starts_with('[') && !is_generated
    }

    /// The path, or the id if the path is not known.
    pub fn label(&self) -> &str {
        match &self.id {
            Some(id) if self.path.is_empty() => id,
            _ => &self.path,
        }
    }
}

/// Interned spaces. The first two are always `Outside` and `Link`.
#[derive(Clone)]
pub struct Spaces {
    by_id: Vec<Space>,
    ids: HashTable<HashedId>,
}

/// The hash is stored so that growing the table does not read the names again.
#[derive(Clone)]
struct HashedId {
    hash: u64,
    id: u32,
}

impl Default for Spaces {
    fn default() -> Self {
        let mut spaces = Self {
            by_id: Vec::new(),
            ids: HashTable::new(),
        };
        spaces.intern(Space::Outside);
        spaces.intern(Space::Link);
        spaces
    }
}

impl Spaces {
    /// Returns the id of `space`, adding it if it is new.
    pub fn intern(&mut self, space: Space) -> u32 {
        // A symbol is hashed by its name alone, so that `symbol` can look it up without building a
        // `Space`.
        let hash = match &space {
            Space::Symbol(name) => FxBuildHasher.hash_one(name),
            _ => FxBuildHasher.hash_one(&space),
        };
        if let Some(id) = self.find(hash, |known| *known == space) {
            return id;
        }

        let id = self.by_id.len() as u32;
        self.ids
            .insert_unique(hash, HashedId { hash, id }, |slot| slot.hash);
        self.by_id.push(space);
        id
    }

    /// Interns a symbol, copying its name only if it is new.
    pub fn symbol(&mut self, name: &[u8]) -> u32 {
        let is_equal = |space: &Space| matches!(space, Space::Symbol(known) if **known == *name);
        match self.find(FxBuildHasher.hash_one(name), is_equal) {
            Some(id) => id,
            None => self.intern(Space::Symbol(name.into())),
        }
    }

    /// Interns an [`Object`].
    pub fn object(&mut self, path: &str, id: Option<String>, addresses: AddressSpace) -> u32 {
        self.intern(Space::Object(Object {
            path: path.to_owned(),
            id,
            addresses,
        }))
    }

    /// Takes in other spaces, and renumbers the records and paths that refer to them.
    pub fn adopt(&mut self, other: Self, records: &mut [Record], paths: &mut RecordedPaths) {
        let is_unused = matches!(self.by_id[..], [Space::Outside, Space::Link]);
        if is_unused {
            *self = other;
            return;
        }

        let new_ids: Vec<u32> = other
            .by_id
            .into_iter()
            .map(|space| self.intern(space))
            .collect();
        let renumber = |location: Location| Location {
            space: new_ids[location.space as usize],
            ..location
        };
        for record in records {
            record.relocate(renumber);
        }
        paths.relocate(renumber);
    }

    /// Every space, indexed by its id.
    pub fn all(&self) -> &[Space] {
        &self.by_id
    }

    pub fn get(&self, id: u32) -> &Space {
        &self.by_id[id as usize]
    }

    pub fn as_object(&self, id: u32) -> Option<&Object> {
        match self.get(id) {
            Space::Object(object) => Some(object),
            _ => None,
        }
    }

    #[inline]
    fn find(&self, hash: u64, is_equal: impl Fn(&Space) -> bool) -> Option<u32> {
        self.ids
            .find(hash, |slot| {
                slot.hash == hash && is_equal(self.get(slot.id))
            })
            .map(|slot| slot.id)
    }
}
