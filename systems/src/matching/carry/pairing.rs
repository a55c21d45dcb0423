//! Finds each function of the old build in the new one.
//!
//! Each pass looks only at what the earlier ones left: first at names, then at code that is the
//! same, then at the callees of functions that are paired, and last at code that is alike.

use std::hash::Hash;

use dynoscope_schemas::{FunctionId, FunctionKind};
use rayon::prelude::*;
use rustc_hash::FxHashMap;

use super::features::{function_features, likeness};
use super::old::OldFunction;
use super::shape;
use crate::binary::Binary;
use crate::code::Code;
use crate::matching::names::{LastingName, source_file_name};

/// Smaller functions, in bytes, are too often of one shape by chance to be paired by that alone.
const LEAST_DISTINCT_SIZE: u32 = 24;
/// How alike two functions must be, 0 to 1, if their names or their callers suggest the pair.
const LIKENESS_WITH_HINT: f64 = 0.4;
const LIKENESS_ALONE: f64 = 0.7;
/// How many pairs one search for the most alike may compare. The hottest functions go first.
const MOST_COMPARISONS: usize = 2_000_000;

pub struct Pairing {
    new_of_old: Vec<Option<FunctionId>>,
    old_of_new: Vec<Option<FunctionId>>,
}

impl Pairing {
    pub fn find(old: &Binary, new: &Binary, ran: &[OldFunction]) -> Self {
        let mut finder = PairFinder {
            old,
            new,
            pairing: Self {
                new_of_old: vec![None; old.functions().len()],
                old_of_new: vec![None; new.functions().len()],
            },
        };
        finder.pair_by_name();

        let mut hottest_first: Vec<(f64, FunctionId)> =
            ran.iter().map(|old| (old.weight(), old.id)).collect();
        hottest_first.sort_by(|left, right| right.0.total_cmp(&left.0));
        let ran: Vec<FunctionId> = hottest_first.into_iter().map(|(_, id)| id).collect();
        if ran.iter().any(|id| finder.pairing.new_of(*id).is_none()) {
            finder.pair_by_code(&ran);
        }
        finder.pairing
    }

    pub fn new_of(&self, old: FunctionId) -> Option<FunctionId> {
        self.new_of_old[old.index()]
    }

    pub fn old_of(&self, new: FunctionId) -> Option<FunctionId> {
        self.old_of_new[new.index()]
    }

    fn add(&mut self, old: FunctionId, new: FunctionId) {
        self.new_of_old[old.index()] = Some(new);
        self.old_of_new[new.index()] = Some(old);
    }
}

struct PairFinder<'a> {
    old: &'a Binary,
    new: &'a Binary,
    pairing: Pairing,
}

/// The functions of both builds that have something in common, in address order.
#[derive(Default)]
struct Group {
    olds: Vec<FunctionId>,
    news: Vec<FunctionId>,
}

impl PairFinder<'_> {
    fn pair_by_name(&mut self) {
        self.pair_sole(|binary, id| {
            let name = LastingName::of(binary, id)?;
            Some(shape::hash_of((
                name.stem,
                name.clone_kinds,
                file_of(binary, id),
            )))
        });
        self.pair_sole(|binary, id| Some((stem_of(binary, id)?, file_of(binary, id))));
        self.pair_sole(stem_of);
        self.pair_by_aliases();
        self.pair_in_order(|binary, id| Some((stem_of(binary, id)?, shape_of(binary, id))));
    }

    /// Which of its symbols names a function can differ between builds.
    fn pair_by_aliases(&mut self) {
        let [olds, _] = self.unpaired();
        for old in olds {
            let symbols = self.old.symbols_of(self.old.function(old)).iter();
            let names = symbols.map(|symbol| self.old.symbols().name(symbol));
            let mut news: Vec<FunctionId> = names
                .flat_map(|name| self.new.symbols().named(name))
                .filter_map(|symbol| Some(self.new.function_at(symbol.address)?.owner))
                .collect();
            news.dedup();
            if let [new] = news[..]
                && self.pairing.old_of(new).is_none()
            {
                self.pairing.add(old, new);
            }
        }
    }

    /// `ran` lists old functions, the hottest first.
    fn pair_by_code(&mut self, ran: &[FunctionId]) {
        for Group { olds, news } in self.groups(stem_of) {
            self.pair_most_alike(&olds, &news, LIKENESS_WITH_HINT);
        }
        self.pair_in_order(|binary, id| {
            let is_distinct = binary.function(id).size >= LEAST_DISTINCT_SIZE;
            (is_distinct || !binary.has_name(id)).then(|| shape_of(binary, id))
        });
        self.pair_callees(ran.to_vec());

        let [_, news] = self.unpaired();
        let newly_paired = self.pair_most_alike(ran, &news, LIKENESS_ALONE);
        self.pair_callees(newly_paired);
    }

    fn pair_sole<Key: Hash + Eq + Send>(
        &mut self,
        key_of: impl Fn(&Binary, FunctionId) -> Option<Key> + Sync,
    ) {
        for group in self.groups(key_of) {
            if let ([old], [new]) = (&group.olds[..], &group.news[..]) {
                self.pairing.add(*old, *new);
            }
        }
    }

    /// Linkers keep the order of functions, so groups of one size line up.
    fn pair_in_order<Key: Hash + Eq + Send>(
        &mut self,
        key_of: impl Fn(&Binary, FunctionId) -> Option<Key> + Sync,
    ) {
        for Group { olds, news } in self.groups(key_of) {
            if olds.len() == news.len() {
                for (old, new) in olds.into_iter().zip(news) {
                    self.pairing.add(old, new);
                }
            }
        }
    }

    /// Pairs the functions that paired ones call or refer to, and then theirs.
    fn pair_callees(&mut self, mut callers: Vec<FunctionId>) {
        while let Some(caller) = callers.pop() {
            let Some(new_caller) = self.pairing.new_of(caller) else {
                continue;
            };
            let mut olds = callees_of(self.old, caller);
            olds.retain(|old| self.pairing.new_of(*old).is_none());
            if !olds.is_empty() {
                let news = callees_of(self.new, new_caller);
                callers.extend(self.pair_most_alike(&olds, &news, LIKENESS_WITH_HINT));
            }
        }
    }

    /// Returns the old functions that it pairs.
    fn pair_most_alike(
        &mut self,
        olds: &[FunctionId],
        news: &[FunctionId],
        least_likeness: f64,
    ) -> Vec<FunctionId> {
        let describe = |binary, id: &FunctionId| (*id, function_features(binary, *id));
        let mut olds = olds.to_vec();
        olds.retain(|old| self.pairing.new_of(*old).is_none());
        olds.truncate((MOST_COMPARISONS / news.len().max(1)).max(1));
        if olds.is_empty() {
            return Vec::new();
        }
        let news = news
            .par_iter()
            .filter(|new| self.pairing.old_of(**new).is_none());
        let news: Vec<_> = news.map(|id| describe(self.new, id)).collect();

        let compare_with_all = |old| {
            let (old, old_features) = describe(self.old, old);
            news.iter()
                .map(move |(new, features)| (likeness(&old_features, features), old, *new))
                .filter(|(likeness, ..)| *likeness >= least_likeness)
        };
        let mut candidates: Vec<_> = olds.par_iter().flat_map_iter(compare_with_all).collect();
        candidates.sort_by(|left, right| right.0.total_cmp(&left.0));

        let mut paired = Vec::new();
        for (_, old, new) in candidates {
            if self.pairing.new_of(old).is_none() && self.pairing.old_of(new).is_none() {
                self.pairing.add(old, new);
                paired.push(old);
            }
        }
        paired
    }

    /// The unpaired functions by key, where both builds have some.
    fn groups<Key: Hash + Eq + Send>(
        &self,
        key_of: impl Fn(&Binary, FunctionId) -> Option<Key> + Sync,
    ) -> Vec<Group> {
        let with_keys = |binary, ids: Vec<FunctionId>| -> Vec<(Key, FunctionId)> {
            let keyed = |id| Some((key_of(binary, id)?, id));
            ids.into_par_iter().filter_map(keyed).collect()
        };
        let [olds, news] = self.unpaired();
        let mut groups: FxHashMap<Key, Group> = FxHashMap::default();
        for (key, id) in with_keys(self.old, olds) {
            groups.entry(key).or_default().olds.push(id);
        }
        for (key, id) in with_keys(self.new, news) {
            groups.entry(key).and_modify(|group| group.news.push(id));
        }
        let groups = groups.into_values();
        groups.filter(|group| !group.news.is_empty()).collect()
    }

    /// Of the old build and of the new. A cold part goes with its parent.
    fn unpaired(&self) -> [Vec<FunctionId>; 2] {
        let sides = [
            (self.old, &self.pairing.new_of_old),
            (self.new, &self.pairing.old_of_new),
        ];
        sides.map(|(binary, partners)| {
            let functions = binary.functions().iter();
            functions
                .filter(|function| function.kind != FunctionKind::ColdPart)
                .map(|function| function.id)
                .filter(|id| partners[id.index()].is_none())
                .collect()
        })
    }
}

fn stem_of(binary: &Binary, id: FunctionId) -> Option<u64> {
    Some(shape::hash_of(LastingName::of(binary, id)?.stem))
}

fn file_of(binary: &Binary, id: FunctionId) -> u64 {
    shape::hash_of(source_file_name(binary.symbol_file(id).as_deref(), None))
}

fn shape_of(binary: &Binary, id: FunctionId) -> u64 {
    shape::of_function(binary, &Code::decode(binary, id))
}

fn callees_of(binary: &Binary, caller: FunctionId) -> Vec<FunctionId> {
    let code = Code::decode(binary, caller);
    let addresses = code
        .iter()
        .filter_map(|one| one.target().or(one.reference()));
    let mut callees: Vec<FunctionId> = addresses
        .filter_map(|address| Some(binary.function_at(address)?.owner))
        .filter(|callee| *callee != caller)
        .collect();
    callees.sort_unstable();
    callees.dedup();
    callees
}
