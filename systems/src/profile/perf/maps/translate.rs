//! Translates run-time addresses to locations in the mapped files.
//!
//! Searching a process's mappings is slow, and nearly all addresses lie in a few of them. So each
//! search yields a whole window of addresses that translate alike, and the windows found so far are
//! tried first.

use std::iter::successors;

use dynoscope_schemas::RuntimeAddress;
use rustc_hash::FxHashMap;

use super::{Mapping, MapsSnapshot, ProcessMaps};
use crate::profile::model::Location;

pub const KERNEL_START: u64 = 1 << 63;

pub fn is_kernel(address: RuntimeAddress) -> bool {
    address.0 >= KERNEL_START
}

/// A recording that is being made has ever new snapshots.
const MOST_CACHED_SNAPSHOTS: usize = 4096;

/// The windows found so far in each snapshot.
#[derive(Default)]
pub struct WindowCache {
    windows: FxHashMap<Option<MapsSnapshot>, Vec<AddressWindow>>,
    /// One window over all addresses.
    guest_windows: Vec<AddressWindow>,
}

impl WindowCache {
    pub fn guest_translator<'a>(&'a mut self, maps: &'a ProcessMaps) -> AddressTranslator<'a> {
        self.guest_windows.clear();
        self.guest_windows.push(AddressWindow {
            first: 0,
            last: u64::MAX,
            space: maps.guest_space,
            shift: 0,
            is_user_code: false,
        });
        AddressTranslator {
            maps,
            snapshot: None,
            windows: &mut self.guest_windows,
        }
    }

    #[inline]
    pub fn translator<'a>(
        &'a mut self,
        maps: &'a ProcessMaps,
        pid: u32,
        time: u64,
    ) -> AddressTranslator<'a> {
        if self.windows.len() > MOST_CACHED_SNAPSHOTS {
            self.windows.clear();
        }
        let snapshot = maps.snapshot(pid, time);
        AddressTranslator {
            maps,
            snapshot,
            windows: self.windows.entry(snapshot).or_default(),
        }
    }
}

/// Translates the addresses of one process at one moment.
pub struct AddressTranslator<'a> {
    maps: &'a ProcessMaps,
    snapshot: Option<MapsSnapshot>,
    windows: &'a mut Vec<AddressWindow>,
}

impl AddressTranslator<'_> {
    #[inline]
    pub fn locate(&mut self, address: RuntimeAddress) -> Location {
        self.window_of(address).translate(address)
    }

    /// Returns `None` for an address that is not in user code, as far as the mappings tell.
    #[inline]
    pub fn locate_user_code(&mut self, address: RuntimeAddress) -> Option<Location> {
        let window = self.window_of(address);
        window.is_user_code.then(|| window.translate(address))
    }

    #[inline]
    fn window_of(&mut self, address: RuntimeAddress) -> AddressWindow {
        let mut known = self.windows.iter();
        match known.find(|window| (window.first..=window.last).contains(&address.0)) {
            Some(window) => *window,
            None => self.add_window(address),
        }
    }

    #[cold]
    fn add_window(&mut self, address: RuntimeAddress) -> AddressWindow {
        *self
            .windows
            .push_mut(self.maps.window_around(address, self.snapshot))
    }
}

/// An inclusive range of addresses that all translate alike.
#[derive(Clone, Copy)]
struct AddressWindow {
    first: u64,
    last: u64,
    space: u32,
    shift: u64,
    is_user_code: bool,
}

impl AddressWindow {
    #[inline]
    fn translate(&self, address: RuntimeAddress) -> Location {
        Location {
            space: self.space,
            offset: address.0.wrapping_add(self.shift),
        }
    }
}

impl ProcessMaps {
    /// The widest window around an address that no later mapping cuts into.
    fn window_around(
        &self,
        address: RuntimeAddress,
        snapshot: Option<MapsSnapshot>,
    ) -> AddressWindow {
        if is_kernel(address) {
            return AddressWindow {
                first: KERNEL_START,
                last: u64::MAX,
                space: self.kernel_space,
                shift: 0,
                is_user_code: false,
            };
        }

        let mut window = AddressWindow {
            first: 0,
            last: KERNEL_START - 1,
            space: self.unknown_space,
            shift: 0,
            is_user_code: false,
        };
        for mapping in self.mappings_latest_first(snapshot) {
            if mapping.end <= address.0 {
                window.first = window.first.max(mapping.end);
            } else if mapping.start > address.0 {
                window.last = window.last.min(mapping.start - 1);
            } else {
                return AddressWindow {
                    first: window.first.max(mapping.start),
                    last: window.last.min(mapping.end - 1),
                    space: mapping.space,
                    shift: mapping.shift,
                    is_user_code: mapping.is_code,
                };
            }
        }
        window
    }

    /// The mappings that a process made itself, and then those that it inherited from each
    /// ancestor.
    fn mappings_latest_first(
        &self,
        snapshot: Option<MapsSnapshot>,
    ) -> impl Iterator<Item = &Mapping> {
        let ancestry = successors(snapshot, |child| self.lifetimes[child.lifetime].inherited);
        ancestry.flat_map(|snapshot| {
            let mappings = &self.lifetimes[snapshot.lifetime].mappings;
            mappings[..snapshot.mapping_count].iter().rev()
        })
    }
}
