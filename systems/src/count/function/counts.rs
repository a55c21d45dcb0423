//! The result of counting a function, held until all functions agree and it can be stored.

use dynoscope_schemas::{
    Block, BlockCounts, Counters, DynoStats, Edges, Evidence, FunctionId, Hits,
};

use super::balance::BalanceByBasis;
use super::profile::ShapedBlock;
use super::spans::Span;
use super::unfinished::Unfinished;

/// The counts of one function, except for its edges and steps, which are written in place.
pub struct FunctionCounts {
    pub hits: Hits,
    /// The blocks that ran, sorted by the position of their first instruction.
    blocks: Vec<(u32, BlockCounts)>,
    /// The evidence for the zero of the other blocks.
    evidence: Evidence,
    /// The code that ran.
    pub spans: Vec<Span>,
    /// Filled in only where the function has no blocks to hold its counts.
    pub(super) sums: Counters,
    pub balances: BalanceByBasis,
    pub unfinished: Unfinished,
}

impl FunctionCounts {
    /// Gives every block and edge a count of 0, which with [`Evidence::Unknown`] means unknown.
    pub fn zero(hits: Hits, evidence: Evidence, edges: &mut Edges) -> Self {
        for edge in &mut edges.0 {
            edge.executions = 0;
            edge.mispredicts = 0;
            edge.evidence = evidence;
        }
        Self {
            hits,
            blocks: Vec::new(),
            evidence,
            spans: Vec::new(),
            sums: Counters::ZERO,
            balances: BalanceByBasis::default(),
            unfinished: Unfinished::default(),
        }
    }

    /// Those of a function without blocks.
    pub fn dyno_stats(&self) -> DynoStats {
        match self.evidence {
            Evidence::Unknown => DynoStats::UNKNOWN,
            _ => DynoStats::known(self.sums.clone()),
        }
    }

    /// Blocks must be pushed in their order.
    pub fn push_block(&mut self, block: &Block, counts: BlockCounts) {
        self.blocks.push((first_position(block), counts));
    }

    /// Takes the counts of all blocks, and keeps only those that are not zero.
    pub(super) fn set_blocks(&mut self, blocks: &[ShapedBlock], block_counts: Vec<BlockCounts>) {
        let zero = BlockCounts::whole(0, self.evidence);
        for (block, counts) in blocks.iter().zip(block_counts) {
            if counts != zero {
                self.push_block(block.block, counts);
            }
        }
        self.blocks.shrink_to_fit();
    }

    #[inline]
    pub fn of_block(&self, block: &Block) -> BlockCounts {
        let search = self
            .blocks
            .binary_search_by_key(&first_position(block), |&(position, _)| position);
        let Ok(index) = search else {
            return BlockCounts::whole(0, self.evidence);
        };
        let (_, counts) = self.blocks[index];
        counts
    }
}

#[inline]
fn first_position(block: &Block) -> u32 {
    block.instructions().start as u32
}

/// The counts of a binary's decoded functions.
pub struct CountsByFunction {
    /// Boxed, since most functions of a large binary are not decoded.
    by_id: Vec<Option<Box<FunctionCounts>>>,
}

impl CountsByFunction {
    pub fn new(functions: usize) -> Self {
        Self {
            by_id: (0..functions).map(|_| None).collect(),
        }
    }

    #[inline]
    pub fn get(&self, function: FunctionId) -> Option<&FunctionCounts> {
        self.by_id[function.index()].as_deref()
    }

    /// Sets a function's counts, in place of any that it had.
    pub fn insert(&mut self, function: FunctionId, counts: Box<FunctionCounts>) {
        self.by_id[function.index()] = Some(counts);
    }

    pub fn extend(&mut self, functions: Vec<(FunctionId, Box<FunctionCounts>)>) {
        for (function, counts) in functions {
            self.insert(function, counts);
        }
    }

    pub fn change_evidence(&mut self, change: impl Fn(&mut Evidence)) {
        for counts in self.by_id.iter_mut().flatten() {
            change(&mut counts.evidence);
            for (_, block) in &mut counts.blocks {
                change(&mut block.evidence);
            }
        }
    }

    /// In address order.
    pub fn iter(&self) -> impl Iterator<Item = (FunctionId, &FunctionCounts)> {
        let ids = (0..).map(FunctionId);
        ids.zip(&self.by_id)
            .filter_map(|(id, counts)| Some((id, counts.as_deref()?)))
    }

    pub fn spans(&self) -> impl Iterator<Item = &Span> {
        self.iter().flat_map(|(_, counts)| &counts.spans)
    }

    pub fn has_unrecorded_retpoline(&self) -> bool {
        self.iter()
            .any(|(_, counts)| counts.unfinished.has_unrecorded_retpoline)
    }

    /// Adds in address order, so that rounding does not depend on the number of cores.
    pub fn total_balances(&self) -> BalanceByBasis {
        let mut totals = BalanceByBasis::default();
        for (_, counts) in self.iter() {
            for (total, balance) in totals.iter_mut().zip(&counts.balances) {
                total.add(balance);
            }
        }
        totals
    }
}
