//! Turns a YAML profile into records.

use std::path::Path;

use dynoscope_schemas::{ProfileKind, RecordKind};
use rustc_hash::FxHashMap;

use super::document::{self, Document, YamlBlock, YamlBranch, YamlFunction};
use super::places::BlockPlaces;
use crate::core::{Error, Result};
use crate::profile::model::{Location, Record, Recording, Spaces, saturate};

const ENTRY_BLOCK: u32 = 0;

/// The start of each function, by its id.
type FunctionStarts = FxHashMap<u32, Location>;

pub fn read(text: &[u8], recording: &mut Recording) -> Result<()> {
    let path = Path::new(&recording.source.path);
    let Document { header, functions } = document::parse(path, text)?;
    if header.dfs_order != Some(false) {
        let cause = "its blocks are numbered depth-first (dfs-order)";
        let remedy = "write it again with `llvm-bolt -w` from LLVM 17 or later, or use the .fdata";
        return Err(Error::in_file(path, cause, remedy));
    }
    recording.source.event = header.profile_events.filter(|events| !events.is_empty());

    let starts = intern_function_starts(&functions, &mut recording.spaces);
    if header.profile_flags.iter().any(|flag| flag == "sample") {
        recording.source.kind = Some(ProfileKind::PlainSamples);
        add_samples(&functions, recording);
    } else {
        add_branches(&functions, &starts, recording);
        add_entries_from_outside(&functions, &starts, recording);
    }
    recording.derive_basis();
    Ok(())
}

fn intern_function_starts(functions: &[YamlFunction], spaces: &mut Spaces) -> FunctionStarts {
    let mut starts = FunctionStarts::default();
    starts.reserve(functions.len());
    for function in functions {
        let space = spaces.symbol(function.name.as_bytes());
        starts.insert(function.id, Location { space, offset: 0 });
    }
    starts
}

fn add_samples(functions: &[YamlFunction], recording: &mut Recording) {
    for function in functions {
        let places = BlockPlaces::of(function, &mut recording.spaces);
        for block in &function.blocks {
            let record = Record::at(
                RecordKind::Sample,
                places.start_of(block.id),
                saturate(block.samples),
            );
            recording.records.push(record);
        }
    }
}

fn add_branches(functions: &[YamlFunction], starts: &FunctionStarts, recording: &mut Recording) {
    for function in functions {
        let places = BlockPlaces::of(function, &mut recording.spaces);
        for block in &function.blocks {
            add_block_branches(block, &places, starts, &mut recording.records);
        }
    }
}

fn add_block_branches(
    block: &YamlBlock,
    places: &BlockPlaces,
    starts: &FunctionStarts,
    records: &mut Vec<Record>,
) {
    for edge in &block.successors {
        let from = places.branch_of(block.id);
        let to = places.start_of(edge.target_block);
        records.push(branch_record(from, to, edge));
    }
    for call in &block.calls {
        let from = places.offset_in(block.id, call.call_offset);
        // The profile does not say where a secondary entry point is.
        let to = match starts.get(&call.callee) {
            Some(start) if call.entry_point == 0 => *start,
            _ => Location::OUTSIDE,
        };
        records.push(branch_record(from, to, call));
    }
}

fn branch_record(from: Location, to: Location, branch: &YamlBranch) -> Record {
    Record::branch(
        from,
        to,
        saturate(branch.count),
        saturate(branch.mispredicts),
    )
}

/// Adds a branch from outside for the executions of each function that no call or edge explains.
fn add_entries_from_outside(
    functions: &[YamlFunction],
    starts: &FunctionStarts,
    recording: &mut Recording,
) {
    let explained = count_explained_entries(functions);
    for function in functions {
        let explained = explained.get(&function.id).copied().unwrap_or(0);
        let count = saturate(function.executions.saturating_sub(explained));
        let record = Record::new(
            RecordKind::Branch,
            Location::OUTSIDE,
            starts[&function.id],
            count,
        );
        recording.records.push(record);
    }
}

/// For each function's id, the calls to it plus the edges that loop back to its entry block.
fn count_explained_entries(functions: &[YamlFunction]) -> FxHashMap<u32, u64> {
    let mut totals = FxHashMap::<u32, u64>::default();
    let mut add = |function_id, count| {
        let total = totals.entry(function_id).or_default();
        *total = total.saturating_add(count);
    };

    for function in functions {
        for block in &function.blocks {
            for edge in block
                .successors
                .iter()
                .filter(|edge| edge.target_block == ENTRY_BLOCK)
            {
                add(function.id, edge.count);
            }
            for call in &block.calls {
                add(call.callee, call.count);
            }
        }
    }
    totals
}
