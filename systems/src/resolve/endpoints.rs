//! Turns a profile's records, whose locations are offsets in named spaces, into records of one
//! binary's addresses.

use std::ops::Range;

use dynoscope_schemas::{Address, BranchRecord, Endpoint, RunEntry};
use rayon::prelude::*;

use super::BoundProfile;
use crate::binary::Binary;
use crate::bolt_model::graph::numbered_blocks;
use crate::bolt_model::names;
use crate::profile::model::{BlockExtent, BlockOffset, Location, Record, Space};
use crate::profile::yaml;

#[derive(Clone, Copy)]
pub struct ResolvedRecord {
    pub record: BranchRecord,
    /// The position of its profile among the run's sources.
    pub source: u32,
}

/// The records that touch one of the run's binaries, in [`address_order`] of their sources.
pub fn resolve(bound: &BoundProfile, binary_index: usize) -> Vec<ResolvedRecord> {
    let records = &bound.profile.records;
    let spaces = ResolvedSpaces::new(bound, binary_index);
    let is_in_binary = |location: Location| bound.owner(location.space) == Some(binary_index);

    // Sorting keys moves a quarter of the bytes that sorting records would.
    let mut order: Vec<(u64, usize)> = records
        .par_iter()
        .enumerate()
        .filter(|(_, record)| {
            record.belongs(is_in_binary) && !spaces.is_edge_into_tail_call(record)
        })
        .map(|(position, record)| (address_order(spaces.endpoint(record.from)), position))
        .collect();
    order.par_sort_unstable_by_key(|(key, _)| *key);

    order
        .into_par_iter()
        .map(|(_, position)| resolve_record(bound, &spaces, &records[position]))
        .collect()
}

/// Gives a location that is a symbol and an offset, as in `.fdata`, its address as its offset. One
/// that the binary lacks is outside.
pub fn with_addresses(bound: &BoundProfile) -> impl Fn(Location) -> Location {
    let spaces = &bound.profile.spaces;
    let is_symbol = |space: &Space| matches!(space, Space::Symbol(_));
    // A profile of symbols is of one binary.
    let has_symbols = bound.binaries.len() == 1 && spaces.all().iter().any(is_symbol);
    let resolved = has_symbols.then(|| ResolvedSpaces::new(bound, 0));
    move |location| match &resolved {
        Some(resolved) if is_symbol(spaces.get(location.space)) => {
            let address = resolved.endpoint(location).here();
            address.map_or(Location::OUTSIDE, |Address(offset)| Location {
                offset,
                ..location
            })
        }
        _ => location,
    }
}

/// A key that sorts by address, with all that lies outside the binary last.
pub fn address_order(endpoint: Endpoint) -> u64 {
    endpoint.here().map_or(u64::MAX, |address| address.0)
}

fn resolve_record(
    bound: &BoundProfile,
    spaces: &ResolvedSpaces,
    unresolved: &Record,
) -> ResolvedRecord {
    let binary = spaces.binary;
    let mut record = BranchRecord::new(
        unresolved.kind,
        unresolved.basis,
        spaces.endpoint(unresolved.from),
        spaces.endpoint(unresolved.to),
        unresolved.count,
    );
    record.mispredicts = unresolved.mispredicts;
    record.cost = unresolved.cost;

    // YAML names no PLT stub and no secondary entry, but a direct call says where it goes.
    if record.to == Endpoint::Outside
        && bound.profile.sources[unresolved.source as usize].format == yaml::FORMAT
        && let Some(call) = record.from.here().and_then(|from| binary.decode_at(from))
        && let Some(callee) = call.target()
    {
        record.to = Endpoint::Here(callee);
    }

    if unresolved.origin != unresolved.from {
        record.entry = run_entry(binary, spaces.endpoint(unresolved.origin), record.from);
    }
    ResolvedRecord {
        record,
        source: unresolved.source,
    }
}

/// How a run that begins at `start` was entered, given the branch at `origin` that led there.
fn run_entry(binary: &Binary, origin: Endpoint, start: Endpoint) -> RunEntry {
    let Some(origin) = origin.here() else {
        return RunEntry::Outside;
    };
    let function = start.here().and_then(|start| binary.function_before(start));
    if function.is_some_and(|function| function.contains(origin)) {
        return RunEntry::Inside;
    }
    // Nothing returns to a function's first instruction, so the origin's page need not be read.
    let starts_function = function.map(|function| function.address) == start.here();
    if !starts_function && binary.is_return(origin) {
        RunEntry::Return
    } else {
        RunEntry::Outside
    }
}

/// What the offsets in one space of the profile mean for this binary.
enum ResolvedSpace {
    Outside,
    OtherBinary,
    LinkAddresses,
    Symbol(Range<Address>),
    /// The first and last instruction of each of BOLT's blocks.
    Blocks(Vec<(Address, Address)>),
    BlockEnds(Range<Address>),
    /// A name that the binary does not have.
    Unknown,
}

struct ResolvedSpaces<'a> {
    binary: &'a Binary,
    by_id: Vec<ResolvedSpace>,
}

impl<'a> ResolvedSpaces<'a> {
    fn new(bound: &'a BoundProfile, binary_index: usize) -> Self {
        let binary = &bound.binaries[binary_index];
        let symbol_ranges = names::resolve_all(binary, &bound.profile);
        let spaces = bound.profile.spaces.all().par_iter().zip(symbol_ranges);
        let resolved = spaces.enumerate().map(|(id, (space, symbol_range))| {
            let is_in_binary = bound.owner(id as u32) == Some(binary_index);
            if is_in_binary || *space == Space::Outside {
                resolve_space(binary, space, symbol_range)
            } else {
                ResolvedSpace::OtherBinary
            }
        });
        Self {
            binary,
            by_id: resolved.collect(),
        }
    }

    /// Whether a record is BOLT's edge from a tail call to the block that it made for that call.
    fn is_edge_into_tail_call(&self, record: &Record) -> bool {
        if !matches!(
            self.by_id[record.from.space as usize],
            ResolvedSpace::BlockEnds(_)
        ) {
            return false;
        }
        let Some(from) = self.endpoint(record.from).here() else {
            return false;
        };
        let is_loop = || {
            self.binary
                .decode_at(from)
                .is_some_and(|branch| branch.target() == Some(from))
        };
        self.endpoint(record.to).here() == Some(from) && !is_loop()
    }

    fn endpoint(&self, Location { space, offset }: Location) -> Endpoint {
        let address = match &self.by_id[space as usize] {
            ResolvedSpace::Outside => return Endpoint::Outside,
            ResolvedSpace::OtherBinary => return Endpoint::other(space, offset),
            ResolvedSpace::LinkAddresses => Some(Address(offset)),
            ResolvedSpace::Symbol(range) if offset < range.end - range.start => {
                Some(range.start + offset)
            }
            ResolvedSpace::Blocks(blocks) => address_in_blocks(blocks, BlockOffset::unpack(offset)),
            ResolvedSpace::BlockEnds(range) => {
                end_of_block(self.binary, range, BlockExtent::unpack(offset))
            }
            ResolvedSpace::Symbol(_) | ResolvedSpace::Unknown => None,
        };
        address.map_or(Endpoint::unresolved(space), Endpoint::Here)
    }
}

fn resolve_space(
    binary: &Binary,
    space: &Space,
    symbol_range: Option<Range<Address>>,
) -> ResolvedSpace {
    match (space, symbol_range) {
        (Space::Outside, _) => ResolvedSpace::Outside,
        (Space::Link | Space::Object(_), _) => ResolvedSpace::LinkAddresses,
        (Space::Symbol(_), Some(range)) => ResolvedSpace::Symbol(range),
        (Space::BlockEnds(_), Some(range)) => ResolvedSpace::BlockEnds(range),
        (Space::Blocks { count, .. }, Some(range)) => numbered_blocks(binary, range.start, *count)
            .map_or(ResolvedSpace::Unknown, ResolvedSpace::Blocks),
        _ => ResolvedSpace::Unknown,
    }
}

fn address_in_blocks(blocks: &[(Address, Address)], place: BlockOffset) -> Option<Address> {
    let (first, last) = *blocks.get(place.block as usize)?;
    match place.offset {
        Some(offset) => Some(first + u64::from(offset)),
        None => Some(last),
    }
}

/// The first instruction of a block that ends a block, or else its last.
fn end_of_block(binary: &Binary, function: &Range<Address>, block: BlockExtent) -> Option<Address> {
    let limit = function.end.min(function.start + u64::from(block.limit));
    let mut address = function.start + u64::from(block.start);
    while address < limit {
        let instruction = binary.decode_at(address)?;
        if instruction.flow().ends_block() || instruction.end() >= limit {
            return Some(address);
        }
        address = instruction.end();
    }
    None
}
