//! Pairs the functions of two builds by their keys.
//!
//! The clones of a function, whose keys share a stem, add up under one name. Different functions of
//! one name, such as statics, are told apart by their source files if both builds name those files.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::hash::BuildHasher;

use dynoscope_schemas::{Address, FunctionState};
use dynoscope_systems::core::counts::{add_to, total};
use dynoscope_systems::core::file::file_name;
use dynoscope_systems::matching::names::without_clone_suffixes;
use rayon::prelude::*;
use rustc_hash::FxBuildHasher;

use super::build::ProfiledBuild;
use super::measure::Measure;
use super::scope::FunctionId;
use crate::answers::quality;
use crate::results::{AnalyzedBinary, Results};

/// What a binary costs beyond its functions.
const IN_NO_FUNCTION: &str = "[in no function]";
const HALF_KNOWN: &str = " (unknown in one build)";

/// One function's count in each of two builds. A count is `None` if that build lacks the function.
pub struct FunctionPair {
    /// `binary: function (note)`, without the parts that are empty.
    pub name: String,
    pub old: Option<i64>,
    pub new: Option<i64>,
    /// The binary and address of each function that it sums in the new build.
    pub places: Vec<(usize, Address)>,
    pub(super) binary: String,
    pub function: String,
    /// What follows its name, such as ` (a.c)`.
    pub(super) note: String,
    /// The costliest of the functions that it sums, in the new build if it is there.
    pub(super) id: Option<FunctionId>,
    /// What tells how many samples the counts rest on.
    pub(super) costs: [i64; 2],
}

/// Which functions to pair, and by what.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Listed {
    InScope(Measure),
    /// Also all that those call, by the self cost that each has below the scope.
    UnderScope,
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
    /// The cost of the code that is counted.
    cost: i64,
    place: Option<(usize, Address)>,
    /// Among the compared functions of its build.
    position: Option<usize>,
}

/// The counts of all functions that share a name, summed by source file.
#[derive(Default)]
struct CountsByFile<'a> {
    old: BTreeMap<&'a str, i64>,
    new: BTreeMap<&'a str, i64>,
    /// Each with whether it is of the new build.
    functions: &'a [(&'a CountedFunction<'a>, bool)],
}

/// Pairs functions in order of name. Unless their values are inclusive costs, they add up to the
/// totals. A pair for which `is_change` is false may be left out.
pub(super) fn pair_functions(
    old: &ProfiledBuild,
    new: &ProfiledBuild,
    listed: Listed,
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
        let mut functions = match listed {
            Listed::InScope(measure) => counted_functions(build, measure, &binary_name),
            Listed::UnderScope => functions_under_scope(build, &binary_name),
        };
        if listed == Listed::InScope(Measure::SelfCost) && is_whole_run {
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
    for (position, function) in build.functions.all.iter().enumerate() {
        if !function.is_in_scope {
            continue;
        }
        let is_unseen = function.row.state == FunctionState::NotSeen;
        let mut counted = CountedFunction::at(build, position, binary_name);
        counted.count = build.value_of(measure, function).or(is_unseen.then_some(0));
        if measure == Measure::InclusiveCost {
            counted.cost = counted.count.unwrap_or(0);
        }
        functions.push(counted);
    }

    for (&(binary, name), &cost) in build.paths.iter().flat_map(|paths| &paths.inlined) {
        functions.push(CountedFunction {
            count: build.follows_inlining(measure).then_some(cost),
            ..CountedFunction::without_row(binary_name(binary), without_clone_suffixes(name), cost)
        });
    }
    functions
}

fn functions_under_scope<'a>(
    build: &'a ProfiledBuild,
    binary_name: &dyn Fn(usize) -> &'a str,
) -> Vec<CountedFunction<'a>> {
    let mut costs = BTreeMap::new();
    for step in build.steps().filter(|step| step.cost > 0) {
        add_to(
            costs.entry((step.position, step.name)).or_default(),
            step.cost,
        );
    }
    let counted = |((position, name), cost): ((Option<usize>, &'a str), i64)| match position {
        Some(position) => CountedFunction {
            count: Some(cost),
            cost,
            ..CountedFunction::at(build, position, binary_name)
        },
        None => CountedFunction::without_row("", name.into(), cost),
    };
    costs.into_iter().map(counted).collect()
}

/// The self cost that is in no function: that of the kernel, say.
fn other_costs<'a>(
    build: &'a ProfiledBuild,
    binary_name: &dyn Fn(usize) -> &'a str,
) -> Vec<CountedFunction<'a>> {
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
        costs.push(CountedFunction::without_row(
            binary_name(index),
            IN_NO_FUNCTION.into(),
            rest,
        ));
    }
    for place in quality::unanalyzed(&build.facts) {
        let name = file_name(&place.name);
        let label = if name.starts_with('[') {
            name.to_owned()
        } else {
            format!("[{name}]")
        };
        costs.push(CountedFunction::without_row(
            "",
            label.into(),
            place.spending.cost,
        ));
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
        let mut counts = CountsByFile {
            functions: namesakes,
            ..CountsByFile::default()
        };
        let mut is_known = [false; 2];
        for &(function, is_new) in namesakes {
            is_known[usize::from(is_new)] |= function.count.is_some();
            if is_new {
                function.add_to(&mut counts.new);
            } else {
                function.add_to(&mut counts.old);
            }
        }
        // Equal counts still change if the runs have unlike divisors or periods.
        if counts.old == counts.new && !counts.old.values().any(|count| is_change([*count; 2])) {
            continue;
        }

        let mut note = "";
        // The totals lack an unknown count too, so the pair stays, and says that it is no fall.
        if is_known[0] != is_known[1] && !counts.old.is_empty() && !counts.new.is_empty() {
            note = HALF_KNOWN;
        }
        if counts.can_pair_by_file() {
            pairs.extend(counts.pair_by_file(note));
        } else {
            pairs.push(counts.pair_sums(note));
        }
    }
    pairs.par_sort_by(|left, right| left.name.cmp(&right.name));
    pairs
}

impl FunctionPair {
    /// Whether one build has the function and no count of it, which then stands as 0.
    pub fn is_half_known(&self) -> bool {
        self.note.contains(HALF_KNOWN)
    }
}

impl<'a> CountedFunction<'a> {
    /// With its self cost as its count.
    fn at(
        build: &'a ProfiledBuild,
        position: usize,
        binary_name: &dyn Fn(usize) -> &'a str,
    ) -> Self {
        let function = &build.functions.all[position];
        Self {
            binary: binary_name(function.binary),
            name: Cow::Borrowed(&function.name),
            file: function.file,
            count: function.row.self_cost,
            cost: function.row.self_cost.unwrap_or(0),
            place: Some((function.binary, function.row.address)),
            position: Some(position),
        }
    }

    fn without_row(binary: &'a str, name: Cow<'a, str>, cost: i64) -> Self {
        Self {
            binary,
            name,
            file: "",
            count: Some(cost),
            cost,
            place: None,
            position: None,
        }
    }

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

    fn pair_by_file(&self, note: &str) -> impl Iterator<Item = FunctionPair> {
        let files: BTreeSet<&str> = self.old.keys().chain(self.new.keys()).copied().collect();
        files.into_iter().map(move |file| {
            let note = if file.is_empty() {
                note.to_owned()
            } else {
                format!("{note} ({file})")
            };
            let counts = [&self.old, &self.new].map(|counts| counts.get(file).copied());
            self.pair_where(|function| function.file == file, counts, note)
        })
    }

    fn pair_sums(&self, note: &str) -> FunctionPair {
        let counts = [&self.old, &self.new]
            .map(|counts| counts.values().copied().reduce(i64::saturating_add));
        self.pair_where(|_| true, counts, note.to_owned())
    }

    fn pair_where(
        &self,
        keep: impl Fn(&CountedFunction) -> bool,
        [old, new]: [Option<i64>; 2],
        note: String,
    ) -> FunctionPair {
        let kept = |side: usize| {
            let all = self.functions.iter();
            all.filter(move |(_, is_new)| usize::from(*is_new) == side)
                .map(|(function, _)| *function)
                .filter(|function| keep(function))
        };
        let costliest = |side: usize| {
            let with_rows = kept(side).filter(|function| function.position.is_some());
            let position = with_rows.max_by_key(|function| function.cost)?.position?;
            Some(FunctionId { side, position })
        };
        let (first, _) = self.functions[0];
        FunctionPair {
            name: first.qualified_name() + &note,
            old,
            new,
            places: kept(1).filter_map(|function| function.place).collect(),
            binary: first.binary.to_owned(),
            function: first.name.to_string(),
            note,
            id: costliest(1).or_else(|| costliest(0)),
            costs: [0, 1].map(|side| total(kept(side).map(|function| function.cost))),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::{CountedFunction, FunctionPair, pair_by_name};

    fn init_in(file: &str, count: Option<i64>) -> CountedFunction<'_> {
        CountedFunction {
            file,
            count,
            ..CountedFunction::without_row("", "init".into(), 0)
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
