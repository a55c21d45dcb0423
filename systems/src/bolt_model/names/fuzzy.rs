//! Matches a profile's names to functions whose names differ only in a suffix that changes from
//! build to build.
//!
//! A profile's `f.llvm.123` may be this binary's `f.llvm.456`. Each such name goes to the function
//! with the same stem that its branches fit best, among those that no other name has claimed.

use std::collections::BTreeMap;

use dynoscope_schemas::{Address, Flow, RecordKind};
use memchr::memmem;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::binary::{Binary, SymbolKind};
use crate::profile::Profile;

/// What follows one of these in a name changes from one build to the next. They are tried in this
/// order.
const VOLATILE_MARKERS: [&str; 4] = [".__uniq.", ".lto_priv.", ".constprop.", ".llvm."];
/// How many functions with the right stem are tried for one name.
const MOST_CANDIDATES: usize = 64;

/// Fills in more of `starts`. Both `names` and `starts` are indexed by the profile's spaces.
pub(super) fn match_remaining(
    binary: &Binary,
    profile: &Profile,
    names: &[Option<&[u8]>],
    starts: &mut [Option<Address>],
) {
    let mut unmatched = unmatched_names(names, starts);
    if unmatched.is_empty() {
        return;
    }
    add_branch_offsets(profile, names, starts, &mut unmatched);

    let functions = functions_by_stem(binary);
    let mut claimed: FxHashSet<Address> = starts.iter().flatten().copied().collect();
    for (name, uses) in unmatched {
        let Some(candidates) = NameStem::of(name).and_then(|stem| functions.get(&stem)) else {
            continue;
        };
        let best = candidates
            .iter()
            .filter(|start| !claimed.contains(start))
            .take(MOST_CANDIDATES)
            .min_by_key(|start| count_misfits(binary, **start, &uses.branch_offsets));
        if let Some(&best) = best {
            claimed.insert(best);
            for space in uses.spaces {
                starts[space] = Some(best);
            }
        }
    }
}

/// The part of a name that stays the same from build to build.
#[derive(PartialEq, Eq, Hash)]
struct NameStem<'a> {
    /// The name up to and including its volatile marker.
    prefix: &'a [u8],
    /// Whether `.cold` follows the marker, so that a cold part is never matched with a function.
    is_cold: bool,
}

impl<'a> NameStem<'a> {
    /// Returns `None` for a name that has no volatile marker.
    fn of(name: &'a [u8]) -> Option<Self> {
        // Most names have no dot, and this is cheaper than looking for each marker.
        memchr::memchr(b'.', name)?;

        let marker_end = VOLATILE_MARKERS
            .iter()
            .find_map(|marker| Some(memmem::find(name, marker.as_bytes())? + marker.len()))?;
        let (prefix, suffix) = name.split_at(marker_end);
        Some(Self {
            prefix,
            is_cold: memmem::find(suffix, b".cold").is_some(),
        })
    }
}

/// Where a profile uses one name.
#[derive(Default)]
struct NameUses {
    spaces: Vec<usize>,
    /// The source of each branch that leaves from this name, as an offset from it.
    branch_offsets: Vec<u64>,
}

/// The names that have a stem but no address yet.
fn unmatched_names<'a>(
    names: &[Option<&'a [u8]>],
    starts: &[Option<Address>],
) -> BTreeMap<&'a [u8], NameUses> {
    let mut unmatched: BTreeMap<&[u8], NameUses> = BTreeMap::new();
    for (space, name) in names.iter().enumerate() {
        if let Some(name) = name
            && starts[space].is_none()
            && NameStem::of(name).is_some()
        {
            unmatched.entry(name).or_default().spaces.push(space);
        }
    }
    unmatched
}

fn add_branch_offsets(
    profile: &Profile,
    names: &[Option<&[u8]>],
    starts: &[Option<Address>],
    unmatched: &mut BTreeMap<&[u8], NameUses>,
) {
    for record in &profile.records {
        let space = record.from.space as usize;
        if record.kind == RecordKind::Branch
            && starts[space].is_none()
            && let Some(name) = names[space]
            && let Some(uses) = unmatched.get_mut(name)
        {
            uses.branch_offsets.push(record.from.offset);
        }
    }
}

fn functions_by_stem(binary: &Binary) -> FxHashMap<NameStem<'_>, Vec<Address>> {
    let symbols = binary.symbols();
    let mut functions: FxHashMap<NameStem, Vec<Address>> = FxHashMap::default();
    for symbol in symbols.all() {
        if symbol.kind == SymbolKind::Function
            && let Some(stem) = NameStem::of(symbols.name(symbol))
        {
            functions.entry(stem).or_default().push(symbol.address);
        }
    }
    functions
}

/// How many of the offsets do not hit a branch, call or return in the function at `start`.
fn count_misfits(binary: &Binary, start: Address, branch_offsets: &[u64]) -> usize {
    let is_transfer = |offset: u64| {
        binary
            .decode_at(start + offset)
            .is_some_and(|instruction| instruction.flow() != Flow::Next)
    };
    branch_offsets
        .iter()
        .filter(|offset| !is_transfer(**offset))
        .count()
}
