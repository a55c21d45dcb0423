//! Finds the address that one of BOLT's names stands for.

use std::ops::Range;

use dynoscope_schemas::{Address, Function, FunctionKind};
use rayon::prelude::*;
use rustc_hash::FxHashMap;

use super::{FDE_PREFIX, JUMP_TABLE_PREFIX, SECTION_PREFIX, fuzzy};
use crate::binary::{Binary, Symbol, Symbols};
use crate::bolt_model::graph;
use crate::profile::{Profile, Space};

/// How many slashes of a name are tried as the one between the symbol and its file.
const MOST_SLASHES: usize = 64;

/// For each space of the profile that is a name found in the binary, the addresses that its offsets
/// may reach.
pub fn resolve_all(binary: &Binary, profile: &Profile) -> Vec<Option<Range<Address>>> {
    let names: Vec<Option<&[u8]>> = profile.spaces.all().iter().map(name_of_space).collect();
    if names.iter().all(Option::is_none) {
        return vec![None; names.len()];
    }

    binary.symbols().index_names();
    let stubs = stubs_by_name(binary);
    let find_exactly = |name: &[u8]| {
        by_symbol(binary, name)
            .or_else(|| stubs.get(name).copied())
            .or_else(|| ifunc_stub(binary, name, &stubs))
            .or_else(|| by_synthetic_name(binary, name))
    };
    let mut starts: Vec<Option<Address>> = names
        .par_iter()
        .map(|name| name.and_then(find_exactly))
        .collect();
    fuzzy::match_remaining(binary, profile, &names, &mut starts);

    starts
        .into_par_iter()
        .zip(names)
        .map(|(start, name)| Some(extent(binary, name?, start?)))
        .collect()
}

/// Whether a name that a user gives means this function: as BOLT has it, as the symbol table has
/// it, or demangled.
pub fn has_name(binary: &Binary, function: &Function, name: &str) -> bool {
    by_symbol(binary, name.as_bytes()) == Some(function.address)
        || binary.name(function.id) == name
        || binary.demangled(function.id) == name
}

fn name_of_space(space: &Space) -> Option<&[u8]> {
    match space {
        Space::Symbol(name) | Space::BlockEnds(name) | Space::Blocks { function: name, .. } => {
            Some(name)
        }
        _ => None,
    }
}

/// The PLT stubs. They are inserted backwards, so that the first of several with one name wins.
fn stubs_by_name(binary: &Binary) -> FxHashMap<Vec<u8>, Address> {
    binary
        .functions()
        .iter()
        .rev()
        .filter(|function| function.kind == FunctionKind::PltStub)
        .map(|stub| (binary.name(stub.id).as_bytes().to_vec(), stub.address))
        .collect()
}

/// BOLT names the stub of an ifunc after its resolver, and we after any symbol at that address.
fn ifunc_stub(
    binary: &Binary,
    name: &[u8],
    stubs: &FxHashMap<Vec<u8>, Address>,
) -> Option<Address> {
    const SUFFIX: &[u8] = b"@PLT";
    let resolver = by_symbol(binary, name.strip_suffix(SUFFIX)?)?;
    let symbols = binary.symbols();
    let mut aliases = symbols.at(resolver).iter();
    aliases.find_map(|alias| stubs.get(&[symbols.name(alias), SUFFIX].concat()).copied())
}

/// A function's name reaches to the next function. No name reaches past the end of its section.
fn extent(binary: &Binary, name: &[u8], start: Address) -> Range<Address> {
    let section_end = binary
        .image()
        .section_at(start)
        .map_or(Address(u64::MAX), |section| section.range().end);
    if name.starts_with(SECTION_PREFIX.as_bytes()) {
        return start..section_end;
    }

    let next_function = binary
        .function_at(start)
        .and_then(|function| binary.functions().get(function.id.index() + 1));
    match next_function {
        Some(next) => start..next.address.min(section_end),
        None => start..section_end,
    }
}

fn by_symbol(binary: &Binary, name: &[u8]) -> Option<Address> {
    let symbols = binary.symbols();
    let global = symbols.named(name).find(|symbol| !symbol.is_local);
    let symbol = global
        .or_else(|| numbered_local(symbols, name))
        .or_else(|| only_symbol_named(symbols, name))?;
    Some(symbol.address)
}

/// The local symbol that a name of the form `f/N` or `f/FILE/N` stands for.
fn numbered_local<'a>(symbols: &'a Symbols, name: &'a [u8]) -> Option<&'a Symbol> {
    let last_slash = memchr::memrchr(b'/', name)?;
    let unnumbered = &name[..last_slash];
    let number: usize = str::from_utf8(&name[last_slash + 1..]).ok()?.parse().ok()?;
    let index = number.checked_sub(1)?;

    let mut locals = symbols.named(unnumbered).filter(|symbol| symbol.is_local);
    if let Some(symbol) = locals.nth(index) {
        return Some(symbol);
    }

    // Both a Go symbol and a file name can hold slashes, so every split is tried.
    let mut slashes = memchr::memchr_iter(b'/', unnumbered).take(MOST_SLASHES);
    slashes.find_map(|slash| {
        let file = &unnumbered[slash + 1..];
        symbols
            .named(&unnumbered[..slash])
            .filter(|symbol| symbols.file_of(symbol) == Some(file))
            .nth(index)
    })
}

/// BOLT would not take a bare name for a local symbol, but a person who writes a profile may.
fn only_symbol_named<'a>(symbols: &'a Symbols, name: &'a [u8]) -> Option<&'a Symbol> {
    let mut candidates = symbols.named(name);
    let first = candidates.next()?;
    candidates.next().is_none().then_some(first)
}

/// Reads a name that BOLT makes up for a section, a jump table, or an address without a symbol.
fn by_synthetic_name(binary: &Binary, name: &[u8]) -> Option<Address> {
    let name = str::from_utf8(name).ok()?;
    if let Some(section_name) = name.strip_prefix(SECTION_PREFIX) {
        return Some(binary.image().section(section_name)?.address);
    }
    if let Some(table_name) = name.strip_prefix(JUMP_TABLE_PREFIX)
        && let Some((function_name, number)) = table_name.rsplit_once('.')
    {
        let function = by_symbol(binary, function_name.as_bytes())?;
        return graph::table_address(binary, function, number.parse().ok()?);
    }
    u64::from_str_radix(address_digits(name)?, 16)
        .ok()
        .map(Address)
}

/// The hexadecimal digits at the end of a name that spells out an address.
fn address_digits(name: &str) -> Option<&str> {
    if let Some(digits) = name.strip_prefix(FDE_PREFIX) {
        return Some(digits);
    }
    let (_, digits) = name
        .rsplit_once("at0x")
        .or_else(|| name.rsplit_once("@0x"))?;
    Some(digits)
}
