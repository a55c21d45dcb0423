//! Looks addresses up in DWARF, through gimli and addr2line.

use std::borrow::Cow;
use std::io;
use std::ops::Range;
use std::sync::Arc;

use dynoscope_schemas::Address;
use gimli::{Dwarf, DwarfSections, EndianSlice, LittleEndian, SectionId, UnitOffset};
use memchr::memmem;
use rayon::prelude::*;
use rustc_hash::FxHashMap;

use super::unit_choice::UnwantedUnits;
use super::{FunctionInFile, SourceFrame};
use crate::binary::{Image, demangle, name_to_str};
use crate::core::limits;

/// The sections that lines and inline chains need.
const NEEDED_SECTIONS: [SectionId; 10] = [
    SectionId::DebugInfo,
    SectionId::DebugAbbrev,
    SectionId::DebugAddr,
    SectionId::DebugAranges,
    SectionId::DebugLine,
    SectionId::DebugLineStr,
    SectionId::DebugRanges,
    SectionId::DebugRngLists,
    SectionId::DebugStr,
    SectionId::DebugStrOffsets,
];

/// Code past this address is not checked for lying under a discarded function.
const LONGEST_DISCARDED_FUNCTION: u64 = 1 << 20;

/// Frames read from one inline chain.
pub const MAX_INLINE_DEPTH: usize = 8 * limits::NESTING;

/// The DWARF sections of one file, decompressed.
pub struct Sections<'a> {
    sections: DwarfSections<Cow<'a, [u8]>>,
    has_discarded_code: bool,
}

pub type Reader<'a> = EndianSlice<'a, LittleEndian>;

impl<'a> Sections<'a> {
    pub fn load(image: &'a Image) -> io::Result<Self> {
        let mut loaded: FxHashMap<SectionId, Cow<[u8]>> = NEEDED_SECTIONS
            .par_iter()
            .map(|id| Ok((*id, image.debug_section(id.name())?)))
            .collect::<io::Result<_>>()?;
        let lines = loaded.entry(SectionId::DebugLine).or_default();
        let has_discarded_code = hide_discarded_lines(lines);

        let take = |id| io::Result::Ok(loaded.remove(&id).unwrap_or_default());
        Ok(Self {
            sections: DwarfSections::load(take)?,
            has_discarded_code,
        })
    }

    pub fn dwarf(&self) -> Dwarf<Reader<'_>> {
        self.sections
            .borrow(|section| EndianSlice::new(section, LittleEndian))
    }
}

/// Linkers leave the lines of the code that they discard at address 0, from where they can reach
/// over real code. This gives them the address -1, which gimli skips. Returns whether there were
/// any.
fn hide_discarded_lines(section: &mut Cow<[u8]>) -> bool {
    const OPCODE_SIZE: usize = 3;
    const SET_ADDRESS_TO_0: [u8; 11] = [0, 9, 2, 0, 0, 0, 0, 0, 0, 0, 0];

    let found: Vec<usize> = memmem::find_iter(section, &SET_ADDRESS_TO_0).collect();
    for start in &found {
        section.to_mut()[start + OPCODE_SIZE..start + SET_ADDRESS_TO_0.len()].fill(0xff);
    }
    !found.is_empty()
}

/// One core's reader of DWARF, with the compilation units that it has parsed so far.
pub struct Resolver<'a> {
    context: addr2line::Context<Reader<'a>>,
    has_discarded_code: bool,
    chain: InlineChain,
}

impl<'a> Resolver<'a> {
    pub fn new(sections: &'a Sections, unwanted: &UnwantedUnits) -> gimli::Result<Self> {
        let mut dwarf = sections.dwarf();
        unwanted.hide_in(&mut dwarf);
        Ok(Self {
            context: addr2line::Context::from_dwarf(dwarf)?,
            has_discarded_code: sections.has_discarded_code,
            chain: InlineChain::default(),
        })
    }

    /// Whether the line table has a row in a range.
    pub fn covers(&self, range: Range<Address>) -> bool {
        self.context
            .find_location_range(range.start.0, range.end.0)
            .is_ok_and(|mut rows| rows.next().is_some())
    }

    /// The inline chain at an address, innermost first. It is empty if the address has no line.
    pub fn frames(&mut self, address: Address) -> &[SourceFrame] {
        self.chain.restart();
        self.read_inline_chain(address);
        if self.chain.length == 0 {
            // The line table can be sound where the tree of functions is not, as with a missing
            // `dwz` file.
            self.read_line_only(address);
        }
        self.chain.frames()
    }

    /// Stops at the first frame that is damaged or has no file.
    fn read_inline_chain(&mut self, address: Address) {
        let Ok(mut frames) = self.context.find_frames(address.0).skip_all_loads() else {
            return;
        };
        let mut outermost = None;
        while self.chain.length < MAX_INLINE_DEPTH
            && let Ok(Some(frame)) = frames.next()
            && let Some(location) = frame.location
            && let Some(file) = location.file
        {
            let function = frame.function.map(|function| function.name.slice());
            let names = ScopeNames { function, file };
            self.chain.push(names, location.line);
            outermost = frame.dw_die_offset;
        }

        let may_be_covered = self.has_discarded_code && address.0 < LONGEST_DISCARDED_FUNCTION;
        if may_be_covered
            && outermost.is_some_and(|entry| self.starts_at_0(address, entry) == Some(true))
        {
            self.chain.restart();
        }
    }

    /// Whether a function in the unit that covers an address was discarded by the linker.
    fn starts_at_0(&self, address: Address, function: UnitOffset) -> Option<bool> {
        let unit = self
            .context
            .find_dwarf_and_unit(address.0)
            .skip_all_loads()?;
        let start = unit.entry(function).ok()?.attr_value(gimli::DW_AT_low_pc)?;
        Some(unit.attr_address(start).ok()? == Some(0))
    }

    fn read_line_only(&mut self, address: Address) {
        if let Ok(Some(location)) = self.context.find_location(address.0)
            && let Some(file) = location.file
        {
            let names = ScopeNames {
                function: None,
                file,
            };
            self.chain.push(names, location.line);
        }
    }
}

/// The inline chain of the latest address. Neighbouring instructions mostly share their chain, so
/// it is overwritten in place, and only the scopes that differ are looked up.
#[derive(Default)]
struct InlineChain {
    /// The latest frame at each depth. Those from `length` on are left from earlier addresses.
    frames: Vec<SourceFrame>,
    /// The key of each frame's scope.
    keys: Vec<ScopeKey>,
    length: usize,
    interner: ScopeInterner,
}

impl InlineChain {
    fn restart(&mut self) {
        self.length = 0;
    }

    fn frames(&self) -> &[SourceFrame] {
        &self.frames[..self.length]
    }

    fn push(&mut self, names: ScopeNames, line: Option<u32>) {
        let depth = self.length;
        self.length += 1;

        // DWARF gives line 0 to code that belongs to no line.
        let line = line.filter(|line| *line > 0);
        let key = names.key();
        if self.keys.get(depth) == Some(&key) {
            self.frames[depth].line = line;
            return;
        }

        let scope = self.interner.intern(names);
        let frame = SourceFrame { scope, line };
        if depth < self.frames.len() {
            self.frames[depth] = frame;
            self.keys[depth] = key;
        } else {
            self.frames.push(frame);
            self.keys.push(key);
        }
    }
}

/// A frame's function and file, as the context holds them.
#[derive(Clone, Copy)]
struct ScopeNames<'a> {
    function: Option<&'a [u8]>,
    file: &'a str,
}

impl ScopeNames<'_> {
    fn key(self) -> ScopeKey {
        ScopeKey {
            function: self.function.map(StringIdentity::of),
            file: StringIdentity::of(self.file.as_bytes()),
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct ScopeKey {
    function: Option<StringIdentity>,
    file: StringIdentity,
}

/// Identifies a string by where it lies in memory, which is fixed for as long as the context lives.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct StringIdentity {
    pointer: usize,
    length: usize,
}

impl StringIdentity {
    fn of(bytes: &[u8]) -> Self {
        Self {
            pointer: bytes.as_ptr().addr(),
            length: bytes.len(),
        }
    }
}

/// Makes each scope, and each file name, once.
#[derive(Default)]
struct ScopeInterner {
    scopes: FxHashMap<ScopeKey, Arc<FunctionInFile>>,
    files: FxHashMap<StringIdentity, Arc<str>>,
}

impl ScopeInterner {
    fn intern(&mut self, names: ScopeNames) -> Arc<FunctionInFile> {
        let key = names.key();
        let scope = self.scopes.entry(key).or_insert_with(|| {
            let file = self.files.entry(key.file);
            Arc::new(FunctionInFile {
                file: file.or_insert_with(|| names.file.into()).clone(),
                function: names.function.map(demangled_name),
            })
        });
        scope.clone()
    }
}

fn demangled_name(name: &[u8]) -> Box<str> {
    let name = name_to_str(name);
    demangle(&name).unwrap_or_else(|| name.into_owned()).into()
}
