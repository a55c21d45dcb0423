//! Finds the program's own code at an address: its bytes, its object and its function.

use std::collections::BTreeMap;
use std::io;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;

use rustc_hash::FxHashMap;

use super::{Host, Object, Place, Role};
use crate::trace::{Mapping, Mappings, Memory, Task};

pub const LONGEST_INSTRUCTION: u64 = 15;

/// How far a fragment may reach before and after its first instruction, within a function.
const REACH_IN_FUNCTION: [u64; 2] = [16 << 10, 32 << 10];
/// Likewise, where it is not known where functions end.
const REACH_ELSEWHERE: [u64; 2] = [256, 1 << 10];
pub const LONGEST_FRAGMENT: u64 = REACH_IN_FUNCTION[0] + REACH_IN_FUNCTION[1] + LONGEST_INSTRUCTION;

/// Numbers the objects of all processes.
pub struct Objects<'a> {
    pub host: &'a mut dyn Host,
    pub all: Vec<Object>,
    numbers: FxHashMap<Object, usize>,
}

/// The code of one address space.
pub struct OwnCode {
    pub memory: Memory,
    pid: u32,
    mappings: Mappings,
    /// The mappings that code has run in, by their ends.
    known: BTreeMap<u64, CodeMapping>,
}

#[derive(Clone)]
struct CodeMapping {
    extent: Range<u64>,
    object: usize,
    /// The offset of its first byte in its object.
    offset: u64,
    is_changeable: bool,
}

/// A function as call paths see it. Where none is known, each fragment is one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Function {
    pub entry: Place,
    pub role: Role,
    pub is_wanted: bool,
}

/// The bytes that one fragment is made from.
pub struct Window {
    /// Where its instructions may start.
    pub extent: Range<u64>,
    /// From the start of `extent`, and a little past its end.
    pub bytes: Vec<u8>,
    pub function: Function,
    /// Where jumps stay within the function. Empty if it is unnamed.
    pub function_extent: Range<u64>,
    /// Whether the program can change it without a system call.
    pub is_changeable: bool,
}

impl<'a> Objects<'a> {
    pub fn new(host: &'a mut dyn Host) -> Self {
        Self {
            host,
            all: Vec::new(),
            numbers: FxHashMap::default(),
        }
    }

    fn number_of(&mut self, object: Object) -> io::Result<usize> {
        if let Some(number) = self.numbers.get(&object) {
            return Ok(*number);
        }
        if self.all.len() == Place::MOST_OBJECTS {
            let most = Place::MOST_OBJECTS;
            return Err(io::Error::other(format!(
                "it has run code of over {most} origins"
            )));
        }
        self.numbers.insert(object.clone(), self.all.len());
        self.all.push(object);
        Ok(self.all.len() - 1)
    }
}

impl Function {
    pub const UNKNOWN: Self = Self::unnamed(Place::NOWHERE);

    const fn unnamed(entry: Place) -> Self {
        Self {
            entry,
            role: Role::Unnamed,
            is_wanted: false,
        }
    }
}

impl OwnCode {
    pub fn of(task: Task) -> io::Result<Self> {
        Ok(Self {
            memory: Memory::of(task)?,
            pid: task.id(),
            mappings: Mappings::of(task)?,
            known: BTreeMap::new(),
        })
    }

    /// `None` if nothing can be executed there.
    pub fn window_at(&mut self, address: u64, objects: &mut Objects) -> io::Result<Option<Window>> {
        let Some(mapping) = self.mapping_at(address, objects)? else {
            return Ok(None);
        };
        let (function, function_extent) = mapping.function_at(address, objects);
        let ([before, after], bounds) = match function.role {
            Role::Unnamed => (REACH_ELSEWHERE, &mapping.extent),
            _ => (REACH_IN_FUNCTION, &function_extent),
        };
        let extent =
            address.saturating_sub(before).max(bounds.start)..(address + after).min(bounds.end);

        let mut end = (extent.end + LONGEST_INSTRUCTION).min(mapping.extent.end);
        let mut is_changeable = mapping.is_changeable;
        // The first instruction may go on in the next mapping.
        if address + LONGEST_INSTRUCTION > mapping.extent.end
            && let Some(next) = self.mapping_at(mapping.extent.end, objects)?
        {
            end = extent.end + LONGEST_INSTRUCTION;
            is_changeable |= next.is_changeable;
        }

        let mut bytes = vec![0; (end - extent.start) as usize];
        let length = self.memory.read_some(extent.start, &mut bytes);
        bytes.truncate(length);
        Ok(Some(Window {
            extent,
            bytes,
            function,
            function_extent,
            is_changeable,
        }))
    }

    /// Unknown also if the process is dead, and no code had run there.
    pub fn function_at(&mut self, address: u64, objects: &mut Objects) -> Function {
        match self.mapping_at(address, objects) {
            Ok(Some(mapping)) => mapping.function_at(address, objects).0,
            _ => Function::UNKNOWN,
        }
    }

    pub fn extent_at(&self, address: u64) -> Option<Range<u64>> {
        Some(self.known_at(address)?.extent.clone())
    }

    /// [`Place::NOWHERE`] unless code has run in its mapping.
    pub fn place_of(&self, address: u64) -> Place {
        self.known_at(address)
            .map_or(Place::NOWHERE, |mapping| mapping.place_of(address))
    }

    pub fn has_run_in(&self, range: &Range<u64>) -> bool {
        self.first_known_in(range).is_some()
    }

    /// The range has been unmapped, replaced or given another protection.
    pub fn forget(&mut self, range: &Range<u64>) {
        while let Some(old) = self.first_known_in(range).cloned() {
            self.known.remove(&old.extent.end);
            self.remember(old.part(old.extent.start..range.start));
            self.remember(old.part(range.end..old.extent.end));
        }
    }

    fn first_known_in(&self, range: &Range<u64>) -> Option<&CodeMapping> {
        let (_, mapping) = self.known.range(range.start.checked_add(1)?..).next()?;
        (mapping.extent.start < range.end && !range.is_empty()).then_some(mapping)
    }

    fn known_at(&self, address: u64) -> Option<&CodeMapping> {
        self.first_known_in(&(address..address.saturating_add(1)))
    }

    fn remember(&mut self, mapping: CodeMapping) {
        if !mapping.extent.is_empty() {
            self.known.insert(mapping.extent.end, mapping);
        }
    }

    fn mapping_at(
        &mut self,
        address: u64,
        objects: &mut Objects,
    ) -> io::Result<Option<CodeMapping>> {
        if let Some(known) = self.known_at(address) {
            return Ok(Some(known.clone()));
        }
        let Some(found) = self
            .mappings
            .at(address)?
            .filter(|found| found.is_executable)
        else {
            return Ok(None);
        };
        let object = self.object_of(&found, objects.host);
        let mapping = CodeMapping {
            offset: match object {
                Object::Generated { .. } => found.extent.start,
                _ => found.file_offset,
            },
            object: objects.number_of(object)?,
            is_changeable: found.is_writable || found.is_shared,
            extent: found.extent,
        };
        self.forget(&mapping.extent);
        self.remember(mapping.clone());
        Ok(Some(mapping))
    }

    fn object_of(&self, mapping: &Mapping, host: &mut dyn Host) -> Object {
        let name = mapping.name.as_os_str().as_bytes();
        let is_only_memory = [&b"/memfd:"[..], b"/dev/zero", b"/SYSV"]
            .iter()
            .any(|prefix| name.starts_with(prefix));
        let is_file = name.starts_with(b"/") && !is_only_memory;
        let is_deleted_binary = is_file && !mapping.is_shared && name.ends_with(b" (deleted)");
        if name == b"[vdso]" || is_deleted_binary {
            return Object::Named(mapping.name.to_string_lossy().into_owned());
        }
        let file = if is_file {
            host.open(&mapping.name)
        } else {
            None
        };
        file.map_or(Object::Generated { pid: self.pid }, Object::File)
    }
}

impl CodeMapping {
    fn offset_of(&self, address: u64) -> u64 {
        self.offset
            .wrapping_add(address.wrapping_sub(self.extent.start))
    }

    fn place_of(&self, address: u64) -> Place {
        Place::new(self.object, self.offset_of(address))
    }

    fn part(&self, extent: Range<u64>) -> Self {
        Self {
            offset: self.offset_of(extent.start),
            extent,
            ..*self
        }
    }

    /// With the addresses of the part that holds `address`.
    fn function_at(&self, address: u64, objects: &Objects) -> (Function, Range<u64>) {
        let offset = self.offset_of(address);
        let part = match objects.all[self.object] {
            Object::File(file) => objects.host.function_at(file, offset),
            _ => None,
        };
        let Some(part) = part else {
            return (Function::unnamed(self.place_of(address)), 0..0);
        };
        let function = Function {
            entry: Place::new(self.object, part.entry),
            role: part.role,
            is_wanted: part.is_wanted,
        };
        let start = address.saturating_sub(offset - part.extent.start);
        let end = address + (part.extent.end - offset);
        (
            function,
            start.max(self.extent.start)..end.min(self.extent.end),
        )
    }
}
