//! Finds the line of a loop's own statement.
//!
//! Any one instruction of a loop may come from a helper that was inlined into it. So the statement is
//! in the innermost function that holds all of the loop, on a line that decides whether it goes on.

use dynoscope_schemas::{Block, EdgeKind, Edges};

use super::Loops;
use crate::analysis::source::{SourceFrame, SourceLines};

/// An inline chain, innermost first.
type Chain<'a> = &'a [SourceFrame];

#[derive(Clone, Default)]
struct LoopSource<'a> {
    /// How many inlined calls lead to all of its code, and one chain that passes through them.
    shared: Option<(usize, Chain<'a>)>,
    /// Those of the branches that leave it, or go round again.
    branches: Vec<Chain<'a>>,
}

/// In the order of the loops.
pub fn statements<'a>(
    loops: &Loops,
    blocks: &[&Block],
    edges: &Edges,
    lines: &'a SourceLines,
) -> Vec<Option<&'a SourceFrame>> {
    let mut sources = vec![LoopSource::default(); loops.len()];
    for (position, block) in blocks.iter().enumerate() {
        if let Some(innermost) = loops.position_around(position) {
            let ranges = lines.within(block.address..block.address + u64::from(block.size));
            for range in ranges
                .iter()
                .filter(|range| range.frames[0].line().is_some())
            {
                sources[innermost].hold(range.frames.len() - 1, &range.frames);
            }
        }
    }
    for (inner, found) in loops.iter().enumerate() {
        if let Some((outer, (calls, chain))) = found.parent.zip(sources[inner].shared) {
            sources[outer].hold(calls, chain);
        }
    }

    for edge in edges.iter().filter(|edge| edge.kind != EdgeKind::Exception) {
        let (from, to) = (edge.from as usize, edge.to as usize);
        let Some(position) = loops.position_around(from) else {
            continue;
        };
        let stays = loops.positions_around(to).any(|around| around == position);
        if !stays || blocks[to].address == loops[position].address {
            let branch = lines.at(blocks[from].address + u64::from(blocks[from].size - 1));
            sources[position]
                .branches
                .extend(branch.map(|range| &range.frames[..]));
        }
    }
    sources.iter().map(LoopSource::statement).collect()
}

impl<'a> LoopSource<'a> {
    /// Adds code that lies below the outermost `calls` frames of a chain.
    fn hold(&mut self, calls: usize, chain: Chain<'a>) {
        let (known_calls, known) = self.shared.unwrap_or((calls, chain));
        let pairs = known.iter().rev().zip(chain.iter().rev());
        // One line may call two functions.
        let same_calls = pairs
            .clone()
            .zip(pairs.skip(1))
            .take_while(|(call, callee)| {
                call.0 == call.1 && callee.0.function() == callee.1.function()
            });
        self.shared = Some((same_calls.count().min(calls).min(known_calls), known));
    }

    fn statement(&self) -> Option<&'a SourceFrame> {
        let (calls, any_chain) = self.shared?;
        // A loop of a library's is that of the line that calls it.
        let is_own = |depth: &usize| {
            let frame = &any_chain[any_chain.len() - 1 - depth];
            !frame.compiled_file().is_library
        };
        let depth = (0..=calls).rev().find(is_own).unwrap_or(0);
        let frame_of = |chain: &Chain<'a>| {
            chain
                .iter()
                .rev()
                .nth(depth)
                .filter(|frame| frame.line().is_some())
        };
        if depth < calls {
            return frame_of(&any_chain);
        }

        // A loop's statement comes before any `break` in its body.
        let deciding = self.branches.iter().filter_map(frame_of);
        deciding
            .min_by_key(|frame| frame.line())
            .or(frame_of(&any_chain))
    }
}
