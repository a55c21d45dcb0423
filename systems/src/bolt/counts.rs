//! BOLT's block and edge counts for one function, from its branch lines.

use dynoscope_schemas::{Address, Flow, Traits};

use super::transfers::{self, Transfer};
use crate::bolt_model::graph::{BoltGraph, Exit};

#[derive(Clone, Copy, Default)]
pub struct EdgeCount {
    pub count: i64,
    pub mispredicts: i64,
}

pub struct Counts {
    /// BOLT's execution count: all that goes to offset 0, loops included.
    pub executions: i64,
    pub is_stale: bool,
    pub blocks: Vec<i64>,
    /// By block, then as its successors.
    pub edges: Vec<Vec<EdgeCount>>,
    /// By block: how often its conditional tail call was taken.
    pub tail_calls: Vec<i64>,
}

impl Counts {
    pub fn zero(layout: &BoltGraph) -> Self {
        let edges = layout
            .blocks
            .iter()
            .map(|block| vec![EdgeCount::default(); block.successors.len()])
            .collect();
        Self {
            executions: 0,
            is_stale: false,
            blocks: vec![0; layout.blocks.len()],
            edges,
            tail_calls: vec![0; layout.blocks.len()],
        }
    }

    pub fn from_transfers(layout: &BoltGraph, transfers: &[Transfer], is_bolted: bool) -> Self {
        let mut counts = Self::zero(layout);
        let mut direct_calls = vec![0_i64; layout.blocks.len()];
        for transfer in transfers {
            let inside =
                |end: Option<Address>| end.filter(|address| transfers::belongs(layout, *address));
            let (from, to) = (inside(transfer.from), inside(transfer.to));
            if let Some(to) = to.filter(|to| from.is_none() || *to == layout.part.address) {
                counts.enter(layout, to, transfer.count);
            }
            let Some(from) = from.filter(|_| layout.obstacle.is_none()) else {
                continue;
            };
            let site = layout.index_of(from).zip(layout.block_at(from));
            if let Some((at, block)) =
                site.filter(|_| to.is_none_or(|to| to == layout.part.address))
            {
                match layout.exits[at] {
                    Exit::ConditionalTailCall => counts.tail_calls[block] = transfer.count,
                    exit if layout.code[at].target().is_some()
                        && (exit == Exit::TailCall || layout.code[at].flow().is_call()) =>
                    {
                        direct_calls[block] = direct_calls[block].max(transfer.count);
                    }
                    _ => {}
                }
            }
            counts.is_stale |= !match to {
                Some(to) => counts.add_inner(layout, from, to, transfer, is_bolted),
                None => {
                    is_bolted || site.is_some_and(|(at, _)| layout.code[at].flow() != Flow::Next)
                }
            };
        }
        if counts.is_stale {
            return Self {
                executions: counts.executions,
                is_stale: true,
                ..Self::zero(layout)
            };
        }
        counts.settle_blocks(layout, &direct_calls);
        counts
    }

    fn enter(&mut self, layout: &BoltGraph, to: Address, count: i64) {
        if to == layout.part.address {
            self.executions = self.executions.saturating_add(count);
        }
        let is_way_in = |block: &usize| {
            layout.start_of(*block) == to
                && (layout.blocks[*block].is_entry || layout.blocks[*block].is_landing_pad)
        };
        if let Some(block) = layout.block_at(to).filter(is_way_in) {
            self.blocks[block] = self.blocks[block].saturating_add(count);
        }
    }

    /// False if BOLT rejects the line.
    fn add_inner(
        &mut self,
        layout: &BoltGraph,
        from: Address,
        to: Address,
        transfer: &Transfer,
        is_bolted: bool,
    ) -> bool {
        let (Some(source), Some(mut target)) = (layout.block_at(from), layout.block_at(to)) else {
            return false;
        };
        let (instruction, successors) = (layout.index_of(from), &layout.blocks[source].successors);
        let has_successors =
            !successors.is_empty() || layout.branch_of(source) == Exit::ConditionalTailCall;
        if from == to
            || !has_successors
            || instruction.is_some_and(|at| layout.exits[at] == Exit::Erased)
        {
            return true;
        }
        if to != layout.start_of(target) {
            let (range, last) = (layout.blocks[target].range.clone(), layout.last_of(target));
            let is_past_nops = layout.code[range]
                .iter()
                .find(|it| !it.has(Traits::NOP))
                .is_some_and(|it| it.address() == to);
            if to == last.address() && last.flow() == Flow::Jump && !is_past_nops {
                return true;
            } else if to > last.address() && target + 1 < layout.blocks.len() {
                target += 1;
            } else if !is_past_nops {
                return false;
            }
        }
        let is_source = |at: usize| {
            let it = &layout.code[at];
            let is_last = layout.code[at + 1..layout.blocks[source].range.end]
                .iter()
                .all(|later| later.has(Traits::NOP));
            it.flow() != Flow::Next || it.has(Traits::NOP) || it.has(Traits::LOCK_PREFIX) || is_last
        };
        if !(instruction.is_some_and(is_source) || (is_bolted && from == layout.start_of(source))) {
            return false;
        }
        let mut add = |block: usize, edge: usize| {
            let total = &mut self.edges[block][edge];
            *total = EdgeCount {
                count: total.count.saturating_add(transfer.count),
                mispredicts: total.mispredicts.saturating_add(transfer.mispredicts),
            };
            true
        };
        if let Some(edge) = successors.iter().position(|successor| *successor == target) {
            return add(source, edge);
        }
        let is_recursion = instruction.is_some_and(|at| {
            layout.code[at].flow().is_call() || layout.code[at].flow() == Flow::IndirectJump
        });
        if (is_recursion && layout.blocks[target].is_entry) || (is_bolted && source == target) {
            return true;
        }
        match successors[..] {
            [_, skipped] if layout.blocks[skipped].successors[..] == [target] => {
                add(source, 1) && add(skipped, 0)
            }
            _ => false,
        }
    }

    fn settle_blocks(&mut self, layout: &BoltGraph, direct_calls: &[i64]) {
        for (block, edges) in layout.blocks.iter().zip(&self.edges) {
            for (successor, edge) in block
                .successors
                .iter()
                .zip(edges)
                .filter(|(successor, _)| **successor != 0)
            {
                self.blocks[*successor] = self.blocks[*successor].saturating_add(edge.count);
            }
        }
        for (index, block) in layout.blocks.iter().enumerate() {
            let is_one_nop = block.range.len() == 1
                && (layout.last_of(index).has(Traits::NOP)
                    || layout.branch_of(index) == Exit::Erased);
            if let ([successor], [edge @ EdgeCount { count: 0, .. }], true) = (
                &block.successors[..],
                &mut self.edges[index][..],
                is_one_nop,
            ) {
                edge.count = self.blocks[index];
                self.blocks[*successor] = self.blocks[*successor].saturating_add(edge.count);
            }
        }
        for (index, block) in layout.blocks.iter().enumerate() {
            self.blocks[index] = self.blocks[index]
                .max(direct_calls[index])
                .max(self.tail_calls[index]);
            for (successor, edge) in block.successors.iter().zip(&self.edges[index]) {
                self.blocks[index] = self.blocks[index].max(edge.count);
                self.blocks[*successor] = self.blocks[*successor].max(edge.count);
            }
        }
    }
}
