//! The part of a run that a comparison is about, and the functions of a folder that are in it.

use dynoscope_schemas::Address;
use regex::Regex;
use rustc_hash::FxHashMap;

use crate::analysis::inputs::folder::{OutputFolder, StoredBinary};
use crate::binary::{bare_name, is_spelling_of};
use crate::core::counts::total;
use crate::core::diagnostics::some_of;
use crate::core::{Error, Result};
use crate::matching::names::{source_file_name, without_clone_suffixes};

#[derive(Clone, Default)]
pub struct Scope {
    /// Of a mangled or demangled name.
    pub function: Option<Regex>,
    /// A file name or a path.
    pub binary: Option<String>,
    pub divisor: Divisor,
}

/// What makes runs of unlike length comparable.
#[derive(Clone, Default)]
pub enum Divisor {
    #[default]
    None,
    /// The calls of the function of this name.
    Calls(String),
    WholeRun,
}

impl Scope {
    pub fn is_whole_run(&self) -> bool {
        self.function.is_none() && self.binary.is_none()
    }

    fn has_binary(&self, binary: &StoredBinary) -> bool {
        let name = self.binary.as_ref();
        name.is_none_or(|name| binary.file_name() == name || binary.path == *name)
    }

    fn has_function(&self, names: [&str; 3]) -> bool {
        let pattern = self.function.as_ref();
        pattern.is_none_or(|pattern| names.iter().any(|name| pattern.is_match(name)))
    }
}

/// A row of `functions` that is no cold part.
pub(super) struct StoredFunction {
    pub row: usize,
    /// An index into [`OutputFolder::binaries`].
    pub binary: usize,
    symbol: String,
    /// Demangled, and without the suffixes of clones.
    pub name: String,
    pub address: Address,
    /// The name of its source file, or empty if that is unknown.
    pub file: String,
    pub is_in_scope: bool,
    /// No sample hit it, so a count that is null is none.
    pub is_unseen: bool,
    hits: Option<i64>,
    /// It is only the tail of a function whose head may be inlined.
    is_split_off: bool,
}

pub(super) struct StoredFunctions {
    pub all: Vec<StoredFunction>,
    /// Positions in `all`, by binary and address.
    by_address: FxHashMap<(usize, u64), usize>,
}

impl StoredFunctions {
    /// Fails if the scope holds none of them.
    pub fn read(folder: &OutputFolder, scope: &Scope) -> Result<Self> {
        let columns = [
            "address",
            "name",
            "demangled",
            "kind",
            "state",
            "symbol_file",
            "file",
            "hit_count",
        ];
        let table = folder.table("functions", &columns)?;
        let binary_ids = table.texts("binary_id")?;
        let addresses = table.numbers("address")?;
        let symbols = table.texts("name")?;
        let names = table.texts("demangled")?;
        let kinds = table.texts("kind")?;
        let states = table.texts("state")?;
        let symbol_files = table.texts("symbol_file")?;
        let dwarf_files = table.texts("file")?;
        let hits = table.numbers("hit_count")?;

        let mut functions = Self {
            all: Vec::new(),
            by_address: FxHashMap::default(),
        };
        for row in (0..table.rows()).filter(|&row| kinds.text(row) != "cold_part") {
            let binary = folder.binary_index(binary_ids.text(row));
            let symbol = without_clone_suffixes(symbols.text(row));
            let name = without_clone_suffixes(names.text(row));
            let address = (binary, addresses.address(row));
            functions.by_address.insert(address, functions.all.len());
            functions.all.push(StoredFunction {
                row,
                binary,
                is_in_scope: scope.has_binary(&folder.binaries[binary])
                    && scope.has_function([&symbol, &name, bare_name(&name)]),
                symbol: symbol.into_owned(),
                name: name.into_owned(),
                address: Address(addresses.address(row)),
                file: source_file_name(symbol_files.get(row), dwarf_files.get(row)).to_owned(),
                is_unseen: states.text(row) == "not_seen",
                hits: hits.int(row),
                is_split_off: symbols.text(row).contains(".part."),
            });
        }
        if !scope.is_whole_run() && functions.in_scope().next().is_none() {
            return Err(empty_scope(folder, scope));
        }
        Ok(functions)
    }

    pub fn in_scope(&self) -> impl Iterator<Item = &StoredFunction> {
        self.all.iter().filter(|function| function.is_in_scope)
    }

    pub fn position_at(&self, binary: usize, address: u64) -> Option<usize> {
        self.by_address.get(&(binary, address)).copied()
    }

    /// The function of this name with its clones, if it was called: its symbol, or its demangled
    /// name with or without the parameters.
    pub fn called(&self, text: &str, folder: &OutputFolder) -> Result<(Vec<&StoredFunction>, i64)> {
        let has_name = |function: &&StoredFunction| {
            function.symbol == text || is_spelling_of(text, &function.name)
        };
        let mut named: Vec<&StoredFunction> = self.all.iter().filter(has_name).collect();
        let error = |cause: String, remedy| Err(Error::in_file(folder.path, cause, remedy));
        if named.is_empty() {
            let remedy = "give --per the whole name of one that is not inlined";
            return error(format!("it has no function `{text}`"), remedy);
        }

        named.retain(|function| function.hits > Some(0));
        let mut distinct: Vec<String> = named.iter().map(|one| one.describe(folder)).collect();
        distinct.sort_unstable();
        distinct.dedup();
        if distinct.len() > 1 {
            let cause = format!(
                "`{text}` names several functions: {}",
                some_of(distinct.iter())
            );
            return error(cause, "give --per one of them in full, or another function");
        }
        if named.is_empty() {
            let remedy = "name a function that ran, and use `record --exact`: \
                          samples of time count no calls";
            return error(format!("it counts no call of `{text}`"), remedy);
        }

        let calls_of = |is_split_off: bool| {
            let clones = named.iter().filter(|one| one.is_split_off == is_split_off);
            total(clones.filter_map(|function| function.hits))
        };
        let calls = calls_of(false);
        if calls < calls_of(true) {
            let cause = format!("the start of `{text}` is inlined, so its calls cannot be counted");
            return error(
                cause,
                "give --per another function, or mark this one noinline",
            );
        }
        Ok((named, calls))
    }
}

impl StoredFunction {
    fn describe(&self, folder: &OutputFolder) -> String {
        format!(
            "{} in {}",
            self.name,
            folder.binaries[self.binary].file_name()
        )
    }
}

fn empty_scope(folder: &OutputFolder, scope: &Scope) -> Error {
    let has_binary = folder
        .binaries
        .iter()
        .any(|binary| scope.has_binary(binary));
    match (&scope.function, &scope.binary) {
        (Some(pattern), _) if has_binary => Error::in_file(
            folder.path,
            format_args!("no function in the scope matches `{pattern}`"),
            "check it against the table `functions`; one that is always inlined is not there",
        ),
        (_, name) => {
            let names = some_of(folder.binaries.iter().map(StoredBinary::file_name));
            Error::in_file(
                folder.path,
                format_args!("it has no binary `{}`", name.as_deref().unwrap_or_default()),
                format_args!("give --binary one of {names}"),
            )
        }
    }
}
