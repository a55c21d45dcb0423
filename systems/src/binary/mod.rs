//! An ELF file: its bytes, symbols and functions.

mod cold_parts;
mod debug_file;
mod demangle;
mod discover;
mod entities;
mod identify;
mod image;
mod name_index;
mod plt;
mod relocations;
mod starts;
mod symbols;
mod unwind;

use std::borrow::Cow;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use bevy_ecs::prelude::*;
pub use demangle::demangle;
use dynoscope_schemas::{Address, Architecture, Function, FunctionId, Instruction};
pub(crate) use entities::spawn_functions;
pub use entities::{FunctionEntities, plugin};
pub(crate) use identify::describe;
pub(crate) use image::Image;
pub(crate) use relocations::Slot;
pub(crate) use symbols::{Symbol, SymbolKind, Symbols};
pub(crate) use unwind::CallSite;

use crate::core::Result;
use crate::core::file::Input;
use crate::isa::{self, Effect, Isa, Operand};

/// Where to look for a separate debug file, beyond the usual places.
#[derive(Clone, Copy, Default)]
pub struct DebugSearch<'a> {
    pub file: Option<&'a Path>,
    pub sysroot: Option<&'a Path>,
}

/// The binary under analysis: names, mnemonics and operands for its entities. Cloning is cheap.
#[derive(Resource, Clone)]
pub struct Binary(Arc<Contents>);

struct Contents {
    image: Arc<Image>,
    debug: Option<Arc<Image>>,
    symbols: Symbols,
    layout: discover::Layout,
    starts: starts::Starts,
    /// Pairs of a parent and one of its cold parts, sorted.
    cold_parts: Vec<(FunctionId, FunctionId)>,
    relocations: relocations::Relocations,
    frames: unwind::Frames,
    id: OnceLock<String>,
}

impl Binary {
    /// The file it was read from.
    pub fn path(&self) -> &Path {
        &self.0.image.path
    }

    /// The `binary_id` of its rows.
    pub fn id(&self) -> &str {
        self.0.id.get_or_init(|| self.0.image.id())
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

    /// A function's symbol, or `sub_<address>` if it has none.
    pub fn name(&self, function: FunctionId) -> Cow<'_, str> {
        match &self.0.layout.names[function.index()] {
            discover::Name::Symbol(symbol) => {
                self.symbols().text(&self.symbols().all()[*symbol as usize])
            }
            discover::Name::Made(name) => Cow::Borrowed(name),
            discover::Name::None => {
                Cow::Owned(format!("sub_{:x}", self.function(function).address.0))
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
        self.isa()
            .mnemonic(self.bytes_at(instruction.address()), instruction)
    }

    /// An instruction's operands, destination first.
    pub fn operands(&self, instruction: &Instruction) -> Vec<Operand> {
        self.isa()
            .operands(self.bytes_at(instruction.address()), instruction.address())
    }

    /// An instruction as text; Intel syntax on x86-64.
    pub fn disassemble(&self, instruction: &Instruction) -> String {
        self.isa()
            .text(self.bytes_at(instruction.address()), instruction.address())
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
        &self.0.layout.functions
    }

    #[inline]
    pub fn function(&self, id: FunctionId) -> &Function {
        &self.functions()[id.index()]
    }

    /// A function's symbols besides its name.
    pub fn aliases(&self, function: FunctionId) -> impl Iterator<Item = Cow<'_, str>> {
        let symbols = self.symbols_of(self.function(function));
        let names = symbols
            .iter()
            .filter(|_| symbols.len() > 1)
            .map(|symbol| self.symbols().text(symbol));
        names.filter(move |alias| *alias != self.name(function))
    }

    /// The file that the symbol table lists a local function under.
    pub fn symbol_file(&self, function: FunctionId) -> Option<Cow<'_, str>> {
        let discover::Name::Symbol(symbol) = self.0.layout.names[function.index()] else {
            return None;
        };
        self.symbols()
            .file_of(&self.symbols().all()[symbol as usize])
            .map(String::from_utf8_lossy)
    }

    pub fn is_stripped(&self) -> bool {
        self.symbols().is_dynamic_only
    }

    pub fn debug_file(&self) -> Option<&PathBuf> {
        self.0.debug.as_ref().map(|debug| &debug.path)
    }

    /// The last part of its path.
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
        let image = Arc::new(image);
        let (symbols, frames) = rayon::join(
            || Symbols::read(&image, debug.as_ref()),
            || unwind::Frames::new(&image),
        );
        let (symbols, relocations) = (symbols?, Default::default());
        let mut layout = discover::functions(&image, &symbols, &relocations, &frames);
        let cold_parts = cold_parts::link(&image, &symbols, &mut layout);
        let starts = starts::Starts::new(
            layout
                .functions
                .iter()
                .map(|function| function.address)
                .collect(),
        );
        let contents = Contents {
            image,
            debug,
            symbols,
            layout,
            starts,
            cold_parts,
            relocations,
            frames,
            id: OnceLock::new(),
        };
        Ok(Self(Arc::new(contents)))
    }

    #[inline]
    pub(crate) fn image(&self) -> &Image {
        &self.0.image
    }

    /// The file that holds the DWARF, if there is any.
    pub(crate) fn debug_image(&self) -> &Image {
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

    pub(crate) fn effect(&self, instruction: &Instruction) -> Effect {
        self.isa()
            .effect(self.bytes_at(instruction.address()), instruction.address())
    }

    /// The last function that starts at or before an address, even if it has ended by then.
    #[inline]
    pub(crate) fn function_before(&self, address: Address) -> Option<&Function> {
        self.functions().get(self.0.starts.last_before(address)?)
    }

    /// The symbols in a function or cold part.
    pub(crate) fn symbols_in(&self, part: &Function) -> &[Symbol] {
        let discover::Name::Symbol(own) = self.0.layout.names[part.id.index()] else {
            return self.symbols().within(part.address..part.end());
        };
        let (before, rest) = self.symbols().all().split_at(own as usize);
        let first = before.len()
            - before
                .iter()
                .rev()
                .take_while(|alias| alias.address == part.address)
                .count();
        &self.symbols().all()
            [first..before.len() + rest.iter().take_while(|it| it.address < part.end()).count()]
    }

    /// The symbols at the start of a function or cold part.
    pub(crate) fn symbols_of(&self, part: &Function) -> &[Symbol] {
        let inside = self.symbols_in(part);
        &inside[..inside
            .iter()
            .take_while(|symbol| symbol.address == part.address)
            .count()]
    }

    /// A function, then its cold parts in address order.
    #[inline]
    pub(crate) fn parts(&self, function: FunctionId) -> impl Iterator<Item = &Function> + Clone {
        let first = self
            .0
            .cold_parts
            .partition_point(|(parent, _)| *parent < function);
        let cold = self.0.cold_parts[first..]
            .iter()
            .take_while(move |(parent, _)| *parent == function);
        std::iter::once(function)
            .chain(cold.map(|(_, part)| *part))
            .map(|id| self.function(id))
    }

    /// Whether the address lies in a PLT section.
    #[inline]
    pub(crate) fn is_plt(&self, address: Address) -> bool {
        self.0
            .layout
            .plt_ranges
            .iter()
            .any(|range| range.contains(&address))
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
        self.0.frames.call_sites(&self.0.image, part)
    }

    /// The function's entry in the unwind tables.
    pub(crate) fn frame(&self, part: &Function) -> Option<&unwind::Frame> {
        self.0
            .frames
            .starting_in(&self.0.image, part.address..part.address + 1)
            .next()
    }
}
