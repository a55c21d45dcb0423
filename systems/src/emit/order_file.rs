//! Writes an order of functions for a linker or for llvm-bolt.

use dynoscope_schemas::{Function, FunctionId, FunctionKind};
use rustc_hash::FxHashSet;

use super::{PendingFile, verbatim};
use crate::binary::{Binary, Linker};
use crate::bolt_model::names;

/// Compilers put a function `f` in the section `.text.f`, or in one of these if they know more.
const SECTION_PREFIXES: [&str; 4] = [".text.", ".text.hot.", ".text.startup.", ".text.exit."];
/// This holds a cold function, or else its cold part.
const UNLIKELY_PREFIX: &str = ".text.unlikely.";
/// Where a linker script gathers the listed functions.
const ORDERED_SECTION: &str = ".text.ordered";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OrderFormat {
    /// Symbols, for `--symbol-ordering-file`.
    Lld,
    /// A linker script, for `-T`.
    GnuLd,
    /// BOLT's names, for `--function-order`.
    Bolt,
}

impl OrderFormat {
    pub const fn of(linker: Linker) -> Option<Self> {
        match linker {
            Linker::GnuLd => Some(Self::GnuLd),
            Linker::Lld => Some(Self::Lld),
            Linker::Gold | Linker::Mold => None,
        }
    }

    /// What makes a linker or llvm-bolt follow the file.
    pub fn flags(self, path: &str) -> Vec<String> {
        match self {
            Self::Lld => vec![
                format!("-Wl,--symbol-ordering-file={path}"),
                "-Wl,--no-warn-symbol-ordering".to_owned(),
            ],
            Self::GnuLd => vec![format!("-Wl,--script={path}")],
            Self::Bolt => vec![
                "--reorder-functions=user".to_owned(),
                format!("--function-order={path}"),
            ],
        }
    }
}

pub struct OrderFile {
    format: OrderFormat,
    lines: Vec<String>,
    /// The symbol that names each listed function.
    symbols: Vec<String>,
    /// How many functions it lacks, because they have no symbol, or none that the format can hold.
    pub unnamed: usize,
}

impl OrderFile {
    pub fn new(binary: &Binary, order: &[FunctionId], format: OrderFormat) -> Self {
        let mut file = Self {
            format,
            lines: Vec::new(),
            symbols: Vec::new(),
            unnamed: 0,
        };
        let mut seen = FxHashSet::default();
        for function in order.iter().map(|id| binary.function(*id)) {
            let symbols = plain_symbols(binary, function);
            let Some(symbol) = symbols.first() else {
                file.unnamed += 1;
                continue;
            };
            let line = match format {
                OrderFormat::Lld => symbol.clone(),
                OrderFormat::GnuLd => script_line(binary, function, &symbols),
                OrderFormat::Bolt => names::plain_name(binary, function),
            };
            // To a linker, the first mention of a local name moves all its namesakes.
            if seen.insert(line.clone()) {
                file.lines.push(line);
                file.symbols.push(symbol.clone());
            }
        }
        file
    }

    /// Whether the link of another build took the file, by its hotter half. The C library's start-up
    /// code has no sections of its own, and cannot follow it.
    pub fn is_followed_by(&self, binary: &Binary) -> bool {
        if self.format == OrderFormat::GnuLd {
            return binary.image().section(ORDERED_SECTION).is_some();
        }
        let first_of = |name: &String| binary.symbols().named(name.as_bytes()).next().copied();
        let hotter_half = &self.symbols[..self.symbols.len().div_ceil(2)];
        let found: Vec<_> = hotter_half.iter().filter_map(first_of).collect();
        let pairs = found.windows(2);
        let reversed = pairs.filter(|pair| pair[0].address > pair[1].address);
        reversed.count() <= found.len() / 4
    }

    /// Lists the functions of another binary too. [`Self::is_followed_by`] goes by its own alone.
    pub fn append(&mut self, other: Self) {
        self.lines.extend(other.lines);
    }

    pub fn is_empty(&self) -> bool {
        self.lines.is_empty()
    }

    pub fn contents(&self) -> PendingFile<'static> {
        let listed = self.lines.join("\n");
        verbatim(match self.format {
            OrderFormat::Lld | OrderFormat::Bolt => format!("{listed}\n"),
            OrderFormat::GnuLd => {
                format!(
                    "SECTIONS {{ {ORDERED_SECTION} : {{\n{listed}\n}} }} INSERT BEFORE .text;\n"
                )
            }
        })
    }
}

/// A function's symbols; none if any of them could be taken for a pattern, a comment or a command.
fn plain_symbols(binary: &Binary, function: &Function) -> Vec<String> {
    let symbols = binary.symbols_of(function).iter();
    let names: Vec<String> = symbols
        .map(|symbol| binary.symbols().text(symbol).into_owned())
        .collect();
    let is_plain = |letter: char| letter.is_alphanumeric() || "_.$@".contains(letter);
    if names.iter().all(|name| name.chars().all(is_plain)) {
        names
    } else {
        Vec::new()
    }
}

/// A script moves sections, and a section is named after any one of its function's symbols.
fn script_line(binary: &Binary, function: &Function, symbols: &[String]) -> String {
    let mut sections = Vec::new();
    if function.kind == FunctionKind::ColdPart {
        for parent in plain_symbols(binary, binary.function(function.owner)) {
            sections.push(format!("\"{UNLIKELY_PREFIX}{parent}\""));
        }
    }
    let has_cold_part = binary.parts(function.id).count() > 1;
    for symbol in symbols {
        sections.extend(SECTION_PREFIXES.map(|prefix| format!("\"{prefix}{symbol}\"")));
        if !has_cold_part {
            sections.push(format!("\"{UNLIKELY_PREFIX}{symbol}\""));
        }
    }
    format!("  *({})", sections.join(" "))
}
