//! Finds functions by what a person typed.

use dynoscope_schemas::{Address, Function, FunctionId, FunctionKind};
use rayon::prelude::*;
use regex::Regex;

use crate::binary::{Binary, is_spelling_of};

/// Selects the functions whose mangled or demangled name matches. With no pattern, it selects all.
#[derive(Clone, Default)]
pub struct NameFilter(pub Option<Regex>);

impl NameFilter {
    pub fn matches(&self, binary: &Binary, function: &Function) -> bool {
        let Some(pattern) = &self.0 else {
            return true;
        };
        pattern.is_match(&binary.name(function.id))
            || pattern.is_match(&binary.demangled(function.id))
    }
}

/// A way in which a text can mean a function.
#[derive(Clone, Copy)]
enum Spelling {
    /// An address inside it, after `0x`.
    PrefixedAddress,
    /// Its symbol, or an alias of it.
    Symbol,
    /// Its demangled name, with or without the parameters.
    Demangled,
    /// Its name without a return type, or without a suffix such as `.isra.0`.
    Shortened,
    PartOfName,
    /// An address without `0x`. It comes last, since `add` and `feed` are names too.
    BareAddress,
}

const CLOSEST_FIRST: [Spelling; 5] = [
    Spelling::PrefixedAddress,
    Spelling::Symbol,
    Spelling::Demangled,
    Spelling::PartOfName,
    Spelling::BareAddress,
];

/// The functions that `text` means, in the closest way in which it means any. In address order.
///
/// A match in a cold part is one of its parent.
pub fn find(binary: &Binary, text: &str) -> Vec<FunctionId> {
    find_spelled(binary, text, &CLOSEST_FIRST)
}

/// As [`find`], by a whole name alone. It may be that of the function which a clone was made from.
pub fn find_named(binary: &Binary, text: &str) -> Vec<FunctionId> {
    let spellings = [Spelling::Symbol, Spelling::Demangled, Spelling::Shortened];
    find_spelled(binary, text, &spellings)
}

fn find_spelled(binary: &Binary, text: &str, spellings: &[Spelling]) -> Vec<FunctionId> {
    for spelling in spellings {
        let mut found: Vec<FunctionId> = binary
            .functions()
            .par_iter()
            .filter(|function| spelling.matches(text, binary, function))
            .map(|function| function.owner)
            .collect();
        found.sort_unstable();
        found.dedup();
        if !found.is_empty() {
            return found;
        }
    }
    Vec::new()
}

impl Spelling {
    fn matches(self, text: &str, binary: &Binary, function: &Function) -> bool {
        let id = function.id;
        match self {
            Self::PrefixedAddress => text
                .strip_prefix("0x")
                .is_some_and(|digits| holds_address(function, digits)),
            Self::Symbol => {
                binary.name(id) == text || binary.aliases(id).any(|alias| alias == text)
            }
            Self::Demangled => binary
                .demangled(id)
                .strip_prefix(text)
                .is_some_and(|rest| rest.is_empty() || rest.starts_with('(')),
            Self::Shortened => {
                binary.name(id).split('.').next() == Some(text)
                    || is_spelling_of(text, &binary.demangled(id))
            }
            Self::PartOfName => {
                function.kind != FunctionKind::ColdPart
                    && (binary.name(id).contains(text) || binary.demangled(id).contains(text))
            }
            Self::BareAddress => holds_address(function, text),
        }
    }
}

fn holds_address(function: &Function, hex_digits: &str) -> bool {
    u64::from_str_radix(hex_digits, 16).is_ok_and(|address| function.contains(Address(address)))
}
