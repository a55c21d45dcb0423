//! Gives the name that BOLT uses for a function, a symbol or an address.

use std::borrow::Cow;

use dynoscope_schemas::{Address, Function, FunctionKind};

use super::{FDE_PREFIX, SECTION_PREFIX};
use crate::binary::{Binary, Symbol};

/// The function under whose name BOLT files an address, and the offset from its start.
///
/// The padding after a function counts as part of it, up to the end of its section.
pub fn locate(binary: &Binary, address: Address) -> Option<(&Function, u64)> {
    let function = binary.function_before(address)?;
    let is_covered = function.contains(address)
        || binary
            .image()
            .section_at(function.address)
            .is_some_and(|section| section.range().contains(&address));
    is_covered.then(|| (function, address - function.address))
}

/// The first of a function's names, which is the one that BOLT writes.
///
/// Call [`Symbols::index_names`](crate::binary::Symbols::index_names) before using this in
/// parallel.
pub fn first_name<'a>(binary: &'a Binary, function: &Function) -> Cow<'a, [u8]> {
    if function.kind == FunctionKind::PltStub {
        return stub_name(binary, function).into_bytes().into();
    }
    match binary.symbols_of(function).first() {
        Some(symbol) => of_symbol(binary, symbol),
        None => {
            let name = format!("{FDE_PREFIX}{:x}", function.address.0);
            name.into_bytes().into()
        }
    }
}

/// As [`first_name`], but a local function's includes its source file, if that is known. It lasts
/// when BOLT reorders the functions.
pub fn name_with_file<'a>(binary: &'a Binary, function: &Function) -> Cow<'a, [u8]> {
    let symbols = binary.symbols();
    let mut locals = binary
        .symbols_of(function)
        .iter()
        .filter(|one| one.is_local);
    let Some((symbol, file)) = locals.find_map(|one| Some((one, symbols.file_of(one)?))) else {
        return first_name(binary, function);
    };

    let name = symbols.name(symbol);
    let earlier_in_file = symbols
        .named(name)
        .filter(|other| symbols.file_of(other) == Some(file) && other.address < symbol.address)
        .count();
    let number = format!("/{}", earlier_in_file + 1);
    [name, b"/", file, number.as_bytes()].concat().into()
}

/// PLT code that is no function's stub is named after its section.
fn stub_name(binary: &Binary, stub: &Function) -> String {
    let name = binary.name(stub.id);
    if name.ends_with("@PLT") {
        name.into_owned()
    } else {
        format!("{SECTION_PREFIX}{name}")
    }
}

/// A symbol's name, followed for a local one by its number among the locals of that name.
pub fn of_symbol<'a>(binary: &'a Binary, symbol: &Symbol) -> Cow<'a, [u8]> {
    let symbols = binary.symbols();
    let name = symbols.name(symbol);
    if !symbol.is_local {
        return name.into();
    }

    let earlier_locals = symbols
        .named(name)
        .filter(|other| other.is_local && other.address < symbol.address)
        .count();
    let suffix = format!("/{}", earlier_locals + 1);
    [name, suffix.as_bytes()].concat().into()
}

/// A function's first name as text, as BOLT's options and lists of targets have it.
pub fn plain_name(binary: &Binary, function: &Function) -> String {
    String::from_utf8_lossy(&first_name(binary, function)).into_owned()
}

/// A function's name as BOLT's messages have it: followed by `(*K)` if the function has `K` names.
pub fn printed_name(binary: &Binary, function: &Function) -> String {
    // A symbol whose source file is known has a second name, which includes the file.
    let name_count: usize = binary
        .symbols_of(function)
        .iter()
        .map(|symbol| 1 + usize::from(binary.symbols().file_of(symbol).is_some()))
        .sum();

    let name = plain_name(binary, function);
    if name_count > 1 {
        format!("{name}(*{name_count})")
    } else {
        name
    }
}
