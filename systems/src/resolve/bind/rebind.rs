//! Moves a bound profile from the build that it was recorded on to another.

use std::mem;

use dynoscope_schemas::{Address, AddressSpace};

use super::{BoundProfile, ProfileCosts};
use crate::binary::Binary;
use crate::profile::{Location, Record, sum};

/// What replaces the part of a profile that lies in its named binary.
pub(crate) struct Replacement<'a> {
    pub binary: Binary,
    /// Their locations are link-time addresses of that binary, or lie outside both.
    pub records: Vec<Record>,
    /// The samples that have no place in it, at their old addresses.
    pub lost_samples: Vec<Record>,
    pub translate: &'a dyn Fn(Address) -> Option<Address>,
}

impl BoundProfile {
    /// What cannot be translated stays in the old binary, which becomes one that is not analysed.
    pub(crate) fn rebind(mut self, replacement: Replacement) -> Self {
        let old = self.binaries.remove(0);
        let old_owners = self.owners;
        let is_old = |location: Location| old_owners[location.space as usize].is_some();

        let profile = &mut self.profile;
        let label = format!("[lost from {}]", old.file_name());
        let lost_space = profile.spaces.object(&label, None, AddressSpace::Link);
        let as_lost = |location: Location| Location {
            space: lost_space,
            offset: location.offset,
        };

        // They depend on where everything lay.
        profile.paths.misses.clear();
        profile.paths.relocate(|location| {
            if !is_old(location) {
                return location;
            }
            let translated = (replacement.translate)(Address(location.offset));
            translated.map_or(as_lost(location), |address| Location::link(address.0))
        });
        profile.records.retain(|record| !record.belongs(is_old));
        let others = mem::replace(&mut profile.records, replacement.records);
        profile.records.extend(others);
        for mut sample in replacement.lost_samples {
            sample.relocate(as_lost);
            profile.records.push(sample);
        }
        for record in &mut profile.records {
            record.source = 0;
        }
        sum(&mut profile.records);

        self.owners = vec![None; profile.spaces.all().len()];
        self.owners[Location::link(0).space as usize] = Some(0);
        self.on_stacks.take();
        self.binaries.push(replacement.binary);
        self.libraries.insert(lost_space, old);

        // The shares of a profile without costs are those of the branches that it recorded.
        if self.costs.by_location.is_some() {
            self.costs = ProfileCosts::of(&self);
        }
        self
    }
}
