//! Pairs the functions of two builds by their keys.
//!
//! The clones of a function, whose keys share a stem, add up under one name. Different functions of
//! one name, such as statics, are told apart by their source files if both builds name those files.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::hash::BuildHasher;

use dynoscope_schemas::{Address, FunctionState};
use dynoscope_systems::core::counts::total;
use dynoscope_systems::core::file::file_name;
use dynoscope_systems::matching::names::without_clone_suffixes;
use rayon::prelude::*;
use rustc_hash::FxBuildHasher;

use super::build::ProfiledBuild;
use super::measure::Measure;
use crate::answers::quality;
use crate::results::{AnalyzedBinary, Results};

/// What a binary costs beyond its functions.
const IN_NO_FUNCTION: &str = "[in no function]";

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
struct CountedFunction<'a> {
    /// Empty if there is only one binary, or if the function is in none.
    binary: &'a str,
    name: Cow<'a, str>,
    /// The name of the source file, or empty if that is unknown.
    file: &'a str,
    /// `None` if the profile cannot tell.
    count: Option<i64>,
    place: Option<(usize, Address)>,
}

/// The counts of all functions that share a name, summed by source file.
#[derive(Default)]
struct CountsByFile<'a> {
    old: BTreeMap<&'a str, i64>,
    new: BTreeMap<&'a str, i64>,
    new_functions: Vec<&'a CountedFunction<'a>>,
}

/// Pairs the functions in the scope in order of name, with their values of `measure`. Unless that
/// is the inclusive cost, the values add up to the totals. A pair for which `is_change` is false
/// may be left out.
pub(super) fn pair_functions(
    old: &ProfiledBuild,
    new: &ProfiledBuild,
    measure: Measure,
    is_whole_run: bool,
    is_change: &dyn Fn([i64; 2]) -> bool,
) -> Vec<FunctionPair> {
    let has_several_binaries = old.results.binaries.len() > 1 || new.results.binaries.len() > 1;
    let [mut old_functions, new_functions] = [old, new].map(|build| {
        let binary_name = |index: usize| {
            if has_several_binaries {
                build.results.binaries[index].file_name()
            } else {
                ""
            }
        };
        let mut functions = counted_functions(build, measure, &binary_name);
        if measure == Measure::SelfCost && is_whole_run {
            functions.extend(other_costs(build, &binary_name));
        }
        functions
    });

    // If each build has exactly one binary that the other lacks, that binary was renamed.
    if let [old_name] = binaries_only_in(old.results, new.results)[..]
        && let [new_name] = binaries_only_in(new.results, old.results)[..]
    {
        for function in old_functions
            .iter_mut()
            .filter(|function| function.binary == old_name)
        {
            function.binary = new_name;
        }
    }
    pair_by_name(&old_functions, &new_functions, is_change)
}

fn counted_functions<'a>(
    build: &'a ProfiledBuild,
    measure: Measure,
    binary_name: &dyn Fn(usize) -> &'a str,
) -> Vec<CountedFunction<'a>> {
    let mut functions = Vec::new();
    for function in build.functions.in_scope() {
        let is_unseen = function.row.state == FunctionState::NotSeen;
        functions.push(CountedFunction {
            binary: binary_name(function.binary),
            name: Cow::Borrowed(&function.name),
            file: function.file,
            count: build.value_of(measure, function).or(is_unseen.then_some(0)),
            place: Some((function.binary, function.row.address)),
        });
    }

    for (&(binary, name), &cost) in build.paths.iter().flat_map(|paths| &paths.inlined) {
        let count = build.follows_inlining(measure).then_some(cost);
        functions.push(CountedFunction {
            binary: binary_name(binary),
            name: without_clone_suffixes(name),
            file: "",
            count,
            place: None,
        });
    }
    functions
}

/// The self cost that is in no function: that of the kernel, say.
fn other_costs<'a>(
    build: &'a ProfiledBuild,
    binary_name: &dyn Fn(usize) -> &'a str,
) -> Vec<CountedFunction<'a>> {
    let counted = |binary, name, cost: i64| CountedFunction {
        binary,
        name,
        file: "",
        count: Some(cost),
        place: None,
    };
    let mut costs = Vec::new();
    for (index, binary) in build.results.binaries.iter().enumerate() {
        let functions = build
            .functions
            .all
            .iter()
            .filter(|function| function.binary == index);
        let in_functions = total(functions.filter_map(|function| function.row.self_cost));
        let rest = build
            .facts
            .binary(binary)
            .self_cost
            .unwrap_or(0)
            .saturating_sub(in_functions);
        costs.push(counted(binary_name(index), IN_NO_FUNCTION.into(), rest));
    }
    for place in quality::unanalyzed(&build.facts) {
        let name = file_name(&place.name);
        let label = if name.starts_with('[') {
            name.to_owned()
        } else {
            format!("[{name}]")
        };
        costs.push(counted("", label.into(), place.spending.cost));
    }
    costs.retain(|function| function.count != Some(0));
    costs
}

/// The file names of the binaries that `results` has and `other` lacks.
fn binaries_only_in<'a>(results: &'a Results, other: &'a Results) -> Vec<&'a str> {
    let [names, other_names] = [results, other].map(|results| {
        results
            .binaries
            .iter()
            .map(AnalyzedBinary::file_name)
            .collect::<BTreeSet<_>>()
    });
    names.difference(&other_names).copied().collect()
}

fn pair_by_name(
    old: &[CountedFunction],
    new: &[CountedFunction],
    is_change: &dyn Fn([i64; 2]) -> bool,
) -> Vec<FunctionPair> {
    let sides = old
        .iter()
        .map(|function| (function, false))
        .chain(new.iter().map(|function| (function, true)));
    let mut all: Vec<(&CountedFunction, bool)> = sides.collect();
    // Names share long prefixes, so hashes bring namesakes together much sooner.
    all.par_sort_by_cached_key(|(function, _)| {
        (FxBuildHasher.hash_one(function.key()), function.key())
    });

    let mut pairs = Vec::new();
    for namesakes in all.chunk_by(|left, right| left.0.key() == right.0.key()) {
        let mut counts = CountsByFile::default();
        let mut is_known = [false; 2];
        for &(function, is_new) in namesakes {
            is_known[usize::from(is_new)] |= function.count.is_some();
            if is_new {
                function.add_to(&mut counts.new);
                counts.new_functions.push(function);
            } else {
                function.add_to(&mut counts.old);
            }
        }
        // Equal counts still change if the runs have unlike divisors or periods.
        if counts.old == counts.new && !counts.old.values().any(|count| is_change([*count; 2])) {
            continue;
        }

        let mut name = namesakes[0].0.qualified_name();
        // The totals lack an unknown count too, so the pair stays, and says that it is no fall.
        if is_known[0] != is_known[1] && !counts.old.is_empty() && !counts.new.is_empty() {
            name += " (unknown in one build)";
        }
        if counts.can_pair_by_file() {
            pairs.extend(counts.pair_by_file(&name));
        } else {
            pairs.push(counts.pair_sums(&name));
        }
    }
    pairs.par_sort_by(|left, right| left.name.cmp(&right.name));
    pairs
}

impl<'a> CountedFunction<'a> {
    fn key(&self) -> (&str, &str) {
        (self.binary, &self.name)
    }

    fn qualified_name(&self) -> String {
        if self.binary.is_empty() {
            self.name.to_string()
        } else {
            format!("{}: {}", self.binary, self.name)
        }
    }

    fn add_to(&self, sums_by_file: &mut BTreeMap<&'a str, i64>) {
        let sum = sums_by_file.entry(self.file).or_default();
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
        kept.filter_map(|function| function.place).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::{CountedFunction, FunctionPair, pair_by_name};

    fn init_in(file: &str, count: Option<i64>) -> CountedFunction<'_> {
        CountedFunction {
            binary: "",
            name: "init".into(),
            file,
            count,
            place: Default::default(),
        }
    }

    fn pairs(old: &[CountedFunction], new: &[CountedFunction]) -> Vec<String> {
        let describe = |pair: FunctionPair| format!("{} {:?} {:?}", pair.name, pair.old, pair.new);
        pair_by_name(old, new, &|[old, new]| old != new)
            .into_iter()
            .map(describe)
            .collect()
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
    fn an_unknown_count_is_not_shown_as_a_fall() {
        let old = [init_in("a.c", Some(1))];
        let new = [init_in("a.c", None)];

        assert_eq!(
            pairs(&old, &new),
            ["init (unknown in one build) Some(1) Some(0)"]
        );
    }

    #[test]
    fn an_unknown_clone_does_not_hide_its_original() {
        let old = [init_in("a.c", Some(1)), init_in("a.c", None)];
        let new = [init_in("a.c", Some(9)), init_in("a.c", None)];

        assert_eq!(pairs(&old, &new), ["init Some(1) Some(9)"]);
    }
}
