//! The translated code of one address space.
//!
//! Code is never overwritten, since a thread may be in it. When its original changes it is only
//! unlinked, and a cache that holds much of that is replaced by a new one.

mod links;
mod recover;
mod tables;

use std::collections::BTreeSet;
use std::io;
use std::mem;
use std::ops::Range;
use std::sync::atomic::Ordering;

use rustc_hash::FxHashMap;

use self::links::Links;
pub use self::recover::{LogEnd, Recovered};
use self::tables::Table;
use super::code::{LONGEST_FRAGMENT, Objects, OwnCode};
use super::replay::RunBook;
use super::shared::{AREA_SIZE, SharedMemory};
use super::translate::{Entry, EntryKind, Plan, Request, Translator};

/// In bytes of the program's code.
const MOST_UNLINKED_CODE: u64 = 1 << 20;

pub struct Cache {
    area: SharedMemory,
    translator: Translator,
    pub runs: RunBook,
    labels: FxHashMap<u64, Label>,
    links: Links,
    indirect: Table,
    returns: Table,
    fragments: Vec<LinkedFragment>,
    /// The linked ones, by their first address.
    by_start: BTreeSet<(u64, u32)>,
    linked_code: u64,
    unlinked_code: u64,
}

#[derive(Clone, Copy)]
struct Label {
    offset: u32,
    fragment: u32,
}

/// It is empty once it has been unlinked.
#[derive(Default)]
struct LinkedFragment {
    extent: Range<u64>,
    labels: Vec<(u64, u32)>,
    entries: Vec<Entry>,
}

impl Cache {
    pub fn new(area: SharedMemory, follows_calls: bool) -> Self {
        let mut translator = Translator::new(area.address, follows_calls);
        let [indirect, returns] = [EntryKind::Indirect, EntryKind::Return]
            .map(|kind| Table::new(&area, kind, translator.miss_of_table(kind)));
        translator.flush(&area);
        Self {
            area,
            translator,
            runs: RunBook::default(),
            labels: FxHashMap::default(),
            links: Links::default(),
            indirect,
            returns,
            fragments: Vec::new(),
            by_start: BTreeSet::new(),
            linked_code: 0,
            unlinked_code: 0,
        }
    }

    pub fn address(&self) -> u64 {
        self.area.address
    }

    pub fn address_of(&self, offset: u32) -> u64 {
        self.address() + u64::from(offset)
    }

    /// `None` for an address outside it.
    pub fn offset_of(&self, address: u64) -> Option<u32> {
        let offset = u32::try_from(address.checked_sub(self.address())?).ok()?;
        (offset < AREA_SIZE).then_some(offset)
    }

    /// The address of some `syscall` instruction.
    pub fn system_call(&self) -> u64 {
        self.address_of(self.translator.routines.system_call())
    }

    /// Has threads stop before a system call.
    pub fn watch(&self, number: i64) {
        self.area.bytes()[number as usize].store(1, Ordering::Relaxed);
    }

    pub fn request_at(&self, address: u64) -> Option<Request> {
        self.translator
            .requests
            .get(&self.offset_of(address)?)
            .copied()
    }

    pub fn should_be_replaced(&self) -> bool {
        self.unlinked_code > MOST_UNLINKED_CODE.max(self.linked_code)
            || self.translator.is_nearly_full()
            || self.runs.is_nearly_full()
    }

    /// The address of an entry, which is made if need be. `None` if no instruction is there.
    pub fn entry(
        &mut self,
        address: u64,
        kind: EntryKind,
        code: &mut OwnCode,
        objects: &mut Objects,
    ) -> io::Result<Option<u64>> {
        if !self.labels.contains_key(&address) && !self.translate(address, kind, code, objects)? {
            return Ok(None);
        }
        let offset = self.entry_of_label(address, kind);
        match kind {
            EntryKind::Indirect => self.indirect.move_to_front(address),
            EntryKind::Return => self.returns.move_to_front(address),
            _ => {}
        }
        self.publish();
        Ok(offset.map(|offset| self.address_of(offset)))
    }

    fn translate(
        &mut self,
        address: u64,
        kind: EntryKind,
        code: &mut OwnCode,
        objects: &mut Objects,
    ) -> io::Result<bool> {
        let Some(window) = code.window_at(address, objects)? else {
            return Ok(false);
        };
        let has_neighbours = self.fragments_in(&window.extent).next().is_some();
        let is_translated = |address| has_neighbours && self.labels.contains_key(&address);
        let Some(plan) = Plan::new(&window, address, &code.memory, is_translated) else {
            return Ok(false);
        };
        let id = self.fragments.len() as u32;
        let fragment = self
            .translator
            .translate(&plan, kind, id, code, &mut self.runs);
        self.translator.flush(&self.area);

        let extent = plan.extent();
        self.linked_code += extent.end - extent.start;
        self.by_start.insert((extent.start, id));
        let labels = fragment.labels.iter();
        self.labels.extend(labels.map(|&(address, offset)| {
            (
                address,
                Label {
                    offset,
                    fragment: id,
                },
            )
        }));
        self.fragments.push(LinkedFragment {
            extent,
            labels: fragment.labels,
            entries: Vec::new(),
        });
        self.add_entries(id, fragment.entries);

        for link in fragment.links {
            self.entry_of_label(link.target, link.kind);
            self.links
                .connect(&link, id, &mut self.translator, &self.area);
        }
        Ok(true)
    }

    /// `None` if there is no such label.
    fn entry_of_label(&mut self, address: u64, kind: EntryKind) -> Option<u32> {
        if let Some(offset) = self.find_entry(address, kind) {
            return Some(offset);
        }
        let label = *self.labels.get(&address)?;
        let entries = self.translator.add_entries(address, kind, label.offset);
        self.add_entries(label.fragment, entries);
        self.find_entry(address, kind)
    }

    fn find_entry(&self, address: u64, kind: EntryKind) -> Option<u32> {
        match kind {
            EntryKind::Indirect => self.indirect.find(address),
            EntryKind::Return => self.returns.find(address),
            _ => self.links.find(address, kind),
        }
    }

    /// Of two for one address and kind, the first stays.
    fn add_entries(&mut self, fragment: u32, mut entries: Vec<Entry>) {
        entries.retain(|entry| match entry.kind {
            EntryKind::Indirect => self.indirect.add(*entry),
            EntryKind::Return => self.returns.add(*entry),
            _ => self.links.add(entry),
        });
        self.fragments[fragment as usize]
            .entries
            .append(&mut entries);
    }

    /// Lets running threads reach what was added, now that it is complete.
    fn publish(&mut self) {
        self.translator.flush(&self.area);
        self.links.publish(&self.area);
        self.indirect.publish(&self.area);
        self.returns.publish(&self.area);
    }

    /// A thread that is in such code leaves it at its next call, return or turn of a loop.
    pub fn unlink(&mut self, range: &Range<u64>) {
        for id in self.fragments_in(range).collect::<Vec<_>>() {
            self.remove(id);
        }
        self.publish();
    }

    pub fn unlink_fragment(&mut self, id: u32) {
        self.remove(id);
        self.publish();
    }

    fn remove(&mut self, id: u32) {
        let fragment = mem::take(&mut self.fragments[id as usize]);
        let size = fragment.extent.end - fragment.extent.start;
        self.linked_code -= size;
        // However small, a fragment takes some hundred bytes.
        self.unlinked_code += size.max(32);
        self.by_start.remove(&(fragment.extent.start, id));
        for (address, _) in fragment.labels {
            self.labels.remove(&address);
        }
        for entry in fragment.entries {
            match entry.kind {
                EntryKind::Indirect => self.indirect.remove(entry.address),
                EntryKind::Return => self.returns.remove(entry.address),
                _ => {
                    let is_linked = |id: u32| !self.fragments[id as usize].extent.is_empty();
                    self.links.remove(&entry, is_linked, &mut self.translator);
                }
            }
        }
    }

    fn fragments_in(&self, range: &Range<u64>) -> impl Iterator<Item = u32> {
        let earliest = range.start.saturating_sub(LONGEST_FRAGMENT);
        let candidates = self
            .by_start
            .range((earliest, 0)..(range.end.max(earliest), 0));
        let ids = candidates.rev().map(|(_, id)| *id);
        ids.filter(|id| self.fragments[*id as usize].extent.end > range.start)
    }
}
