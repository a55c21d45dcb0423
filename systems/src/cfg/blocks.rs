//! Cuts one function into blocks and joins them with edges.

use std::ops::Range;

use dynoscope_schemas::{
    Address, Block, BlockShape, Edge, EdgeKind, Edges, Flow, Function, FunctionKind, Instruction,
    Terminator, Traits,
};

use crate::binary::{Binary, SymbolKind};
use crate::code::mix_of;
use crate::code::no_return::NoReturn;
use crate::code::{Code, Structure, jump_tables};

/// A branch into the function that the profile saw.
pub struct Seen {
    pub from: Option<Address>,
    pub to: Address,
}

pub struct Graph {
    pub code: Code,
    pub structure: Structure,
    pub blocks: Vec<(Block, BlockShape)>,
    pub edges: Edges,
    /// It holds marked data, or bytes that did not decode.
    pub has_data: bool,
}

pub fn build(binary: &Binary, function: &Function, seen: &[Seen], no_return: &NoReturn) -> Graph {
    let code = Code::decode(binary, function.id);
    let mut builder = Builder::new(binary, function, &code);
    let mut structure = builder.find_targets();
    builder.add_seen(seen);
    structure.dead_ends = builder.dead_ends(no_return);
    let ranges = builder.cut(&structure);
    let edges = builder.connect(&ranges, &structure);
    let has_orphans = ranges.iter().any(|range| {
        builder.is_unreachable(range.start, &structure) && !is_padding(&code[range.clone()])
    });
    let block = |range: &Range<usize>| {
        let shape = BlockShape {
            mix: mix_of(binary, &code[range.clone()]),
            terminator: builder.terminator(range, &structure, has_orphans),
        };
        (Block::new(function.id, &code, range.clone()), shape)
    };
    let blocks = ranges.iter().map(block).collect();
    let has_data = code
        .iter()
        .any(|instruction| instruction.has(Traits::UNDECODED))
        || !binary
            .symbols()
            .data_in(function.address..function.end())
            .is_empty();
    Graph {
        code,
        structure,
        blocks,
        edges,
        has_data,
    }
}

/// Only the instructions and the jump tables.
pub fn without_blocks(binary: &Binary, function: &Function) -> Graph {
    let code = Code::decode(binary, function.id);
    let has_indirect_jump = code
        .iter()
        .any(|instruction| instruction.flow() == Flow::IndirectJump);
    let structure = if has_indirect_jump {
        Builder::new(binary, function, &code).find_targets()
    } else {
        Structure::default()
    };
    Graph {
        code,
        structure,
        blocks: Vec::new(),
        edges: Edges::default(),
        has_data: false,
    }
}

fn is_padding(instructions: &[Instruction]) -> bool {
    instructions
        .iter()
        .all(|instruction| instruction.has(Traits::NOP) || instruction.flow() == Flow::Trap)
}

struct Builder<'a> {
    binary: &'a Binary,
    function: &'a Function,
    code: &'a Code,
    /// By instruction: control can come from somewhere other than the instruction before.
    is_entered: Vec<bool>,
    /// Source and target of each direct jump inside the function, by source.
    jumps: Vec<(u32, u32)>,
    /// The same for the indirect jumps that the profile saw.
    observed: Vec<(u32, u32)>,
}

impl<'a> Builder<'a> {
    fn new(binary: &'a Binary, function: &'a Function, code: &'a Code) -> Self {
        Self {
            binary,
            function,
            code,
            is_entered: vec![false; code.len()],
            jumps: Vec::new(),
            observed: Vec::new(),
        }
    }

    fn find_targets(&mut self) -> Structure {
        let (code, mut structure) = (self.code, Structure::default());
        for (index, instruction) in code.iter().enumerate() {
            let is_local =
                |target: &Address| !instruction.flow().is_call() || self.function.contains(*target);
            if let Some(target) = instruction
                .target()
                .filter(is_local)
                .and_then(|target| code.index_of(target))
            {
                self.is_entered[target] = true;
                self.jumps.extend(
                    (!instruction.flow().is_call()).then_some((index as u32, target as u32)),
                );
            }
        }
        for (part, range) in self.binary.parts(self.function.id).zip(code.parts()) {
            let symbols = self.binary.symbols_in(part).iter();
            let entries = symbols
                .filter(|symbol| symbol.kind == SymbolKind::Function || !symbol.is_local)
                .map(|it| it.address);
            for entry in entries
                .chain([part.address])
                .filter_map(|entry| code.index_of(entry))
            {
                self.is_entered[entry] = true;
            }
            for site in self.binary.call_sites(part) {
                let Some(pad) = code.index_of(site.landing_pad) else {
                    continue;
                };
                let first = range.start
                    + code[range.clone()].partition_point(|it| it.address() < site.range.start);
                let covered =
                    (first..range.end).take_while(|index| code[*index].address() < site.range.end);
                let calls = covered.filter(|index| code[*index].flow().is_call());
                structure
                    .landing_pads
                    .extend(calls.map(|call| (call as u32, pad as u32)));
                self.is_entered[pad] = true;
            }
        }
        structure.landing_pads.sort_unstable();
        if self.function.kind == FunctionKind::Function
            && code.iter().any(|it| it.flow() == Flow::IndirectJump)
        {
            let known = [&self.jumps[..], &structure.landing_pads].concat();
            structure.tables = jump_tables::recover(self.binary, self.function, code, &known);
        }
        for target in structure
            .tables
            .iter()
            .flat_map(|table| table.targets.iter().flatten())
        {
            self.is_entered[*target as usize] = true;
        }
        structure
    }

    /// A target that the profile saw starts a block, even where static analysis did not find it.
    fn add_seen(&mut self, seen: &[Seen]) {
        for branch in seen {
            let Some(to) = self.code.index_of(branch.to) else {
                continue;
            };
            let from = branch.from.and_then(|from| self.code.index_of(from));
            let is_return = to > 0 && self.code[to - 1].flow().is_call();
            match from.map(|from| (from, self.code[from].flow())) {
                Some((from, Flow::IndirectJump)) => {
                    self.observed.push((from as u32, to as u32));
                    self.is_entered[to] = true;
                }
                Some((_, Flow::Next | Flow::Jump | Flow::Conditional)) => {}
                _ => self.is_entered[to] |= !is_return,
            }
        }
        self.observed.sort_unstable();
    }

    /// After a call that never returns, the compiler puts a label, padding or nothing. Other calls need no look.
    fn dead_ends(&self, no_return: &NoReturn) -> Vec<u32> {
        let code = self.code;
        let is_dead_end = |index: &usize| match code[*index].flow().is_call() {
            false => false,
            true if !code.is_followed(*index) => true,
            true => {
                (self.is_entered[index + 1] || is_padding(&code[index + 1..][..1]))
                    && no_return.holds_for(&code[*index])
            }
        };
        (0..code.len())
            .filter(is_dead_end)
            .map(|index| index as u32)
            .collect()
    }

    fn cut(&self, structure: &Structure) -> Vec<Range<usize>> {
        let (mut ranges, mut start, mut dead_ends) =
            (Vec::new(), 0, structure.dead_ends.iter().peekable());
        for (index, instruction) in self.code.iter().enumerate() {
            let ends = dead_ends.next_if(|call| **call as usize == index).is_some()
                || instruction.flow().ends_block();
            if ends || !self.code.is_followed(index) || self.is_entered[index + 1] {
                ranges.push(std::mem::replace(&mut start, index + 1)..index + 1);
            }
        }
        ranges
    }

    fn falls_through(&self, index: usize, structure: &Structure) -> bool {
        let flow = self.code[index].flow();
        let is_dead_end =
            flow.is_call() && structure.dead_ends.binary_search(&(index as u32)).is_ok();
        flow.continues() && !is_dead_end && self.code.is_followed(index)
    }

    fn is_unreachable(&self, index: usize, structure: &Structure) -> bool {
        index > 0 && !self.is_entered[index] && !self.falls_through(index - 1, structure)
    }

    fn connect(&self, ranges: &[Range<usize>], structure: &Structure) -> Edges {
        let mut starting = vec![0; self.code.len()];
        ranges
            .iter()
            .zip(0..)
            .for_each(|(range, block)| starting[range.start] = block);
        let block_at = |instruction: u32| starting[instruction as usize];
        let (mut edges, mut targets) = (
            Vec::with_capacity(ranges.len() + self.jumps.len()),
            Vec::new(),
        );
        let (mut jumps, mut observed) = (
            self.jumps.iter().peekable(),
            self.observed.iter().peekable(),
        );
        let mut pads = structure.landing_pads.iter().peekable();
        for (range, block) in ranges.iter().zip(0..) {
            let last = range.end - 1;
            let is_here = |(from, _): &&(u32, u32)| *from as usize <= last;
            if let Some((_, target)) = jumps.next_if(is_here) {
                let kind = if self.code[last].flow() == Flow::Jump {
                    EdgeKind::Jump
                } else {
                    EdgeKind::Taken
                };
                edges.push(Edge::new(block, block_at(*target), kind));
            }
            // Alignment that nothing reaches would look like a second way into the loop that it precedes.
            let is_alignment = self.is_unreachable(range.start, structure)
                && is_padding(&self.code[range.clone()]);
            if self.falls_through(last, structure) && !is_alignment {
                edges.push(Edge::new(block, block + 1, EdgeKind::FallThrough));
            }
            if self.code[last].flow() == Flow::IndirectJump {
                let entries = structure
                    .tables_of(last)
                    .iter()
                    .flat_map(|table| table.targets.iter().flatten());
                targets.extend(entries.map(|target| (*target, EdgeKind::JumpTable)));
                targets.extend(
                    std::iter::from_fn(|| observed.next_if(is_here))
                        .map(|(_, to)| (*to, EdgeKind::Observed)),
                );
            }
            targets.extend(
                std::iter::from_fn(|| pads.next_if(is_here))
                    .map(|(_, pad)| (*pad, EdgeKind::Exception)),
            );
            targets.sort_unstable();
            targets.dedup_by_key(|(target, kind)| (*target, *kind == EdgeKind::Exception));
            edges.extend(
                targets
                    .drain(..)
                    .map(|(target, kind)| Edge::new(block, block_at(target), kind)),
            );
        }
        edges.shrink_to_fit();
        Edges(edges)
    }

    fn terminator(
        &self,
        range: &Range<usize>,
        structure: &Structure,
        has_orphans: bool,
    ) -> Terminator {
        let (index, last) = (range.end - 1, &self.code[range.end - 1]);
        let stays = |target| {
            self.function.contains(target)
                || self
                    .binary
                    .parts(self.function.id)
                    .any(|it| it.contains(target))
        };
        match (last.flow(), self.function.kind) {
            (Flow::Jump | Flow::IndirectJump, FunctionKind::PltStub) => Terminator::StubJump,
            (Flow::Jump | Flow::IndirectJump, FunctionKind::Veneer) => Terminator::VeneerJump,
            (Flow::Conditional, _) => match (
                last.target() > Some(last.address()),
                last.target().is_some_and(stays),
            ) {
                (true, true) => Terminator::ForwardBranch,
                (false, true) => Terminator::BackwardBranch,
                (true, false) => Terminator::ForwardTailCall,
                (false, false) => Terminator::BackwardTailCall,
            },
            (Flow::Jump, _) if last.target().is_some_and(stays) => Terminator::Jump,
            (Flow::Jump, _) => Terminator::TailCall,
            (Flow::IndirectJump, _) if !structure.tables_of(index).is_empty() => {
                Terminator::JumpTable
            }
            (Flow::IndirectJump, _) => {
                let was_seen_inside = self
                    .observed
                    .binary_search_by_key(&(index as u32), |(from, _)| *from)
                    .is_ok();
                let has_epilogue = || {
                    self.code[range.clone()]
                        .iter()
                        .rev()
                        .take(12)
                        .any(|it| self.binary.effect(it).shrinks_stack)
                };
                // Code that nothing else reaches is what this jump may lead to.
                let may_stay = has_orphans && !last.has(Traits::REFERENCE) && !has_epilogue();
                if was_seen_inside || may_stay {
                    Terminator::UnresolvedJump
                } else {
                    Terminator::IndirectTailCall
                }
            }
            (Flow::Return, _) => Terminator::Return,
            (Flow::Trap, _) => Terminator::DeadEnd,
            (flow, _) if flow.is_call() && !self.falls_through(index, structure) => {
                Terminator::DeadEnd
            }
            _ => Terminator::FallThrough,
        }
    }
}
