//! Finds the functions that symbols name.

use std::ops::Range;

use dynoscope_schemas::Address;

use super::candidates::{FunctionCandidate, NameSource, UNKNOWN_SIZE};
use crate::binary::symbols::{Symbol, SymbolKind, Symbols};

/// Returns a candidate for each address in `region` where a function or a label starts code.
pub fn candidates(symbols: &Symbols, region: &Range<Address>) -> Vec<FunctionCandidate> {
    let mut next_index = symbols
        .all()
        .partition_point(|symbol| symbol.address < region.start);
    let alias_groups = symbols
        .within(region.clone())
        .chunk_by(|left, right| left.address == right.address);

    let mut candidates = Vec::new();
    let mut is_in_unsized_function = false;
    for aliases in alias_groups {
        let first_index = next_index;
        next_index += aliases.len();

        let first = &aliases[0];
        let is_inner_label = first.kind == SymbolKind::Label
            && first.is_local
            && largest_size(aliases, first.kind) == UNKNOWN_SIZE
            && is_in_unsized_function;
        if is_inner_label || is_data(symbols, first) {
            continue;
        }

        let size = largest_size(aliases, first.kind);
        is_in_unsized_function = first.kind == SymbolKind::Function && size == UNKNOWN_SIZE;
        let symbol_index = first_index + preferred_alias(symbols, aliases);
        candidates.push(FunctionCandidate {
            start: first.address,
            size: size.min(region.end - first.address),
            name: NameSource::Symbol(symbol_index as u32),
        });
    }
    candidates
}

fn is_data(symbols: &Symbols, symbol: &Symbol) -> bool {
    let first_byte = symbol.address..symbol.address + 1;
    symbol.kind == SymbolKind::Data || !symbols.data_in(first_byte).is_empty()
}

fn largest_size(aliases: &[Symbol], kind: SymbolKind) -> u64 {
    aliases
        .iter()
        .filter(|alias| alias.kind == kind)
        .map(|alias| alias.size)
        .max()
        .unwrap_or(UNKNOWN_SIZE)
}

/// Returns the index in `aliases` of the one that names the function.
fn preferred_alias(symbols: &Symbols, aliases: &[Symbol]) -> usize {
    // Most functions have one symbol, whose name then need not be read.
    if aliases.len() == 1 {
        return 0;
    }
    (0..aliases.len())
        .min_by_key(|index| AliasRank::of(symbols, &aliases[*index]))
        .unwrap_or(0)
}

/// The alias with the lowest rank names the function. Earlier fields matter more.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct AliasRank {
    kind: SymbolKind,
    is_local: bool,
    leading_underscores: usize,
    is_gcc_local_alias: bool,
}

impl AliasRank {
    fn of(symbols: &Symbols, alias: &Symbol) -> Self {
        let name = symbols.name(alias);
        Self {
            kind: alias.kind,
            is_local: alias.is_local,
            leading_underscores: name.iter().take_while(|byte| **byte == b'_').count(),
            is_gcc_local_alias: name.ends_with(b".localalias"),
        }
    }
}
