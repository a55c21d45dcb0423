//! Pairs the functions of two builds by name.
//!
//! The clones of a function add up under one name. Different functions of one name, such as
//! statics, are told apart by their source files if both builds name those files.

use std::collections::{BTreeMap, BTreeSet};

use dynoscope_schemas::Counter;

use super::folder::{OutputFolder, StoredBinary, file_name};
use super::names::without_clone_suffixes;
use crate::core::Result;

/// One function's count in each of two builds. A count is `None` if that build lacks the function.
#[derive(Debug, PartialEq)]
pub struct FunctionPair {
    pub name: String,
    pub old: Option<i64>,
    pub new: Option<i64>,
}

/// One function of one build.
struct CountedFunction {
    /// The name without clone suffixes. It starts with the binary's name if there are several.
    name: String,
    /// The name of the source file, or empty if that is unknown.
    file: String,
    /// `None` if the profile cannot tell.
    count: Option<i64>,
}

/// The counts of all functions that share a name, summed by source file.
#[derive(Default)]
struct CountsByFile<'a> {
    old: BTreeMap<&'a str, i64>,
    new: BTreeMap<&'a str, i64>,
}

/// Pairs the functions in order of name, with their values of `counter`. A name is left out if
/// either build has a function of that name whose count is unknown.
pub(super) fn pair_functions(
    old: &OutputFolder,
    new: &OutputFolder,
    counter: Counter,
) -> Result<Vec<FunctionPair>> {
    let has_several_binaries = old.binaries.len() > 1 || new.binaries.len() > 1;
    let mut old_functions = read_functions(old, counter, has_several_binaries)?;
    let new_functions = read_functions(new, counter, has_several_binaries)?;

    // If each build has exactly one binary that the other lacks, that binary was renamed.
    if has_several_binaries
        && let [old_name] = binaries_only_in(old, new)[..]
        && let [new_name] = binaries_only_in(new, old)[..]
    {
        rename_binary(&mut old_functions, old_name, new_name);
    }

    Ok(pair_by_name(&old_functions, &new_functions))
}

/// Reads every function but the cold parts, which are counted with their parents.
fn read_functions(
    folder: &OutputFolder,
    counter: Counter,
    has_several_binaries: bool,
) -> Result<Vec<CountedFunction>> {
    let columns = [
        "demangled",
        "kind",
        "state",
        "symbol_file",
        "file",
        counter.label(),
    ];
    let table = folder.table("functions", &columns)?;
    let binary_ids = table.texts("binary_id")?;
    let names = table.texts("demangled")?;
    let kinds = table.texts("kind")?;
    let symbol_files = table.texts("symbol_file")?;
    let dwarf_files = table.texts("file")?;
    let counts = table.numbers(counter.label())?;
    let states = table.texts("state")?;

    let mut functions = Vec::new();
    for row in (0..table.rows()).filter(|&row| kinds.text(row) != "cold_part") {
        let name = without_clone_suffixes(names.text(row));
        let name = if has_several_binaries {
            let binary = &folder.binaries[folder.binary_index(binary_ids.text(row))];
            qualified_name(binary.file_name(), &name)
        } else {
            name.into_owned()
        };
        let file = source_file_name(symbol_files.get(row), dwarf_files.get(row)).to_owned();
        let count = match counts.int(row) {
            None if states.text(row) == "not_seen" => Some(0),
            count => count,
        };
        functions.push(CountedFunction { name, file, count });
    }
    Ok(functions)
}

fn qualified_name(binary: &str, function: &str) -> String {
    format!("{binary}: {function}")
}

/// Prefers the symbol table's file to DWARF's, unless it is one that link-time optimisation made
/// up, such as `cc1.ltrans0.o` or `<artificial>`.
fn source_file_name<'a>(symbol_file: Option<&'a str>, dwarf_file: Option<&'a str>) -> &'a str {
    let symbol_file = symbol_file.filter(|file| !file.contains("ltrans") && !file.starts_with('<'));
    file_name(symbol_file.or(dwarf_file).unwrap_or_default())
}

/// The file names of the binaries that `folder` has and `other` lacks.
fn binaries_only_in<'a>(folder: &'a OutputFolder, other: &'a OutputFolder) -> Vec<&'a str> {
    let names: BTreeSet<_> = folder
        .binaries
        .iter()
        .map(StoredBinary::file_name)
        .collect();
    let other_names: BTreeSet<_> = other.binaries.iter().map(StoredBinary::file_name).collect();
    names.difference(&other_names).copied().collect()
}

fn rename_binary(functions: &mut [CountedFunction], old_name: &str, new_name: &str) {
    let old_prefix = qualified_name(old_name, "");
    for function in functions {
        if let Some(unqualified) = function.name.strip_prefix(&old_prefix) {
            function.name = qualified_name(new_name, unqualified);
        }
    }
}

fn pair_by_name(old: &[CountedFunction], new: &[CountedFunction]) -> Vec<FunctionPair> {
    let mut by_name: BTreeMap<&str, CountsByFile> = BTreeMap::new();
    for function in old {
        function.add_to(&mut by_name.entry(&function.name).or_default().old);
    }
    for function in new {
        function.add_to(&mut by_name.entry(&function.name).or_default().new);
    }
    for function in old.iter().chain(new) {
        if function.count.is_none() {
            by_name.remove(function.name.as_str());
        }
    }

    let mut pairs = Vec::new();
    for (name, counts) in by_name {
        if counts.can_pair_by_file() {
            pairs.extend(counts.pair_by_file(name));
        } else {
            pairs.push(counts.pair_sums(name));
        }
    }
    pairs
}

impl CountedFunction {
    fn add_to<'a>(&'a self, sums_by_file: &mut BTreeMap<&'a str, i64>) {
        let sum = sums_by_file.entry(&self.file).or_default();
        *sum = sum.saturating_add(self.count.unwrap_or(0));
    }
}

impl CountsByFile<'_> {
    /// Whether there are several files to tell apart, and the builds agree on the name of one.
    fn can_pair_by_file(&self) -> bool {
        let has_several_files = self.old.len() > 1 || self.new.len() > 1;
        let is_shared = |file: &&str| !file.is_empty() && self.new.contains_key(file);
        has_several_files && self.old.keys().any(is_shared)
    }

    fn pair_by_file(&self, name: &str) -> impl Iterator<Item = FunctionPair> {
        let files: BTreeSet<&str> = self.old.keys().chain(self.new.keys()).copied().collect();
        files.into_iter().map(move |file| FunctionPair {
            name: if file.is_empty() {
                name.to_owned()
            } else {
                format!("{name} ({file})")
            },
            old: self.old.get(file).copied(),
            new: self.new.get(file).copied(),
        })
    }

    fn pair_sums(&self, name: &str) -> FunctionPair {
        FunctionPair {
            name: name.to_owned(),
            old: self.old.values().copied().reduce(i64::saturating_add),
            new: self.new.values().copied().reduce(i64::saturating_add),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::{CountedFunction, FunctionPair, pair_by_name};

    fn init_in(file: &str, count: Option<i64>) -> CountedFunction {
        CountedFunction {
            name: "init".to_owned(),
            file: file.to_owned(),
            count,
        }
    }

    fn pair(name: &str, old: Option<i64>, new: Option<i64>) -> FunctionPair {
        let name = name.to_owned();
        FunctionPair { name, old, new }
    }

    #[test]
    fn functions_of_one_name_are_told_apart_by_file() {
        let old = [init_in("a.c", Some(1)), init_in("b.c", Some(2))];
        let new = [init_in("a.c", Some(3)), init_in("a.c", Some(4))];
        let expected = [
            pair("init (a.c)", Some(1), Some(7)),
            pair("init (b.c)", Some(2), None),
        ];
        assert_eq!(pair_by_name(&old, &new), expected);
    }

    #[test]
    fn functions_of_one_name_add_up_if_a_build_names_no_files() {
        let old = [init_in("a.c", Some(1)), init_in("b.c", Some(2))];
        let new = [init_in("", Some(5))];
        assert_eq!(pair_by_name(&old, &new), [pair("init", Some(3), Some(5))]);
    }

    #[test]
    fn an_unknown_count_leaves_the_name_out() {
        let old = [init_in("a.c", Some(1))];
        let new = [init_in("a.c", None)];
        assert_eq!(pair_by_name(&old, &new), []);
    }
}
