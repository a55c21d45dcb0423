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

const KERNEL_START: u64 = 1 << 63;

pub fn is_kernel(address: RuntimeAddress) -> bool {
    address.0 >= KERNEL_START
}

/// The windows found so far in each snapshot.
pub struct WindowCache<'a> {
    maps: &'a ProcessMaps,
    windows: FxHashMap<Option<MapsSnapshot>, Vec<AddressWindow>>,
    /// One window over all addresses.
    guest_windows: Vec<AddressWindow>,
}

impl<'a> WindowCache<'a> {
    pub fn new(maps: &'a ProcessMaps) -> Self {
        Self {
            maps,
            windows: FxHashMap::default(),
            guest_windows: vec![AddressWindow {
                first: 0,
                last: u64::MAX,
                space: maps.guest_space,
                shift: 0,
            }],
        }
    }

    pub fn guest_translator(&mut self) -> AddressTranslator<'_> {
        AddressTranslator {
            maps: self.maps,
            snapshot: None,
            windows: &mut self.guest_windows,
        }
    }

    #[inline]
    pub fn translator(&mut self, pid: u32, time: u64) -> AddressTranslator<'_> {
        let snapshot = self.maps.snapshot(pid, time);
        AddressTranslator {
            maps: self.maps,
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
        self.windows
            .iter()
            .find_map(|window| window.translate(address))
            .unwrap_or_else(|| self.locate_in_new_window(address))
    }

    /// Returns `None` for an address that is not in user code, as far as the mappings tell.
    #[inline]
    pub fn locate_user_code(&mut self, address: RuntimeAddress) -> Option<Location> {
        let location = self.locate(address);
        (!is_kernel(address) && location.space != self.maps.unknown_space).then_some(location)
    }

    #[cold]
    fn locate_in_new_window(&mut self, address: RuntimeAddress) -> Location {
        let window = self.maps.window_around(address, self.snapshot);
        self.windows.push(window);
        window.translate(address).unwrap_or(Location::OUTSIDE)
    }
}

/// An inclusive range of addresses that all translate alike.
#[derive(Clone, Copy)]
struct AddressWindow {
    first: u64,
    last: u64,
    space: u32,
    shift: u64,
}

impl AddressWindow {
    #[inline]
    fn translate(&self, address: RuntimeAddress) -> Option<Location> {
        let is_inside = (self.first..=self.last).contains(&address.0);
        is_inside.then(|| Location {
            space: self.space,
            offset: address.0.wrapping_add(self.shift),
        })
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
            };
        }

        let mut window = AddressWindow {
            first: 0,
            last: KERNEL_START - 1,
            space: self.unknown_space,
            shift: 0,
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
