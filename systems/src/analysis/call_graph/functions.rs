//! The functions that call paths pass through, in whatever binary.

use std::sync::{Arc, OnceLock};

use dynoscope_schemas::{Address, AddressSpace, FileOffset, Function};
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
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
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
    numbers: FxHashMap<(Holder, FunctionKey), usize>,
    binary_ids: FxHashMap<Holder, Arc<str>>,
    /// Most addresses are in the function of the one before: its holder, start and number.
    latest: Option<(Holder, Address, usize)>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Holder {
    Analyzed(usize),
    Space(u32),
}

#[derive(PartialEq, Eq, Hash)]
enum FunctionKey {
    At(Address),
    Label(Arc<str>),
}

impl<'a> FunctionIndex<'a> {
    pub fn new(bound: &'a BoundProfile) -> Self {
        Self {
            bound,
            all: Vec::new(),
            numbers: FxHashMap::default(),
            binary_ids: FxHashMap::default(),
            latest: None,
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
        let function = binary.function(part.owner);
        let number = match self.latest {
            Some((latest, start, number)) if (latest, start) == (holder, function.address) => {
                number
            }
            _ => self.number(holder, FunctionKey::At(function.address), |added| {
                added.code = Some((binary.clone(), *function));
            }),
        };
        self.latest = Some((holder, function.address, number));
        Site {
            function: number,
            address: Some(address),
        }
    }

    fn labelled_in(&mut self, holder: Holder, label: Arc<str>) -> Site {
        let function = self.number(holder, FunctionKey::Label(label.clone()), |added| {
            added.name = label.into();
        });
        Site {
            function,
            address: None,
        }
    }

    fn number(
        &mut self,
        holder: Holder,
        key: FunctionKey,
        describe: impl FnOnce(&mut PathFunction),
    ) -> usize {
        *self.numbers.entry((holder, key)).or_insert_with(|| {
            let binary_id = self.binary_ids.entry(holder);
            let mut function = PathFunction {
                binary_id: binary_id
                    .or_insert_with(|| holder.binary_id(self.bound))
                    .clone(),
                analyzed: holder.analyzed(),
                code: None,
                name: OnceLock::new(),
            };
            describe(&mut function);
            self.all.push(function);
            self.all.len() - 1
        })
    }
}

impl Holder {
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
