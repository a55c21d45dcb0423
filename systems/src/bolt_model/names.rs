//! BOLT's names for symbols: `f`, `f/1` or `f/file.c/1` for a local, `f@PLT`, and names that spell out an address.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::ops::Range;

use dynoscope_schemas::{Address, Flow, Function, FunctionKind, RecordKind};
use rayon::prelude::*;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::binary::{Binary, Symbol, SymbolKind};
use crate::profile::{Profile, Space};

const SECTION_PREFIX: &str = "__BOLT_PSEUDO_";
const FRAME_PREFIX: &str = "__BOLT_FDE_FUNCat";
/// What follows these in a name changes from one build to the next.
const VOLATILE_SUFFIXES: [&str; 4] = [".__uniq.", ".lto_priv.", ".constprop.", ".llvm."];

/// For each space of the profile that is a name, the addresses that its offsets may reach.
pub fn resolve_all(binary: &Binary, profile: &Profile) -> Vec<Option<Range<Address>>> {
    let names: Vec<Option<&[u8]>> = profile.spaces.all().iter().map(name_of_space).collect();
    if names.iter().all(Option::is_none) {
        return vec![None; names.len()];
    }
    binary.symbols().index_names();
    let stubs = binary
        .functions()
        .iter()
        .rev()
        .filter(|function| function.kind == FunctionKind::PltStub);
    let stubs: FxHashMap<Vec<u8>, Address> = stubs
        .map(|stub| (binary.name(stub.id).as_bytes().to_vec(), stub.address))
        .collect();
    let find = |name: &[u8]| {
        by_symbol(binary, name)
            .or_else(|| stubs.get(name).copied())
            .or_else(|| by_spelling(binary, name))
    };
    let mut starts: Vec<Option<Address>> = names.par_iter().map(|name| find((*name)?)).collect();
    match_fuzzily(binary, profile, &names, &mut starts);
    let extent = |(start, name): (Option<Address>, Option<&[u8]>)| {
        let (start, is_section) = (start?, name?.starts_with(SECTION_PREFIX.as_bytes()));
        let section_end = binary
            .image()
            .section_at(start)
            .map_or(Address(u64::MAX), |section| section.range().end);
        let next = binary
            .function_at(start)
            .filter(|_| !is_section)
            .and_then(|it| binary.functions().get(it.id.index() + 1));
        Some(start..next.map_or(section_end, |next| next.address.min(section_end)))
    };
    starts.into_par_iter().zip(names).map(extent).collect()
}

fn name_of_space(space: &Space) -> Option<&[u8]> {
    if let Space::Symbol(name) | Space::Blocks { function: name, .. } = space {
        Some(name)
    } else {
        None
    }
}

fn by_symbol(binary: &Binary, name: &[u8]) -> Option<Address> {
    let symbols = binary.symbols();
    let numbered = || {
        let slash = memchr::memrchr(b'/', name)?;
        let (rest, index) = (
            &name[..slash],
            str::from_utf8(&name[slash + 1..])
                .ok()?
                .parse::<usize>()
                .ok()?
                .checked_sub(1)?,
        );
        // Both a Go symbol and a file name can hold slashes, so every split is tried.
        let with_file = |split: usize| {
            symbols
                .named(&rest[..split])
                .filter(|symbol| symbols.file_of(symbol) == Some(&rest[split + 1..]))
                .nth(index)
        };
        let local = symbols
            .named(rest)
            .filter(|symbol| symbol.is_local)
            .nth(index);
        local.or_else(|| memchr::memchr_iter(b'/', rest).take(64).find_map(with_file))
    };
    // BOLT would not take a bare name for a local, but a person who writes a profile may.
    let only_local = || {
        symbols
            .named(name)
            .next()
            .filter(|_| symbols.named(name).count() == 1)
    };
    symbols
        .named(name)
        .find(|symbol| !symbol.is_local)
        .or_else(numbered)
        .or_else(only_local)
        .map(|symbol| symbol.address)
}

fn by_spelling(binary: &Binary, name: &[u8]) -> Option<Address> {
    let name = str::from_utf8(name).ok()?;
    if let Some(section) = name.strip_prefix(SECTION_PREFIX) {
        return binary
            .image()
            .section(section)
            .map(|section| section.address);
    }
    if let Some((function, number)) = name
        .strip_prefix("JUMP_TABLE/")
        .and_then(|rest| rest.rsplit_once('.'))
    {
        return super::graph::table_address(
            binary,
            by_symbol(binary, function.as_bytes())?,
            number.parse().ok()?,
        );
    }
    let digits = name.strip_prefix(FRAME_PREFIX).or_else(|| {
        Some(
            name.rsplit_once("at0x")
                .or_else(|| name.rsplit_once("@0x"))?
                .1,
        )
    })?;
    u64::from_str_radix(digits, 16).ok().map(Address)
}

fn stem(name: &[u8]) -> Option<(&[u8], bool)> {
    memchr::memchr(b'.', name)?;
    let end = VOLATILE_SUFFIXES
        .iter()
        .find_map(|suffix| Some(memchr::memmem::find(name, suffix.as_bytes())? + suffix.len()))?;
    Some((
        &name[..end],
        memchr::memmem::find(&name[end..], b".cold").is_some(),
    ))
}

/// Gives a name that differs only in a volatile suffix to the unclaimed function that its branches fit best.
fn match_fuzzily(
    binary: &Binary,
    profile: &Profile,
    names: &[Option<&[u8]>],
    starts: &mut [Option<Address>],
) {
    let unmatched = names
        .iter()
        .enumerate()
        .filter(|(space, _)| starts[*space].is_none());
    let mut wanted: BTreeMap<&[u8], (Vec<usize>, Vec<u64>)> = BTreeMap::new();
    for (space, name) in unmatched
        .filter_map(|(space, name)| Some((space, name.filter(|name| stem(name).is_some())?)))
    {
        wanted.entry(name).or_default().0.push(space);
    }
    if wanted.is_empty() {
        return;
    }
    for record in profile.records.iter().filter(|record| {
        record.kind == RecordKind::Branch && starts[record.from.space as usize].is_none()
    }) {
        if let Some((_, sources)) =
            names[record.from.space as usize].and_then(|name| wanted.get_mut(name))
        {
            sources.push(record.from.offset);
        }
    }
    let (symbols, mut claimed): (_, FxHashSet<Address>) =
        (binary.symbols(), starts.iter().flatten().copied().collect());
    let mut by_stem: FxHashMap<_, Vec<Address>> = FxHashMap::default();
    for symbol in symbols
        .all()
        .iter()
        .filter(|symbol| symbol.kind == SymbolKind::Function)
    {
        stem(symbols.name(symbol))
            .into_iter()
            .for_each(|stem| by_stem.entry(stem).or_default().push(symbol.address));
    }
    for (name, (spaces, sources)) in wanted {
        let is_transfer = |address| {
            binary
                .decode_at(address)
                .is_some_and(|it| it.flow() != Flow::Next)
        };
        let misfits = |start: &Address| {
            sources
                .iter()
                .filter(|offset| !is_transfer(*start + **offset))
                .count()
        };
        let candidates = stem(name)
            .and_then(|stem| by_stem.get(&stem))
            .into_iter()
            .flatten()
            .copied();
        if let Some(best) = candidates
            .filter(|start| !claimed.contains(start))
            .take(64)
            .min_by_key(misfits)
        {
            claimed.insert(best);
            spaces
                .into_iter()
                .for_each(|space| starts[space] = Some(best));
        }
    }
}

/// The name under which BOLT files an address, and the offset from it. A function reaches to the next one.
pub fn locate(binary: &Binary, address: Address) -> Option<(&Function, u64)> {
    let function = binary.function_before(address)?;
    let is_padding = || {
        binary
            .image()
            .section_at(function.address)
            .is_some_and(|section| section.range().contains(&address))
    };
    (function.contains(address) || is_padding()).then(|| (function, address - function.address))
}

/// A function's first name. Needs [`Symbols::index_names`](crate::binary::Symbols::index_names) if used in parallel.
pub fn first_name<'a>(binary: &'a Binary, function: &Function) -> Cow<'a, [u8]> {
    match binary.symbols_of(function).first() {
        _ if function.kind == FunctionKind::PltStub => {
            let name = binary.name(function.id);
            format!(
                "{}{name}",
                if name.ends_with("@PLT") {
                    ""
                } else {
                    SECTION_PREFIX
                }
            )
            .into_bytes()
            .into()
        }
        Some(symbol) => of_symbol(binary, symbol),
        None => format!("{FRAME_PREFIX}{:x}", function.address.0)
            .into_bytes()
            .into(),
    }
}

pub fn of_symbol<'a>(binary: &'a Binary, symbol: &Symbol) -> Cow<'a, [u8]> {
    let name = binary.symbols().name(symbol);
    if !symbol.is_local {
        return name.into();
    }
    let earlier = binary
        .symbols()
        .named(name)
        .filter(|other| other.is_local && other.address < symbol.address)
        .count();
    [name, format!("/{}", earlier + 1).as_bytes()]
        .concat()
        .into()
}

/// The first name as text, as options and target lists have it.
pub fn plain(binary: &Binary, function: &Function) -> String {
    String::from_utf8_lossy(&first_name(binary, function)).into_owned()
}

/// As BOLT's messages have it: with `(*K)` if the function has `K` names.
pub fn printed(binary: &Binary, function: &Function) -> String {
    let symbols = binary.symbols_of(function).iter();
    match symbols
        .map(|symbol| 1 + usize::from(binary.symbols().file_of(symbol).is_some()))
        .sum()
    {
        0 | 1 => plain(binary, function),
        names => format!("{}(*{names})", plain(binary, function)),
    }
}

/// Whether a name that a user gives means this function: as BOLT has it, as the symbol table has it, or demangled.
pub fn is_called(binary: &Binary, function: &Function, name: &str) -> bool {
    by_symbol(binary, name.as_bytes()) == Some(function.address)
        || binary.name(function.id) == name
        || binary.demangled(function.id) == name
}
