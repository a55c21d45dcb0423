//! The functions that call paths pass through, in whatever binary.

use std::sync::{Arc, OnceLock};

use dynoscope_schemas::{Address, AddressSpace, FileOffset, Function, FunctionId};
use rustc_hash::FxHashMap;

use crate::binary::Binary;
use crate::profile::Location;
use crate::profile::model::{Object, paths};
use crate::resolve::{BoundProfile, Elsewhere};

/// A function of a binary, or a label for other code.
pub struct PathFunction {
    pub binary_id: Arc<str>,
    /// The index of its binary among those that are analysed.
    pub analyzed: Option<usize>,
    pub code: Option<(Binary, Function)>,
    name: OnceLock<Arc<str>>,
}

/// An instruction of a function, or the function as a whole.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Site {
    pub function: usize,
    pub address: Option<Address>,
}

impl PathFunction {
    /// Labels of the roots that stand for unknown callers.
    pub const CUT_STACK: &str = paths::CUT_STACK;
    pub const NO_STACK: &str = paths::NO_STACK;
    /// Labels of the roots for waits that no line is to blame for.
    pub const IDLE: &str = paths::IDLE;
    pub const QUEUE: &str = paths::QUEUE;

    /// Its demangled name, or its label.
    pub fn name(&self) -> &str {
        self.name.get_or_init(|| match &self.code {
            Some((binary, function)) => binary.demangled(function.id).into(),
            None => Arc::default(),
        })
    }

    pub fn address(&self) -> Option<Address> {
        self.code.as_ref().map(|(_, function)| function.address)
    }
}

/// Gives each function a number when it is first met.
pub(super) struct FunctionIndex<'a> {
    bound: &'a BoundProfile,
    pub all: Vec<PathFunction>,
    by_holder: FxHashMap<Holder, HeldFunctions>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Holder {
    Analyzed(usize),
    Space(u32),
}

/// The numbers of one holder's functions.
struct HeldFunctions {
    binary_id: Arc<str>,
    by_id: FxHashMap<FunctionId, u32>,
    by_label: FxHashMap<Arc<str>, u32>,
}

impl<'a> FunctionIndex<'a> {
    pub fn new(bound: &'a BoundProfile) -> Self {
        Self {
            bound,
            all: Vec::new(),
            by_holder: FxHashMap::default(),
        }
    }

    pub fn site_at(&mut self, location: Location) -> Site {
        match self.bound.owner(location.space) {
            Some(binary) => self.site_in(binary, Address(location.offset)),
            None => self.site_elsewhere(location),
        }
    }

    /// An address of an analysed binary.
    pub fn site_in(&mut self, binary: usize, address: Address) -> Site {
        self.site_in_code(
            Holder::Analyzed(binary),
            &self.bound.binaries[binary],
            address,
        )
    }

    pub fn labelled(&mut self, space: u32, label: Arc<str>) -> Site {
        self.labelled_in(Holder::Space(space), label)
    }

    pub fn is_in_cold_part(&self, site: Site) -> bool {
        match (&self.all[site.function].code, site.address) {
            (Some((_, function)), Some(address)) => !function.contains(address),
            _ => false,
        }
    }

    fn site_elsewhere(&mut self, location: Location) -> Site {
        let object = self.bound.profile.spaces.as_object(location.space);
        if let Some(object) = object
            && let Some(library) = self.bound.libraries.get(&location.space)
            && let Some(address) = link_address(library, object, location)
        {
            return self.site_in_code(Holder::Space(location.space), library, address);
        }

        let name = object.map_or(Elsewhere::OUTSIDE, |object| {
            Elsewhere::name_of_path(object.label())
        });
        self.labelled(location.space, bracketed(name))
    }

    fn site_in_code(&mut self, holder: Holder, binary: &Binary, address: Address) -> Site {
        let Some(part) = binary.function_at(address) else {
            return self.labelled_in(holder, bracketed(&binary.file_name()));
        };
        let held = holder.functions_in(&mut self.by_holder, self.bound);
        let number = held.by_id.entry(part.owner).or_insert_with(|| {
            self.all.push(PathFunction {
                binary_id: held.binary_id.clone(),
                analyzed: holder.analyzed(),
                code: Some((binary.clone(), *binary.function(part.owner))),
                name: OnceLock::new(),
            });
            self.all.len() as u32 - 1
        });
        Site {
            function: *number as usize,
            address: Some(address),
        }
    }

    fn labelled_in(&mut self, holder: Holder, label: Arc<str>) -> Site {
        let held = holder.functions_in(&mut self.by_holder, self.bound);
        let number = held.by_label.entry(label).or_insert_with_key(|label| {
            self.all.push(PathFunction {
                binary_id: held.binary_id.clone(),
                analyzed: holder.analyzed(),
                code: None,
                name: label.clone().into(),
            });
            self.all.len() as u32 - 1
        });
        Site {
            function: *number as usize,
            address: None,
        }
    }
}

impl Holder {
    fn functions_in<'a>(
        self,
        all: &'a mut FxHashMap<Self, HeldFunctions>,
        bound: &BoundProfile,
    ) -> &'a mut HeldFunctions {
        all.entry(self).or_insert_with(|| HeldFunctions {
            binary_id: self.binary_id(bound),
            by_id: FxHashMap::default(),
            by_label: FxHashMap::default(),
        })
    }

    fn analyzed(self) -> Option<usize> {
        match self {
            Self::Analyzed(binary) => Some(binary),
            Self::Space(_) => None,
        }
    }

    /// What belongs to no object goes under the first binary.
    fn binary_id(self, bound: &BoundProfile) -> Arc<str> {
        match self {
            Self::Analyzed(binary) => bound.binaries[binary].id().into(),
            Self::Space(space) => match bound.identity(space) {
                Some((id, _)) => id.into(),
                None => bound.binaries.first().map_or("", Binary::id).into(),
            },
        }
    }
}

fn link_address(library: &Binary, object: &Object, location: Location) -> Option<Address> {
    if object.addresses == AddressSpace::FileOffset {
        library.image().link_address(FileOffset(location.offset))
    } else {
        Some(Address(location.offset))
    }
}

fn bracketed(path: &str) -> Arc<str> {
    if path.starts_with('[') {
        return path.into();
    }
    let file_name = path.rsplit('/').next().unwrap_or(path);
    format!("[{file_name}]").into()
}
