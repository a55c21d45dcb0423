//! The binary under analysis: its bytes, symbols and functions, behind one handle.

mod cold_parts;
pub(crate) mod debug_file;
mod demangle;
mod discover;
mod elf_tables;
mod entities;
mod go_table;
mod identify;
mod image;
mod relocations;
mod start_index;
mod symbols;
mod toolchain;
mod unwind;

use std::borrow::Cow;
use std::iter;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use bevy_ecs::prelude::*;
use cold_parts::ColdPartLink;
pub use debug_file::DebugSearch;
use debug_file::{DebugRole, MissingFile};
pub use demangle::{bare_name, demangle, is_rust_symbol, is_spelling_of};
use discover::{DiscoveredFunctions, FunctionFinder, NameSource};
use dynoscope_schemas::{Address, Architecture, FileOffset, Function, FunctionId, Instruction};
pub use entities::{FunctionEntities, FunctionSystems, plugin};
pub(crate) use identify::describe;
pub(crate) use image::Image;
use relocations::Relocations;
pub(crate) use relocations::Slot;
pub(crate) use start_index::StartIndex;
pub(crate) use symbols::{Symbol, SymbolKind, Symbols, name_to_str};
pub use toolchain::{Compiler, Linker, has_leak_sanitizer};
pub(crate) use unwind::{CallSite, FrameRule, FrameTables, Registers, StackMemory, Step};
use unwind::{UnwindEntry, UnwindTables};

use crate::core::Result;
use crate::core::file::Input;
use crate::isa::{self, Effect, Isa, Marks, Operand};

/// The binary under analysis: names, mnemonics and operands for its entities. Cloning is cheap.
#[derive(Resource, Clone)]
pub struct Binary(Arc<LoadedBinary>);

struct LoadedBinary {
    image: Arc<Image>,
    /// The separate debug file, if one was found.
    debug: Option<Arc<Image>>,
    /// Why a server did not give it.
    failed_download: OnceLock<MissingFile>,
    sysroot: Option<PathBuf>,
    symbols: Symbols,
    discovered: DiscoveredFunctions,
    start_index: StartIndex,
    /// These are sorted by parent.
    cold_parts: Vec<ColdPartLink>,
    relocations: Relocations,
    unwind_tables: UnwindTables,
    keeps_relocations: bool,
}

impl Binary {
    /// The file it was read from.
    pub fn path(&self) -> &Path {
        &self.0.image.path
    }

    /// The `binary_id` of its rows.
    pub fn id(&self) -> &str {
        self.0.image.id()
    }

    /// Its instruction set.
    pub fn architecture(&self) -> Architecture {
        self.0.image.architecture
    }

    /// The function or cold part that holds an address.
    #[inline]
    pub fn function_at(&self, address: Address) -> Option<&Function> {
        self.function_before(address)
            .filter(|function| function.contains(address))
    }

    /// Moves a function's end. It does nothing once the binary has been cloned, since the clones'
    /// readers rely on what they have seen.
    pub(crate) fn extend_function(&mut self, id: FunctionId, end: Address) {
        if let Some(loaded) = Arc::get_mut(&mut self.0) {
            let function = &mut loaded.discovered.functions[id.index()];
            function.size = (end - function.address) as u32;
        }
    }

    /// A function's symbol, or `sub_<address>` if it has none.
    pub fn name(&self, function: FunctionId) -> Cow<'_, str> {
        match self.name_source(function) {
            NameSource::Symbol(index) => {
                let symbols = self.symbols();
                symbols.text(&symbols.all()[*index as usize])
            }
            NameSource::Synthetic(name) => Cow::Borrowed(name),
            NameSource::Unnamed => {
                let address = self.function(function).address;
                Cow::Owned(format!("sub_{:x}", address.0))
            }
        }
    }

    /// A function's name as its C++ or Rust source spells it.
    pub fn demangled(&self, function: FunctionId) -> Cow<'_, str> {
        let name = self.name(function);
        demangle(&name).map_or(name, Cow::Owned)
    }

    /// An instruction's mnemonic, in lower case and without prefixes.
    #[inline]
    pub fn mnemonic(&self, instruction: &Instruction) -> &'static str {
        let address = instruction.address();
        self.isa().mnemonic(self.bytes_at(address), instruction)
    }

    /// An instruction's operands, destination first.
    pub fn operands(&self, instruction: &Instruction) -> Vec<Operand> {
        let address = instruction.address();
        self.isa().operands(self.bytes_at(address), address)
    }

    /// An instruction as text; Intel syntax on x86-64.
    pub fn disassemble(&self, instruction: &Instruction) -> String {
        let address = instruction.address();
        self.isa().text(self.bytes_at(address), address)
    }
}

#[doc(hidden)]
impl Binary {
    pub fn open(input: &Input, search: DebugSearch) -> Result<Self> {
        Self::from_image(Image::open(input)?, search)
    }

    /// Every function and cold part, in address order.
    #[inline]
    pub fn functions(&self) -> &[Function] {
        &self.0.discovered.functions
    }

    #[inline]
    pub fn function(&self, id: FunctionId) -> &Function {
        &self.functions()[id.index()]
    }

    /// A function's symbols besides its name.
    pub fn aliases(&self, function: FunctionId) -> impl Iterator<Item = Cow<'_, str>> {
        let symbols = self.symbols_of(self.function(function));
        // A sole symbol is the function's name, and need not be read.
        let candidates = if symbols.len() > 1 { symbols } else { &[] };
        candidates
            .iter()
            .map(|symbol| self.symbols().text(symbol))
            .filter(move |alias| *alias != self.name(function))
    }

    /// The file that the symbol table lists a local function under.
    pub fn symbol_file(&self, function: FunctionId) -> Option<Cow<'_, str>> {
        let NameSource::Symbol(index) = *self.name_source(function) else {
            return None;
        };
        let symbols = self.symbols();
        let file = symbols.file_of(&symbols.all()[index as usize])?;
        Some(String::from_utf8_lossy(file))
    }

    pub fn link_address(&self, offset: FileOffset) -> Option<Address> {
        self.0.image.link_address(offset)
    }

    /// The addresses around one that no function holds, as far as none does.
    pub fn gap_around(&self, address: Address) -> Range<Address> {
        let before = self.function_before(address);
        let after = self
            .functions()
            .get(before.map_or(0, |before| before.id.index() + 1));
        before.map_or(Address(0), Function::end)
            ..after.map_or(Address(u64::MAX), |after| after.address)
    }

    /// Whether the file is still as it was opened, and is the one at its path.
    pub fn is_current(&self) -> bool {
        self.0.image.bytes.is_current()
    }

    /// Has another core decompress its DWARF, while a program is recorded.
    pub fn prepare_in_background(&self) {
        // A clone of the whole binary would keep `extend_function` from working.
        let image = self.debug_image().clone();
        rayon::spawn(move || image.expand_debug_sections());
    }

    pub fn is_stripped(&self) -> bool {
        self.symbols().is_dynamic_only
    }

    /// Whether it was linked with `--emit-relocs`, without which BOLT cannot move functions.
    pub fn keeps_relocations(&self) -> bool {
        self.0.keeps_relocations
    }

    pub fn has_same_bytes(&self, other: &Self) -> bool {
        *self.image().bytes == *other.image().bytes
    }

    pub fn debug_file(&self) -> Option<&PathBuf> {
        self.0.debug.as_ref().map(|debug| &debug.path)
    }

    /// The last component of the binary's path.
    pub fn file_name(&self) -> Cow<'_, str> {
        self.path()
            .file_name()
            .unwrap_or_default()
            .to_string_lossy()
    }
}

impl Binary {
    pub(crate) fn from_image(image: Image, search: DebugSearch) -> Result<Self> {
        image.require_code()?;
        let debug = debug_file::find(&image, search)?.map(Arc::new);
        Self::from_images(Arc::new(image), debug, search.sysroot)
    }

    /// The same binary, with its debug file from debuginfod's servers if it has no DWARF yet. This can
    /// take long, so it is not for a recorder, which keeps the program waiting.
    pub(crate) fn with_served_debug_file(self) -> Self {
        let image = &self.0.image;
        let build_id = image.build_id.as_deref();
        let Some(build_id) = build_id.filter(|_| !self.debug_image().has_dwarf()) else {
            return self;
        };
        match debug_file::download(build_id, DebugRole::Main) {
            Ok(Some(debug)) => {
                let served = Self::from_images(image.clone(), Some(debug.into()), self.sysroot());
                return served.unwrap_or(self);
            }
            Ok(None) => {}
            Err(failure) => _ = self.0.failed_download.set(failure),
        }
        self
    }

    fn from_images(
        image: Arc<Image>,
        debug: Option<Arc<Image>>,
        sysroot: Option<&Path>,
    ) -> Result<Self> {
        let (symbols, unwind_tables) = rayon::join(
            || Symbols::read(&image, debug.as_ref()),
            || UnwindTables::new(&image),
        );
        let symbols = symbols?;
        let relocations = Relocations::default();

        let finder = FunctionFinder {
            image: &image,
            symbols: &symbols,
            relocations: &relocations,
            unwind_tables: &unwind_tables,
        };
        let mut discovered = finder.discover();
        let cold_parts = cold_parts::link(&image, &symbols, &mut discovered);
        let starts = discovered.functions.iter().map(|function| function.address);
        let start_index = StartIndex::new(starts.collect());

        Ok(Self(Arc::new(LoadedBinary {
            keeps_relocations: image.section(".rela.text").is_some(),
            image,
            debug,
            failed_download: OnceLock::new(),
            sysroot: sysroot.map(Path::to_owned),
            symbols,
            discovered,
            start_index,
            cold_parts,
            relocations,
            unwind_tables,
        })))
    }

    #[inline]
    pub(crate) fn image(&self) -> &Image {
        &self.0.image
    }

    pub(crate) fn require_unchanged(&self) -> Result<()> {
        self.0.image.bytes.require_unchanged()?;
        match &self.0.debug {
            Some(debug) => debug.bytes.require_unchanged(),
            None => Ok(()),
        }
    }

    /// Whether its debug file is one that a distribution's package installs, or its server gives.
    pub(crate) fn has_system_debug_file(&self) -> bool {
        self.debug_file()
            .is_some_and(|path| debug_file::is_of_a_package(path))
    }

    pub(crate) fn failed_download(&self) -> Option<&MissingFile> {
        self.0.failed_download.get()
    }

    /// The root under which the recorded machine's files lie.
    pub(crate) fn sysroot(&self) -> Option<&Path> {
        self.0.sysroot.as_deref()
    }

    /// Does now what an analysis would have to wait for.
    pub fn prepare(&self) {
        self.id();
        self.debug_image().expand_debug_sections();
    }

    /// The file that holds the DWARF, if there is any.
    pub(crate) fn debug_image(&self) -> &Arc<Image> {
        self.0
            .debug
            .as_ref()
            .filter(|debug| debug.has_dwarf())
            .unwrap_or(&self.0.image)
    }

    #[inline]
    pub(crate) fn symbols(&self) -> &Symbols {
        &self.0.symbols
    }

    #[inline]
    pub(crate) fn isa(&self) -> &'static dyn Isa {
        isa::of(self.architecture())
    }

    #[inline]
    pub(crate) fn is_x86(&self) -> bool {
        self.architecture() == Architecture::X86_64
    }

    /// The bytes from an address to the end of its segment.
    #[inline]
    pub(crate) fn bytes_at(&self, address: Address) -> &[u8] {
        self.0.image.bytes_at(address)
    }

    pub(crate) fn decode_at(&self, address: Address) -> Option<Instruction> {
        self.isa().decode(self.bytes_at(address), address)
    }

    pub(crate) fn is_return(&self, address: Address) -> bool {
        self.isa().is_return(self.bytes_at(address))
    }

    #[inline]
    pub(crate) fn marks(&self, instruction: &Instruction) -> Marks {
        self.isa()
            .marks(self.bytes_at(instruction.address()), instruction)
    }

    pub(crate) fn effect(&self, instruction: &Instruction) -> Effect {
        let address = instruction.address();
        self.isa().effect(self.bytes_at(address), address)
    }

    /// The last function that starts at or before an address, even if it has ended by then.
    #[inline]
    pub(crate) fn function_before(&self, address: Address) -> Option<&Function> {
        let index = self.0.start_index.last_before(address)?;
        self.functions().get(index)
    }

    /// False for a function that is named after its address.
    pub(crate) fn has_name(&self, function: FunctionId) -> bool {
        !matches!(self.name_source(function), NameSource::Unnamed)
    }

    pub(crate) fn is_local(&self, function: FunctionId) -> bool {
        match *self.name_source(function) {
            NameSource::Symbol(index) => self.symbols().all()[index as usize].is_local,
            _ => false,
        }
    }

    /// The symbols in a function or cold part.
    pub(crate) fn symbols_in(&self, part: &Function) -> &[Symbol] {
        let NameSource::Symbol(index) = *self.name_source(part.id) else {
            return self.symbols().within(part.address..part.end());
        };

        // The symbols lie around the one that names the part, so no search is needed.
        let symbols = self.symbols().all();
        let index = index as usize;
        let count_before = symbols[..index]
            .iter()
            .rev()
            .take_while(|alias| alias.address == part.address)
            .count();
        let count_from = symbols[index..]
            .iter()
            .take_while(|symbol| symbol.address < part.end())
            .count();
        &symbols[index - count_before..index + count_from]
    }

    /// The symbols at the start of a function or cold part.
    pub(crate) fn symbols_of(&self, part: &Function) -> &[Symbol] {
        let symbols = self.symbols_in(part);
        let count = symbols
            .iter()
            .take_while(|symbol| symbol.address == part.address)
            .count();
        &symbols[..count]
    }

    /// A function, then its cold parts in address order.
    #[inline]
    pub(crate) fn parts(&self, function: FunctionId) -> impl Iterator<Item = &Function> + Clone {
        let links = &self.0.cold_parts;
        let first = links.partition_point(|link| link.parent < function);
        let cold_parts = links[first..]
            .iter()
            .take_while(move |link| link.parent == function)
            .map(|link| link.part);
        iter::once(function)
            .chain(cold_parts)
            .map(|id| self.function(id))
    }

    /// Whether the address lies in a PLT section.
    #[inline]
    pub(crate) fn is_plt(&self, address: Address) -> bool {
        let plt_ranges = &self.0.discovered.plt_ranges;
        plt_ranges.iter().any(|range| range.contains(&address))
    }

    /// The PLT stubs that a function pointer can lead to.
    pub(crate) fn canonical_stubs(&self) -> Vec<Address> {
        let mut stubs = relocations::canonical_stubs(self.image());
        stubs.retain(|stub| self.is_plt(*stub));
        stubs
    }

    /// Whether the address is a slot of the global offset table, which only the loader writes.
    pub(crate) fn is_got(&self, address: Address) -> bool {
        self.image()
            .section_at(address)
            .is_some_and(|section| section.name.starts_with(".got"))
    }

    /// What a pointer-sized slot holds once the loader has filled it in.
    pub(crate) fn slot(&self, address: Address) -> Option<Slot<'_>> {
        self.0.relocations.slot(&self.0.image, address)
    }

    /// The ranges of a function or cold part whose exceptions unwind to a landing pad.
    pub(crate) fn call_sites(&self, part: &Function) -> Vec<CallSite> {
        self.0.unwind_tables.call_sites(&self.0.image, part)
    }

    /// The function's entry in the unwind tables.
    pub(crate) fn frame(&self, part: &Function) -> Option<&UnwindEntry> {
        let first_byte = part.address..part.address + 1;
        let tables = &self.0.unwind_tables;
        tables.entries_starting_in(self.image(), first_byte).next()
    }

    fn name_source(&self, function: FunctionId) -> &NameSource {
        &self.0.discovered.names[function.index()]
    }
}
