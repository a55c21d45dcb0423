//! Removes the parts of a function's name that change from one build to the next.

use std::borrow::Cow;
use std::sync::LazyLock;

use dynoscope_schemas::FunctionId;
use regex::Regex;

use crate::binary::{Binary, is_rust_symbol};
use crate::core::file::file_name;

/// What is left of a function's symbol in any build.
pub(super) struct LastingName<'a> {
    /// What it shares with its clones. It stays mangled, except for Rust's, which holds hashes.
    pub stem: Cow<'a, str>,
    /// The kinds of clone that it is, such as `.part.isra`, without their numbers.
    pub clone_kinds: String,
    /// Rust's names hold their modules, and its symbol tables name no source files.
    pub is_rust: bool,
}

impl<'a> LastingName<'a> {
    /// `None` for a function without a symbol.
    pub fn of(binary: &'a Binary, function: FunctionId) -> Option<Self> {
        if !binary.has_name(function) {
            return None;
        }
        let symbol = binary.name(function);
        let is_rust = is_rust_symbol(&symbol);
        let mut stem = if is_rust {
            binary.demangled(function)
        } else {
            symbol
        };

        let mut clone_kinds = String::new();
        if stem.contains('.')
            && let Some(suffixes) = CLONE_SUFFIXES.find(&stem)
        {
            let words = suffixes.as_str().split('.');
            let kinds = words.filter(|word| CLONE_KINDS.contains(word));
            clone_kinds = kinds.flat_map(|kind| [".", kind]).collect();
            stem = without_clone_suffixes(&stem).into_owned().into();
        }
        Some(Self {
            stem,
            clone_kinds,
            is_rust,
        })
    }
}

/// The suffixes of another copy of a function's code.
const CLONE_KINDS: [&str; 9] = [
    "constprop",
    "isra",
    "part",
    "cold",
    "org",
    "localalias",
    "specialized",
    "argprom",
    "argelim",
];
/// Those that only make a local name unique.
const RENAMINGS: [&str; 3] = ["llvm", "lto_priv", "__uniq"];

/// What compilers add to the name of a clone: ` [clone .isra.0]` in a demangled C++ name, and a
/// run of suffixes such as `.part.0.cold` at the end of any other.
static CLONE_SUFFIXES: LazyLock<Regex> = LazyLock::new(|| {
    let suffix = [&CLONE_KINDS[..], &RENAMINGS].concat().join("|");
    let pattern = format!(r" \[clone [^\]]*\]|(\.({suffix})(\.[0-9a-f]+)*)+$");
    Regex::new(&pattern).expect("the pattern is valid")
});

/// The name that a function shares with all its clones, in any build.
pub fn without_clone_suffixes(demangled: &str) -> Cow<'_, str> {
    CLONE_SUFFIXES.replace_all(demangled, "")
}

/// What tells statics of one name apart; empty if unknown. It has no folder, which builds differ
/// in.
///
/// The symbol table's file is preferred to DWARF's, unless it is one that link-time optimisation
/// made up, such as `cc1.ltrans0.o` or `<artificial>`.
pub fn source_file_name<'a>(symbol_file: Option<&'a str>, dwarf_file: Option<&'a str>) -> &'a str {
    let is_made_up =
        |file: &&str| file.contains("ltrans") || file.starts_with('<') || *file == "ld-temp.o";
    let symbol_file = symbol_file.filter(|file| !is_made_up(file));
    file_name(symbol_file.or(dwarf_file).unwrap_or_default())
}

#[cfg(test)]
mod tests {
    use super::without_clone_suffixes;

    #[test]
    fn clones_get_the_name_of_their_original() {
        assert_eq!(without_clone_suffixes("parse.part.0.isra.1"), "parse");
        assert_eq!(without_clone_suffixes("parse.llvm.81c3"), "parse");
        assert_eq!(without_clone_suffixes("f(int) [clone .cold]"), "f(int)");
    }

    #[test]
    fn other_dotted_names_are_kept() {
        assert_eq!(without_clone_suffixes("main.partition"), "main.partition");
    }
}
