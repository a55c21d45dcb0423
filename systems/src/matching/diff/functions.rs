//! Pairs the functions of two builds by name.
//!
//! The clones of a function add up under one name. Different functions of one name, such as
//! statics, are told apart by their source files if both builds name those files.

use std::collections::{BTreeMap, BTreeSet};

use dynoscope_schemas::Address;

use super::build::ProfiledBuild;
use super::measure::Measure;
use crate::analysis::inputs::folder::{OutputFolder, StoredBinary};
use crate::core::Result;

/// One function's count in each of two builds. A count is `None` if that build lacks the function.
#[derive(Debug, PartialEq)]
pub struct FunctionPair {
    pub name: String,
    pub old: Option<i64>,
    pub new: Option<i64>,
    /// The binary and address of each function that it sums in the new build.
    pub places: Vec<(usize, Address)>,
}

/// One function of one build.
struct CountedFunction {
    /// The name without clone suffixes. It starts with the binary's name if there are several.
    name: String,
    /// The name of the source file, or empty if that is unknown.
    file: String,
    /// `None` if the profile cannot tell.
    count: Option<i64>,
    place: (usize, Address),
}

/// The counts of all functions that share a name, summed by source file.
#[derive(Default)]
struct CountsByFile<'a> {
    old: BTreeMap<&'a str, i64>,
    new: BTreeMap<&'a str, i64>,
    new_functions: Vec<&'a CountedFunction>,
}

/// Pairs the functions in the scope in order of name, with their values of `measure`. A name is
/// left out if either build has a function of that name whose value is unknown.
pub(super) fn pair_functions(
    old: &ProfiledBuild,
    new: &ProfiledBuild,
    measure: Measure,
) -> Result<Vec<FunctionPair>> {
    let has_several_binaries = old.folder.binaries.len() > 1 || new.folder.binaries.len() > 1;
    let mut old_functions = read_functions(old, measure, has_several_binaries)?;
    let new_functions = read_functions(new, measure, has_several_binaries)?;

    // If each build has exactly one binary that the other lacks, that binary was renamed.
    if has_several_binaries
        && let [old_name] = binaries_only_in(&old.folder, &new.folder)[..]
        && let [new_name] = binaries_only_in(&new.folder, &old.folder)[..]
    {
        rename_binary(&mut old_functions, old_name, new_name);
    }

    Ok(pair_by_name(&old_functions, &new_functions))
}

fn read_functions(
    build: &ProfiledBuild,
    measure: Measure,
    has_several_binaries: bool,
) -> Result<Vec<CountedFunction>> {
    let Some(counts) = build.values_by_row(measure)? else {
        return Ok(Vec::new());
    };

    let mut functions = Vec::new();
    for function in build.functions.in_scope() {
        let name = if has_several_binaries {
            let binary = &build.folder.binaries[function.binary];
            qualified_name(binary.file_name(), &function.name)
        } else {
            function.name.clone()
        };
        functions.push(CountedFunction {
            name,
            file: function.file.clone(),
            count: counts[function.row].or(function.is_unseen.then_some(0)),
            place: (function.binary, function.address),
        });
    }
    Ok(functions)
}

fn qualified_name(binary: &str, function: &str) -> String {
    format!("{binary}: {function}")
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
        let counts = by_name.entry(&function.name).or_default();
        function.add_to(&mut counts.new);
        counts.new_functions.push(function);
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
            places: self.places_where(|function| function.file == file),
        })
    }

    fn pair_sums(&self, name: &str) -> FunctionPair {
        FunctionPair {
            name: name.to_owned(),
            old: self.old.values().copied().reduce(i64::saturating_add),
            new: self.new.values().copied().reduce(i64::saturating_add),
            places: self.places_where(|_| true),
        }
    }

    fn places_where(&self, keep: impl Fn(&CountedFunction) -> bool) -> Vec<(usize, Address)> {
        let kept = self.new_functions.iter().filter(|function| keep(function));
        kept.map(|function| function.place).collect()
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
            place: Default::default(),
        }
    }

    fn pairs(old: &[CountedFunction], new: &[CountedFunction]) -> Vec<String> {
        let describe = |pair: FunctionPair| format!("{} {:?} {:?}", pair.name, pair.old, pair.new);
        pair_by_name(old, new).into_iter().map(describe).collect()
    }

    #[test]
    fn functions_of_one_name_are_told_apart_by_file() {
        let old = [init_in("a.c", Some(1)), init_in("b.c", Some(2))];
        let new = [init_in("a.c", Some(3)), init_in("a.c", Some(4))];
        let expected = ["init (a.c) Some(1) Some(7)", "init (b.c) Some(2) None"];
        assert_eq!(pairs(&old, &new), expected);
    }

    #[test]
    fn functions_of_one_name_add_up_if_a_build_names_no_files() {
        let old = [init_in("a.c", Some(1)), init_in("b.c", Some(2))];
        let new = [init_in("", Some(5))];
        assert_eq!(pairs(&old, &new), ["init Some(3) Some(5)"]);
    }

    #[test]
    fn an_unknown_count_leaves_the_name_out() {
        let old = [init_in("a.c", Some(1))];
        let new = [init_in("a.c", None)];
        assert_eq!(pair_by_name(&old, &new), []);
    }
}
