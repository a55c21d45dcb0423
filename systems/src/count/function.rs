//! The counts of one function's blocks and edges.

use dynoscope_schemas::{
    Basis, Block, BlockCounts, BlockShape, CountStep, CountSteps, EdgeKind, Edges, Evidence, Flow,
    FunctionKind, FunctionState, Hits, RecordKind,
};

use super::cells::{Balance, Cell, Counter, increase};
use super::samples;
use super::unwinding::Unfinished;
use crate::code::mix_of;
use crate::resolve::attachment::BranchRole;

/// What inference makes of one function. Its edges and steps are written in place.
pub struct Counted {
    pub hits: Hits,
    /// The blocks that ran, by their first instruction.
    pub blocks: Vec<(u32, BlockCounts)>,
    /// The evidence for the other blocks' zero.
    pub evidence: Evidence,
    pub balance: [Balance; Basis::ALL.len()],
    pub unfinished: Unfinished,
}

impl Counted {
    /// A function with one count, 0 or unknown, throughout.
    pub fn flat(hits: Hits, evidence: Evidence, edges: &mut Edges) -> Self {
        for edge in &mut edges.0 {
            (edge.executions, edge.mispredicts, edge.evidence) = (0, 0, evidence);
        }
        Self {
            hits,
            blocks: Vec::new(),
            evidence,
            balance: Default::default(),
            unfinished: Unfinished::default(),
        }
    }
}

/// Reused from one function to the next.
#[derive(Default)]
pub struct Scratch {
    total: Vec<Cell>,
    layer: Vec<Cell>,
}

impl Counter<'_> {
    /// Recorded entries by call, tail call or from outside.
    pub fn recorded_hits(&self) -> i64 {
        let enters = |(record, attachment): &&(
            &dynoscope_schemas::BranchRecord,
            &crate::resolve::attachment::Attachment,
        )| {
            let is_own = attachment.source_in(self.function).is_some();
            match (record.kind, attachment.target_in(self.function)) {
                (RecordKind::Branch, Some(0)) => attachment.role != BranchRole::Jump,
                (RecordKind::Run, Some(_)) => !is_own,
                _ => false,
            }
        };
        self.records
            .iter()
            .filter(enters)
            .fold(0, |sum, (record, _)| sum.saturating_add(record.count))
    }

    pub fn count_function(
        &self,
        blocks: &[(&Block, &BlockShape)],
        edges: &mut Edges,
        steps: &mut CountSteps,
        scratch: &mut Scratch,
    ) -> Counted {
        steps.0.clear();
        let bases = self
            .records
            .iter()
            .filter(|(it, _)| it.kind != RecordKind::Memory)
            .fold(0, |set, (it, _)| set | 1 << it.basis as u8);
        if bases & 1 << Basis::Samples as u8 != 0 {
            return samples::estimate(self, blocks, edges);
        }
        let mut balance = [Balance::default(); Basis::ALL.len()];
        let (
            Scratch {
                total: cells,
                layer,
            },
            mut unfinished,
        ) = (scratch, Unfinished::default());
        cells.clear();
        for &basis in Basis::ALL
            .iter()
            .filter(|basis| bases & 1 << **basis as u8 != 0)
        {
            layer.clear();
            layer.resize(self.code.len(), Cell::default());
            balance[basis as usize] = self.count(basis, layer);
            if basis == Basis::Flow && !self.is_sampled {
                unfinished = self.unfinished(layer);
            }
            cells
                .iter_mut()
                .zip(layer.iter())
                .for_each(|(sum, cell)| sum.add(cell));
            if cells.is_empty() {
                std::mem::swap(cells, layer);
            }
        }
        cells.resize(self.code.len(), Cell::default());
        let (recorded_hits, has_run) = (
            self.recorded_hits(),
            cells.iter().any(|cell| cell.executions > 0),
        );
        if self.is_silent && !self.is_straight(cells) {
            return Counted::flat(
                Hits::new(Some(recorded_hits), FunctionState::Unknown),
                Evidence::Unknown,
                edges,
            );
        }
        let (state, zero) = match (has_run, self.is_sampled) {
            (false, true) if recorded_hits == 0 => {
                return Counted::flat(
                    Hits::new(None, FunctionState::NotSeen),
                    Evidence::Unknown,
                    edges,
                );
            }
            (false, false) if recorded_hits == 0 => (FunctionState::NeverRan, Evidence::Inferred),
            (_, true) => (FunctionState::Ran, Evidence::Estimated),
            _ if bases & 1 << Basis::Flow as u8 != 0 || self.is_silent => {
                (FunctionState::Ran, Evidence::Inferred)
            }
            _ => (FunctionState::Ran, Evidence::Recorded),
        };
        let mut counted = Counted {
            balance,
            unfinished,
            ..Counted::flat(Hits::new(Some(recorded_hits), state), zero, edges)
        };
        let mut counts = self.count_blocks(blocks, cells, zero, steps);
        self.count_edges(blocks, cells, &mut counts, edges);
        if !self.is_sampled && !cells.is_empty() {
            // Instrumentation misses the calls from functions that BOLT cannot follow, but not what they led to.
            let looped = edges
                .iter()
                .filter(|edge| edge.to == 0)
                .fold(0_i64, |sum, edge| sum.saturating_add(edge.executions));
            counted.hits.count = Some(recorded_hits.max(cells[0].executions - looped));
        }
        let ran = blocks
            .iter()
            .zip(counts)
            .filter(|(_, counts)| *counts != BlockCounts::whole(0, zero));
        counted.blocks = ran
            .map(|((block, _), counts)| (block.instructions().start as u32, counts))
            .collect();
        counted.blocks.shrink_to_fit();
        counted
    }

    /// Whether flow alone carries the entries to their end, so that no record is missing.
    fn is_straight(&self, cells: &[Cell]) -> bool {
        let is_stub = self.binary.function(self.function).kind != FunctionKind::Function;
        let lists_everything =
            self.recorded_kinds.lists_returns || self.recorded_kinds.lists_outside_returns;
        let is_settled = |(instruction, cell): (&dynoscope_schemas::Instruction, &Cell)| {
            match instruction.flow() {
                _ if cell.executions == 0 => true,
                Flow::Call | Flow::IndirectCall => false,
                Flow::Jump | Flow::IndirectJump => is_stub,
                Flow::Conditional => lists_everything,
                _ => true,
            }
        };
        self.code.iter().zip(cells).all(is_settled)
    }

    fn count_blocks(
        &self,
        blocks: &[(&Block, &BlockShape)],
        cells: &[Cell],
        evidence: Evidence,
        steps: &mut CountSteps,
    ) -> Vec<BlockCounts> {
        let count_block = |((block, shape), number): (&(&Block, &BlockShape), u32)| {
            let range = block.instructions();
            let (first, last) = (&cells[range.start], &cells[range.end - 1]);
            let (mut rest, mut counted_to) = (shape.mix, range.start);
            for at in (range.start + 1..range.end)
                .filter(|at| cells[*at].executions != cells[at - 1].executions)
            {
                rest = rest
                    - mix_of(
                        self.binary,
                        &self.code[std::mem::replace(&mut counted_to, at)..at],
                    );
                steps.0.push(CountStep {
                    block: number,
                    instruction: at as u32,
                    executions: cells[at].executions,
                    rest,
                });
            }
            let is_stated = || match self.code[range.end - 1].flow() {
                Flow::Conditional => {
                    last.lists_fall_through() && last.executions == first.executions
                }
                _ => cells[range.clone()]
                    .iter()
                    .find(|cell| cell.is_stated())
                    .is_some_and(|it| it.executions == first.executions),
            };
            let is_recorded = evidence == Evidence::Inferred && first.executions > 0 && is_stated();
            let mut counts = BlockCounts::whole(
                first.executions,
                if is_recorded {
                    Evidence::Recorded
                } else {
                    evidence
                },
            );
            counts.completions = last.executions;
            if self.code[range.end - 1].flow() == Flow::Conditional {
                counts.taken = (last.executions - last.onward).max(0);
            }
            counts
        };
        blocks.iter().zip(0..).map(count_block).collect()
    }

    fn count_edges(
        &self,
        blocks: &[(&Block, &BlockShape)],
        cells: &[Cell],
        counts: &mut [BlockCounts],
        edges: &mut Edges,
    ) {
        let range_of = |block: u32| blocks[block as usize].0.instructions();
        let block_of =
            |at: usize| blocks.partition_point(|(block, _)| block.instructions().end <= at);
        for edge in &mut edges.0 {
            let (last, source) = (
                &cells[range_of(edge.from).end - 1],
                &counts[edge.from as usize],
            );
            edge.executions = match edge.kind {
                EdgeKind::FallThrough => last.onward,
                EdgeKind::Taken => source.taken,
                EdgeKind::Jump => source.completions,
                _ => 0,
            };
        }
        for &(record, attachment) in self
            .records
            .iter()
            .filter(|(it, _)| matches!(it.kind, RecordKind::Branch | RecordKind::Instruction))
        {
            let Some(from) = attachment.source_in(self.function) else {
                continue;
            };
            let (block, is_indirect) =
                (block_of(from), self.code[from].flow() == Flow::IndirectJump);
            increase(&mut counts[block].mispredicts, record.mispredicts);
            if is_indirect && attachment.role == BranchRole::TailCall {
                increase(&mut counts[block].taken, record.count);
            }
            let first = edges.partition_point(|edge| (edge.from as usize) < block);
            let target = attachment
                .target_in(self.function)
                .filter(|_| is_indirect)
                .map(block_of);
            let mut leaving = edges.0[first..]
                .iter_mut()
                .take_while(|edge| edge.from as usize == block);
            let edge = match attachment.role {
                _ if from + 1 != range_of(block as u32).end => None,
                BranchRole::Jump if is_indirect => {
                    leaving.find(|edge| Some(edge.to as usize) == target)
                }
                BranchRole::Jump => {
                    leaving.find(|edge| matches!(edge.kind, EdgeKind::Taken | EdgeKind::Jump))
                }
                BranchRole::FallThrough => leaving.find(|edge| edge.kind == EdgeKind::FallThrough),
                // callgrind's mispredictions of a branch that was never taken.
                BranchRole::None if self.code[from].flow() == Flow::Conditional => {
                    leaving.find(|edge| edge.kind == EdgeKind::FallThrough)
                }
                _ => None,
            };
            if let Some(edge) = edge {
                increase(&mut edge.mispredicts, record.mispredicts);
                increase(
                    &mut edge.executions,
                    if is_indirect { record.count } else { 0 },
                );
                edge.evidence = if self.is_sampled {
                    Evidence::Estimated
                } else {
                    Evidence::Recorded
                };
            }
        }
        self.count_exceptions(blocks, cells, edges);
    }

    /// What a landing pad ran beyond its ordinary predecessors came from the calls that did not return.
    fn count_exceptions(
        &self,
        blocks: &[(&Block, &BlockShape)],
        cells: &[Cell],
        edges: &mut Edges,
    ) {
        if self.structure.landing_pads.is_empty() {
            return;
        }
        let block_of = |at: u32| {
            blocks.partition_point(|(block, _)| block.instructions().end <= at as usize) as u32
        };
        let mut unexplained: Vec<i64> = blocks
            .iter()
            .map(|(block, _)| cells[block.instructions().start].executions)
            .collect();
        edges.iter().for_each(|edge| {
            unexplained[edge.to as usize] = (unexplained[edge.to as usize] - edge.executions).max(0)
        });
        for &(call, pad) in &self.structure.landing_pads {
            let (from, to, cell) = (block_of(call), block_of(pad), &cells[call as usize]);
            let thrown = (cell.executions - cell.onward).clamp(0, unexplained[to as usize]);
            let first = edges.partition_point(|edge| edge.from < from);
            if let Some(edge) = edges.0[first..]
                .iter_mut()
                .find(|edge| (edge.to, edge.kind) == (to, EdgeKind::Exception))
            {
                increase(&mut edge.executions, thrown);
                edge.evidence = if self.is_sampled {
                    Evidence::Estimated
                } else {
                    Evidence::Inferred
                };
                unexplained[to as usize] -= thrown;
            }
        }
    }
}
