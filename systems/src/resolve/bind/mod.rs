//! Decides which binary each object of a profile is, and turns its file offsets into link-time
//! addresses.
//!
//! Either the user names one binary ([`named`]), or the files that the profile names are searched
//! for ([`found`]).

mod costs;
mod found;
mod named;
mod padding;
mod rebind;
mod same_build;
mod unchecked;

use std::cmp::Reverse;
use std::sync::OnceLock;

use dynoscope_schemas::{Address, AddressSpace, Endpoint, FileOffset, FunctionId};
use rayon::prelude::*;
use rustc_hash::{FxHashMap, FxHashSet};

pub use self::costs::{Elsewhere, ProfileCosts, Spending};
pub(crate) use self::rebind::Replacement;
use super::callgrind;
use crate::binary::{Binary, Image};
use crate::profile::Profile;
use crate::profile::model::{Location, Object, Space};

/// A profile and the binaries that it is analysed against.
pub struct BoundProfile {
    pub profile: Profile,
    /// The binaries, the one with the most weight in the profile first.
    pub binaries: Vec<Binary>,
    /// How the whole profile divides among these binaries and all else.
    pub costs: ProfileCosts,
    /// The ids of the files that the profile names, and that could not be used.
    pub missing: Vec<String>,
    /// Whether the user named the binary. If so a poor fit is an error; a binary that was only
    /// found is left out.
    pub(crate) is_named: bool,
    /// For each space, the index of the binary whose link-time addresses its offsets now are.
    owners: Vec<Option<usize>>,
    /// The files of the spaces that call paths pass through, and that are not analysed. They serve
    /// only to name functions.
    pub(crate) libraries: FxHashMap<u32, Binary>,
    /// By binary, each address that a stack passes through.
    on_stacks: OnceLock<Vec<FxHashSet<Address>>>,
}

impl BoundProfile {
    pub(crate) fn without_binaries(profile: Profile) -> Self {
        Self {
            owners: vec![None; profile.spaces.all().len()],
            profile,
            binaries: Vec::new(),
            costs: ProfileCosts::default(),
            missing: Vec::new(),
            is_named: false,
            libraries: FxHashMap::default(),
            on_stacks: OnceLock::new(),
        }
    }

    /// The index of the binary that a space belongs to.
    #[inline]
    pub(crate) fn owner(&self, space: u32) -> Option<usize> {
        self.owners[space as usize]
    }

    /// The functions of a binary that sampled stacks pass through.
    pub(crate) fn functions_on_stacks(&self, binary: usize) -> FxHashSet<FunctionId> {
        let parts = self
            .addresses_on_stacks(binary)
            .filter_map(|address| self.binaries[binary].function_at(address));
        parts.map(|function| function.owner).collect()
    }

    pub(crate) fn addresses_on_stacks(&self, binary: usize) -> impl Iterator<Item = Address> {
        let by_binary = self.on_stacks.get_or_init(|| {
            let mut by_binary = vec![FxHashSet::default(); self.binaries.len()];
            for location in self.profile.paths.stack_locations() {
                if let Some(owner) = self.owner(location.space) {
                    by_binary[owner].insert(Address(location.offset));
                }
            }
            by_binary
        });
        by_binary[binary].iter().copied()
    }

    /// Empty unless instructions were sampled or counted one by one.
    pub(crate) fn costs_by_address(&self, binary: usize) -> impl Iterator<Item = (Address, i64)> {
        let locations = self.costs.by_location.iter().flatten();
        locations
            .filter(move |(location, _)| self.owner(location.space) == Some(binary))
            .map(|(location, cost)| (Address(location.offset), *cost))
    }

    pub(crate) fn is_kernel(&self, end: Endpoint) -> bool {
        let Endpoint::Other { space, .. } = end else {
            return false;
        };
        self.profile
            .spaces
            .as_object(space)
            .is_some_and(|object| object.path == Object::KERNEL)
    }

    /// The `binary_id` of a space, and what kind of address its offsets are. Returns `None` if it
    /// is no binary.
    pub(crate) fn identity(&self, space: u32) -> Option<(String, AddressSpace)> {
        if let Some(owner) = self.owner(space) {
            return Some((self.binaries[owner].id().to_owned(), AddressSpace::Link));
        }
        let object = self.profile.spaces.as_object(space)?;
        Some((object.binary_id(), object.addresses))
    }

    /// Restates the records in terms of the binaries, once `binaries` and `owners` are settled.
    fn translate_records(&mut self) {
        self.convert_file_offsets();
        self.take_in_padding();
        callgrind::restore(&mut self.profile, &self.binaries, &self.owners);
        self.warn_of_unchecked_matches();
        self.costs = ProfileCosts::of(self);
    }

    fn convert_file_offsets(&mut self) {
        let spaces = self.profile.spaces.all();
        let images: Vec<Option<&Image>> = spaces
            .iter()
            .zip(&self.owners)
            .map(|(space, owner)| match owner {
                Some(owner) if has_file_offsets(space) => Some(self.binaries[*owner].image()),
                _ => None,
            })
            .collect();
        if images.iter().all(Option::is_none) {
            return;
        }

        self.profile
            .records
            .par_iter_mut()
            .for_each(|record| record.relocate(|location| to_link_address(location, &images)));
        self.profile
            .paths
            .relocate(|location| to_link_address(location, &images));
    }
}

fn has_file_offsets(space: &Space) -> bool {
    matches!(space, Space::Object(object) if object.addresses == AddressSpace::FileOffset)
}

/// Converts a location if `images` has an image for its space. An offset that is not loaded becomes
/// `u64::MAX`.
#[inline]
fn to_link_address(location: Location, images: &[Option<&Image>]) -> Location {
    let Some(image) = images[location.space as usize] else {
        return location;
    };
    let address = image.link_address(FileOffset(location.offset));
    Location {
        space: location.space,
        offset: address.map_or(u64::MAX, |address| address.0),
    }
}

/// An object in which some record starts or ends, or that a stack passes through.
struct RecordedObject<'a> {
    space: u32,
    object: &'a Object,
    /// The total count of the records that start in it.
    weight: i64,
}

/// The objects that have records, the heaviest first.
fn recorded_objects(profile: &Profile) -> Vec<RecordedObject<'_>> {
    let spaces = profile.spaces.all();
    if !spaces.iter().any(|space| matches!(space, Space::Object(_))) {
        return Vec::new();
    }

    // A space that no record touches keeps `None`.
    let mut weights: Vec<Option<i64>> = vec![None; spaces.len()];
    for record in &profile.records {
        weights[record.to.space as usize].get_or_insert(0);
        let weight = weights[record.from.space as usize].get_or_insert(0);
        *weight = weight.saturating_add(record.count);
    }

    for location in profile.paths.stack_locations() {
        weights[location.space as usize].get_or_insert(0);
    }

    let mut objects = Vec::new();
    for (space, weight) in (0..).zip(weights) {
        if let Some(weight) = weight
            && let Some(object) = profile.spaces.as_object(space)
        {
            objects.push(RecordedObject {
                space,
                object,
                weight,
            });
        }
    }
    objects.sort_by_key(|recorded| (Reverse(recorded.weight), recorded.object));
    objects
}
