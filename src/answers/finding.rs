//! The one rule by which a text names a function.
//!
//! A text means the functions that it fits most closely, in the order of [`Fit`]. So `real` is the
//! function with that symbol or alias, and `really` only if there is none.

use std::borrow::Cow;
use std::ops::Range;

use anyhow::{Error, anyhow};
use dynoscope_schemas::tables::FunctionRow;
use dynoscope_schemas::{Address, FunctionId, FunctionKind};
use dynoscope_systems::binary::{Binary, demangle, is_spelling_of};
use dynoscope_systems::matching::names::without_clone_suffixes;
use rayon::prelude::*;

use crate::render::{ShortNames, clean, is_short_form};
use crate::results::{FunctionExt, Functions};

/// How many functions are offered when a name fits several.
const LISTED_MATCHES: usize = 20;

/// The closest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fit {
    /// An address inside it, after `0x`.
    PrefixedAddress,
    /// Its symbol, or an alias of it.
    Symbol,
    /// Its demangled name, with or without the parameters.
    Demangled,
    /// Its name as we print it, or without a return type or a suffix such as `.isra.0`.
    Shortened,
    PartOfName,
    /// An address without `0x`. It comes last, since `add` and `feed` are names too.
    BareAddress,
}

/// A function of one of several binaries.
#[derive(Clone, Copy)]
pub struct Found<'a, 'r> {
    pub functions: &'a Functions<'r>,
    pub row: &'a FunctionRow<'r>,
}

#[derive(Default)]
struct Candidate<'a> {
    /// For code that has only a name, as inlined code does, that name.
    symbol: Cow<'a, str>,
    /// Separated by spaces.
    aliases: Cow<'a, str>,
    binary: &'a str,
    extent: Range<u64>,
    is_cold_part: bool,
}

/// What a person typed.
struct Wanted<'a> {
    text: &'a str,
    /// The text, or what it means if it is a mangled name.
    name: Cow<'a, str>,
    /// A name and a binary, as we print them: `NAME [BINARY]`, or `BINARY: NAME`.
    in_binary: Option<(&'a str, &'a str)>,
    prefixed_address: Option<u64>,
    bare_address: Option<u64>,
}

/// The functions that a text means, in address order. A match in a cold part is one of its parent.
pub fn in_binary(binary: &Binary, text: &str) -> Option<(Fit, Vec<FunctionId>)> {
    let file_name = binary.file_name();
    let functions = binary.functions();
    let (fit, found) = closest(text, functions, |function| Candidate {
        symbol: binary.name(function.id),
        aliases: binary
            .aliases(function.id)
            .collect::<Vec<_>>()
            .join(" ")
            .into(),
        binary: &file_name,
        extent: function.address.0..function.end().0,
        is_cold_part: function.kind == FunctionKind::ColdPart,
    })?;
    let mut owners: Vec<FunctionId> = found.iter().map(|function| function.owner).collect();
    owners.sort_unstable();
    owners.dedup();
    Some((fit, owners))
}

/// As [`in_binary`], over the tables of some binaries. It prefers those that ran, and a
/// function to its PLT stubs.
pub fn in_tables<'a, 'r>(
    binaries: &'a [Functions<'r>],
    text: &str,
) -> Option<(Fit, Vec<Found<'a, 'r>>)> {
    let all: Vec<Found> = binaries
        .iter()
        .flat_map(|functions| {
            functions
                .rows
                .iter()
                .map(move |row| Found { functions, row })
        })
        .collect();
    let (fit, found) = closest(text, &all, |Found { functions, row }| Candidate {
        symbol: Cow::Borrowed(&row.name),
        aliases: Cow::Borrowed(row.aliases.as_deref().unwrap_or_default()),
        binary: functions.binary.file_name(),
        extent: row.extent(),
        is_cold_part: row.kind == FunctionKind::ColdPart,
    })?;

    let mut owners: Vec<Found> = Vec::new();
    for of_binary in
        found.chunk_by(|left, right| left.functions.binary.id == right.functions.binary.id)
    {
        let functions = of_binary[0].functions;
        let mut rows: Vec<_> = of_binary
            .iter()
            .map(|part| functions.owner_of(part.row))
            .collect();
        rows.sort_by_key(|row| row.address);
        rows.dedup_by_key(|row| row.address);
        owners.extend(rows.into_iter().map(|row| Found { functions, row }));
    }
    prefer(&mut owners, |found| {
        found.row.has_run() || found.row.inclusive_cost > Some(0)
    });
    prefer(&mut owners, |found| found.row.kind != FunctionKind::PltStub);
    Some((fit, owners))
}

/// Drops the others, if there is one that is preferred.
pub fn prefer(found: &mut Vec<Found>, is_preferred: impl Fn(&Found) -> bool) {
    if found.iter().any(&is_preferred) {
        found.retain(is_preferred);
    }
}

/// As [`in_binary`], among demangled names alone.
pub fn in_names<'a>(names: &[&'a str], text: &str) -> Option<(Fit, Vec<&'a str>)> {
    let (fit, found) = closest(text, names, |name| Candidate {
        symbol: Cow::Borrowed(name),
        ..Candidate::default()
    })?;
    Some((
        fit.max(Fit::Demangled),
        found.into_iter().copied().collect(),
    ))
}

/// The error for a text that means several functions. Each is a name, and an address if it has one.
pub fn ambiguity<'a>(
    text: &str,
    candidates: impl ExactSizeIterator<Item = (Option<Address>, Cow<'a, str>)>,
) -> Error {
    let count = candidates.len();
    let candidates: Vec<_> = candidates.take(LISTED_MATCHES).collect();
    let names = ShortNames::of(candidates.iter().map(|(_, name)| &**name));
    let mut listed = String::new();
    for (address, name) in &candidates {
        let address = address.map(|address| format!("{address}  "));
        listed += &format!(
            "\n{}{}",
            address.unwrap_or_default(),
            clean(names.get(name))
        );
    }
    anyhow!("`{text}` matches {count} functions; give more of the name, or an address:{listed}")
}

fn closest<'a, T: Sync>(
    text: &str,
    items: &'a [T],
    describe: impl Fn(&'a T) -> Candidate<'a> + Sync,
) -> Option<(Fit, Vec<&'a T>)> {
    let wanted = Wanted::new(text);
    let fitting = |fit_of: fn(&Wanted, &Candidate) -> Option<Fit>| {
        let fits = items
            .par_iter()
            .filter_map(|item| Some((fit_of(&wanted, &describe(item))?, item)));
        let fits: Vec<(Fit, &T)> = fits.collect();
        let best = fits.iter().map(|(fit, _)| *fit).min()?;
        let closest = fits.into_iter().filter(|(fit, _)| *fit == best);
        Some((best, closest.map(|(_, item)| item).collect()))
    };
    // Demangling every name takes far longer than the rest.
    fitting(|wanted, candidate| wanted.fit_of_symbol(candidate))
        .or_else(|| fitting(|wanted, candidate| wanted.fit_of_name(candidate)))
}

impl<'a> Wanted<'a> {
    fn new(text: &'a str) -> Self {
        let text = text.trim();
        let hexadecimal = |digits: &str| u64::from_str_radix(digits, 16).ok();
        let bracketed = text
            .strip_suffix(']')
            .and_then(|rest| rest.rsplit_once(" ["));
        let address = bracketed.map_or(text, |(_, inside)| inside);
        let prefixed = text.split_once(": ").map(|(binary, name)| (name, binary));
        Self {
            text,
            name: demangle(text).map_or(Cow::Borrowed(text), Cow::Owned),
            in_binary: bracketed.or(prefixed),
            prefixed_address: address.strip_prefix("0x").and_then(hexadecimal),
            bare_address: hexadecimal(text),
        }
    }

    fn fit_of_symbol(&self, candidate: &Candidate) -> Option<Fit> {
        if self
            .prefixed_address
            .is_some_and(|address| candidate.extent.contains(&address))
        {
            return Some(Fit::PrefixedAddress);
        }
        let mut symbols = candidate
            .aliases
            .split_terminator(' ')
            .chain([&*candidate.symbol]);
        symbols
            .any(|symbol| symbol == self.text)
            .then_some(Fit::Symbol)
    }

    fn fit_of_name(&self, candidate: &Candidate) -> Option<Fit> {
        let name = match self.in_binary {
            Some((name, binary)) if binary == candidate.binary => name,
            _ => &self.name,
        };
        let symbols = candidate
            .aliases
            .split_terminator(' ')
            .chain([&*candidate.symbol]);
        let fit = symbols
            .filter_map(|symbol| fit_of_one_name(name, symbol, candidate.is_cold_part))
            .min();
        let holds_address = self
            .bare_address
            .is_some_and(|address| candidate.extent.contains(&address));
        fit.or(holds_address.then_some(Fit::BareAddress))
    }
}

fn fit_of_one_name(text: &str, symbol: &str, is_cold_part: bool) -> Option<Fit> {
    let demangled = demangle(symbol);
    let name = demangled.as_deref().unwrap_or(symbol);
    let rest = name.strip_prefix(text);
    if rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('(')) {
        return Some(Fit::Demangled);
    }

    let is_original = rest.is_some() && without_clone_suffixes(name) == text;
    let is_short = is_short_form(text, name)
        || (text.contains('…') && is_short_form(text, &without_clone_suffixes(name)));
    if is_original || is_spelling_of(text, name) || is_short {
        return Some(Fit::Shortened);
    }
    // A name that was cut to fit a line ends in an ellipsis.
    let part = text.strip_suffix('…').unwrap_or(text);
    (!is_cold_part && (symbol.contains(part) || name.contains(part))).then_some(Fit::PartOfName)
}

#[cfg(test)]
mod tests {
    use super::{Fit, in_names};
    use crate::render::shortest_name;

    const LONG: &str = "void store::insert<std::pair<int, int> >(std::pair<int, int> const&, bool)";
    const NAMES: &[&str] = &[
        "parse",
        "parse_file",
        "scan.isra.0",
        "scan_all",
        "f(int)",
        LONG,
    ];

    #[test]
    fn the_closest_fit_wins() {
        for (text, fit, expected) in [
            ("parse", Fit::Demangled, "parse"),
            ("_Z1fi", Fit::Demangled, "f(int)"),
            ("f", Fit::Demangled, "f(int)"),
            ("scan", Fit::Shortened, "scan.isra.0"),
            (&shortest_name(LONG), Fit::Shortened, LONG),
            (" e_fil ", Fit::PartOfName, "parse_file"),
            ("void store::ins…", Fit::PartOfName, LONG),
        ] {
            assert_eq!(in_names(NAMES, text), Some((fit, vec![expected])), "{text}");
        }
        assert_eq!(in_names(NAMES, "missing"), None);
    }
}
