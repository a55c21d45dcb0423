//! The blocks and instructions of some functions, as the page takes them.

use std::collections::{BTreeMap, BTreeSet};

use dynoscope_systems::core::counts::total;
use rustc_hash::FxHashMap;
use serde::Serialize;

use crate::answers::listing::code::{Frame, ListedBlock, ListedInstruction, Listing};
use crate::report::payload::Hex;

/// A file and a line for each frame, the innermost first.
type Chain<'a> = Vec<(&'a str, i64)>;

#[derive(Serialize)]
pub struct CodeChunk<'a> {
    /// The blocks of each function; `None` if the folder has no code of it.
    functions: Vec<Option<Vec<PageBlock<'a>>>>,
    chains: Vec<Chain<'a>>,
    /// The functions that have code of each file and line. It is packed apart.
    #[serde(skip)]
    pub functions_by_line: BTreeMap<&'a str, BTreeMap<i64, BTreeSet<usize>>>,
    #[serde(skip)]
    chain_numbers: FxHashMap<Chain<'a>, usize>,
    /// Otherwise they are those of plain samples.
    #[serde(skip)]
    costs_are_counts: bool,
}

/// Its address, executions, cost, loop depth, edges, instructions and repeats.
type PageBlock<'a> = (
    Hex,
    Option<i64>,
    Option<i64>,
    i64,
    Vec<PageEdge>,
    Vec<PageInstruction<'a>>,
    Vec<PageRepeat>,
);

/// The position of a `rep` instruction, and what it costs beyond its executions.
type PageRepeat = (usize, Option<i64>);

/// The position of its target, and its executions.
type PageEdge = (usize, Option<i64>);

/// Its size, its text, its executions or else the cost of its samples, and its chain.
type PageInstruction<'a> = (i64, &'a str, Option<i64>, Option<usize>);

impl<'a> CodeChunk<'a> {
    pub fn new(costs_are_counts: bool) -> Self {
        Self {
            functions: Vec::new(),
            chains: Vec::new(),
            functions_by_line: BTreeMap::new(),
            chain_numbers: FxHashMap::default(),
            costs_are_counts,
        }
    }

    pub fn add(&mut self, number: usize, listing: Option<&'a Listing>) {
        let blocks = listing.map(|listing| {
            let blocks = listing.blocks.iter();
            blocks
                .map(|block| self.block(number, listing, block))
                .collect()
        });
        self.functions.push(blocks);
    }

    fn block(
        &mut self,
        number: usize,
        listing: &'a Listing,
        block: &'a ListedBlock,
    ) -> PageBlock<'a> {
        let mut instructions: Vec<PageInstruction> = Vec::with_capacity(block.instructions.len());
        for listed in &block.instructions {
            let chain = self.chain_number(number, listing.frames_at(listed.address));
            let cost = self.cost_of(listed, listing);
            instructions.push((listed.size, listed.text.as_str(), cost, chain));
        }
        // The blocks of an older folder have no costs.
        let sum_of_costs = || {
            let mut costs = instructions.iter().map(|(_, _, cost, _)| *cost);
            costs.try_fold(0_i64, |sum, cost| Some(sum.saturating_add(cost?)))
        };
        let edges = block.edges.iter();
        let edges = edges.map(|edge| (edge.to, edge.row.executions));
        (
            Hex(block.row.address),
            block.row.executions,
            block.row.self_cost.or_else(sum_of_costs),
            block.row.loop_depth,
            edges.collect(),
            instructions,
            self.repeats(block),
        )
    }

    /// Only the block's cost has them, so they cannot be divided among several.
    fn repeats(&self, block: &ListedBlock) -> Vec<PageRepeat> {
        let listed = &block.instructions;
        let executed = total(listed.iter().filter_map(|one| one.executions));
        let excess = block.row.self_cost.unwrap_or(0).saturating_sub(executed);
        if !self.costs_are_counts || excess <= 0 {
            return Vec::new();
        }
        let positions = (0..listed.len()).filter(|at| listed[*at].text.starts_with("rep"));
        let cost = (positions.clone().count() == 1).then_some(excess);
        positions.map(|position| (position, cost)).collect()
    }

    fn cost_of(&self, listed: &ListedInstruction, listing: &Listing) -> Option<i64> {
        if self.costs_are_counts {
            return listed.executions;
        }
        Some(listing.samples_in(listed.address..=listed.address).cost)
    }

    /// `None` if no frame has a line.
    fn chain_number(&mut self, function: usize, frames: &[Frame<'a>]) -> Option<usize> {
        let with_lines = frames
            .iter()
            .filter_map(|frame| Some((frame.file, frame.line?)));
        let chain: Chain = with_lines.collect();
        if chain.is_empty() {
            return None;
        }
        for (file, line) in &chain {
            let of_file = self.functions_by_line.entry(file).or_default();
            of_file.entry(*line).or_default().insert(function);
        }
        let number = self.chain_numbers.entry(chain).or_insert_with_key(|chain| {
            self.chains.push(chain.clone());
            self.chains.len() - 1
        });
        Some(*number)
    }
}
