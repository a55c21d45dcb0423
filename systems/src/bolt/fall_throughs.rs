//! Counts how often control ran on from each of BOLT's blocks into the next.
//!
//! No profile records that as a branch. perf2bolt takes it from the runs between branches. A
//! callgrind profile has no runs, but a count for each instruction, which tells the same.

use dynoscope_schemas::{Address, Basis, BranchRecord, Function, RecordKind, RunEntry};

use crate::bolt_model::graph::BoltGraph;

pub struct FallThroughs {
    /// By block, for all but the last. Empty if BOLT builds no graph.
    pub into_next_block: Vec<i64>,
    /// Executions of the first block that no branch explains. callgrind records no call to a signal
    /// handler or to a thread's first function.
    pub unexplained_entries: i64,
}

impl FallThroughs {
    pub fn count(graph: &BoltGraph, records: &[&BranchRecord]) -> Self {
        let unexplained = executions_without_branch(graph, records);
        let of_first_block = unexplained.first().copied().unwrap_or(0).max(0);
        let into_next_block = if graph.has_graph {
            count_by_block(graph, records, &unexplained)
        } else {
            Vec::new()
        };
        Self {
            into_next_block,
            unexplained_entries: of_first_block.try_into().unwrap_or(0),
        }
    }
}

/// For each of the sorted `starts` in a part: how often control ran on into it from the one before.
pub fn into_starts(part: &Function, records: &[&BranchRecord], starts: &[Address]) -> Vec<i64> {
    // As differences from the count before, so that a long run costs no more than a short one.
    let mut changes = vec![0_i128; starts.len() + 1];
    let before = |address| starts.partition_point(|start| *start < address);
    let up_to = |address| starts.partition_point(|start| *start <= address);
    for record in records {
        let Some(to) = record.to.here().filter(|to| part.contains(*to)) else {
            continue;
        };
        let count = i128::from(record.count);
        let (first, count) = match (record.kind, record.basis, record.from.here()) {
            (RecordKind::Run, _, Some(from)) if part.contains(from) => (up_to(from), count),
            (RecordKind::Instruction, ..) => (before(to), count),
            (RecordKind::Branch, Basis::Instructions, _) => (before(to), -count),
            _ => continue,
        };
        if first < up_to(to) {
            changes[first] += count;
            changes[up_to(to)] -= count;
        }
    }

    let mut counts = Vec::with_capacity(starts.len());
    let mut count = 0;
    for change in &changes[..starts.len()] {
        count += change;
        counts.push(count.max(0).try_into().unwrap_or(i64::MAX));
    }
    counts
}

/// By block: its executions less the branches to it. Empty unless the profile counts instructions.
fn executions_without_branch(graph: &BoltGraph, records: &[&BranchRecord]) -> Vec<i128> {
    let mut counts = Vec::new();
    for record in records {
        if record.basis != Basis::Instructions {
            continue;
        }
        counts.resize(graph.blocks.len(), 0);

        // A landing pad is reached by unwinding, which is neither a branch nor a fall-through.
        if let Some(to) = record.to.here()
            && let Some(block) = graph.block_at(to)
            && graph.start_of(block) == to
            && !graph.blocks[block].is_landing_pad
        {
            if record.kind == RecordKind::Instruction {
                counts[block] += i128::from(record.count);
            } else {
                counts[block] -= i128::from(record.count);
            }
        }
    }
    counts
}

fn count_by_block(graph: &BoltGraph, records: &[&BranchRecord], unexplained: &[i128]) -> Vec<i64> {
    let chains = number_chains(graph);
    let changes = changes_in_open_runs(graph, records, &chains);

    let mut counts = vec![0; graph.blocks.len().saturating_sub(1)];
    let mut open_runs = 0;
    for (block, count) in counts.iter_mut().enumerate() {
        let next = block + 1;
        open_runs += changes[block];
        if chains[block] == chains[next] {
            let without_branch = unexplained.get(next).copied().unwrap_or(0).max(0);
            *count = (open_runs + without_branch).try_into().unwrap_or(i64::MAX);
        }
    }
    counts
}

/// By block: the number of its chain. In a chain, each block has an edge to the one after it.
fn number_chains(graph: &BoltGraph) -> Vec<usize> {
    let mut chains = Vec::with_capacity(graph.blocks.len());
    let mut chain = 0;
    for (index, block) in graph.blocks.iter().enumerate() {
        chains.push(chain);
        if !block.successors.contains(&(index + 1)) {
            chain += 1;
        }
    }
    chains
}

/// By block: the runs that start in it, less those that end in it. Keeping only these differences
/// makes a long run cost no more than a short one.
fn changes_in_open_runs(
    graph: &BoltGraph,
    records: &[&BranchRecord],
    chains: &[usize],
) -> Vec<i128> {
    let mut changes = vec![0; graph.blocks.len()];
    for record in records {
        // perf2bolt drops the whole of a run that crosses from one chain to another.
        if record.kind == RecordKind::Run
            && let Some((first, last)) = first_and_last_block(graph, record)
            && chains[first] == chains[last]
        {
            changes[first] += i128::from(record.count);
            changes[last] -= i128::from(record.count);
        }
    }
    changes
}

fn first_and_last_block(graph: &BoltGraph, run: &BranchRecord) -> Option<(usize, usize)> {
    let start = run.from.here()?;
    let end = run.to.here()?;
    if start > end {
        return None;
    }
    let first = graph.block_at(start)?;
    let last = graph.block_at(end)?;

    // A run that resumes after a call also covers the edge from that call's block.
    let follows_call = first > 0
        && start == graph.start_of(first)
        && graph.last_instruction(first - 1).flow().is_call();
    if follows_call && is_entered_by_return(graph, first, run.entry) {
        Some((first - 1, last))
    } else {
        Some((first, last))
    }
}

fn is_entered_by_return(graph: &BoltGraph, block: usize, entry: RunEntry) -> bool {
    let block = &graph.blocks[block];
    match entry {
        RunEntry::Inside => false,
        RunEntry::Outside => !block.is_entry && !block.is_landing_pad,
        RunEntry::Return => true,
    }
}
