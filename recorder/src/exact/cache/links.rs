//! The direct jumps and calls that lead to entries.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::exact::shared::SharedMemory;
use crate::exact::translate::{Entry, EntryKind, Link, Translator, distance};

#[derive(Default)]
pub struct Links {
    targets: FxHashMap<(u64, EntryKind), Target>,
    /// Sites, and the offsets that they are to lead to.
    unpublished: Vec<(u32, u32)>,
}

#[derive(Default)]
struct Target {
    entry: Option<u32>,
    /// What stands in while there is no entry.
    miss: Option<u32>,
    /// The site of each branch to it, and its fragment.
    incoming: SmallVec<[(u32, u32); 2]>,
}

impl Links {
    pub fn find(&self, address: u64, kind: EntryKind) -> Option<u32> {
        self.targets.get(&(address, kind))?.entry
    }

    /// Returns false if there is one already.
    pub fn add(&mut self, entry: &Entry) -> bool {
        let target = self.targets.entry((entry.address, entry.kind)).or_default();
        if target.entry.is_some() {
            return false;
        }
        target.entry = Some(entry.offset);
        let sites = target.incoming.iter();
        self.unpublished
            .extend(sites.map(|(site, _)| (*site, entry.offset)));
        true
    }

    /// The link is of a fragment that nothing leads to yet.
    pub fn connect(
        &mut self,
        link: &Link,
        fragment: u32,
        translator: &mut Translator,
        area: &SharedMemory,
    ) {
        let target = self.targets.entry((link.target, link.kind)).or_default();
        target.incoming.push((link.site, fragment));
        let offset = match target.entry {
            Some(entry) => entry,
            None => *target
                .miss
                .get_or_insert_with(|| translator.add_miss(link.target, link.kind)),
        };
        area.patch(link.site, distance(link.site, offset));
    }

    pub fn remove(
        &mut self,
        entry: &Entry,
        is_linked: impl Fn(u32) -> bool,
        translator: &mut Translator,
    ) {
        let target = self.targets.entry((entry.address, entry.kind)).or_default();
        target.entry = None;
        for (site, _) in &target.incoming {
            let miss = target
                .miss
                .get_or_insert_with(|| translator.add_miss(entry.address, entry.kind));
            self.unpublished.push((*site, *miss));
        }
        target.incoming.retain(|(_, fragment)| is_linked(*fragment));
    }

    pub fn publish(&mut self, area: &SharedMemory) {
        for (site, offset) in self.unpublished.drain(..) {
            area.patch(site, distance(site, offset));
        }
    }
}
