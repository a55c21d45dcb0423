//! Finds how control enters and leaves each instruction of a function, and so where blocks start.

use std::ops::Range;

use dynoscope_schemas::{Address, Flow, Function, FunctionKind, Instruction, Traits};

use super::RecordedBranch;
use crate::binary::{Binary, SymbolKind};
use crate::code::idioms::is_retpoline_call;
use crate::code::no_return::NoReturn;
use crate::code::{Code, InstructionEdge, Structure, exceptions, jump_tables};

/// A function's instructions and the control flow between them. Numbers are positions in `code`.
pub struct FunctionBody<'a> {
    pub binary: &'a Binary,
    pub function: &'a Function,
    pub code: &'a Code,
    pub structure: Structure,
    /// The direct jumps and conditional branches inside the function, sorted by source.
    pub direct_jumps: Vec<InstructionEdge>,
    /// The indirect jumps inside the function that the profile recorded, sorted by source.
    pub observed_jumps: Vec<InstructionEdge>,
    /// For each instruction, whether control can come from somewhere other than the one before.
    is_target: Vec<bool>,
    /// The instructions that do more than go on to the next. Most passes need only these.
    transfers: Vec<usize>,
}

impl<'a> FunctionBody<'a> {
    /// Finds the targets that the binary alone shows, except for those of jump tables.
    pub fn analyze(binary: &'a Binary, function: &'a Function, code: &'a Code) -> Self {
        let mut body = Self {
            binary,
            function,
            code,
            structure: Structure::default(),
            direct_jumps: Vec::new(),
            observed_jumps: Vec::new(),
            is_target: vec![false; code.len()],
            transfers: positions_where(code, |position| code[position].flow() != Flow::Next),
        };

        body.find_direct_targets();
        for (part, positions) in binary.parts(function.id).zip(code.parts()) {
            body.find_entry_points(part);
            body.find_landing_pads(part, positions);
        }
        body.structure.throws.sort_unstable();
        body.find_handlers();
        body
    }

    fn find_direct_targets(&mut self) {
        let code = self.code;
        for &source in &self.transfers {
            let instruction = &code[source];
            let Some(address) = instruction.target() else {
                continue;
            };
            let is_call = instruction.flow().is_call();
            if is_call && !self.function.contains(address) {
                continue;
            }
            let Some(target) = code.position_of(address) else {
                continue;
            };

            self.is_target[target] = true;
            if !is_call {
                self.direct_jumps.push(InstructionEdge::new(source, target));
                if target == 0 {
                    self.structure.jumps_to_entry.push(source as u32);
                }
            }
        }
    }

    pub fn indirect_jumps(&self) -> impl Iterator<Item = usize> {
        (self.transfers.iter().copied())
            .filter(|&position| self.code[position].flow() == Flow::IndirectJump)
    }

    /// Other functions can enter a part at its start, at a function symbol or at a global symbol.
    fn find_entry_points(&mut self, part: &Function) {
        for symbol in self.binary.symbols_in(part) {
            if symbol.kind == SymbolKind::Function || !symbol.is_local {
                self.mark_target(symbol.address);
            }
        }
        self.mark_target(part.address);
    }

    fn mark_target(&mut self, address: Address) {
        if let Some(position) = self.code.position_of(address) {
            self.is_target[position] = true;
        }
    }

    /// Pairs each call in a part with the landing pad of the call-site range that covers it.
    fn find_landing_pads(&mut self, part: &Function, positions: Range<usize>) {
        let code = self.code;
        for site in self.binary.call_sites(part) {
            let Some(pad) = code.position_of(site.landing_pad) else {
                continue;
            };
            self.is_target[pad] = true;

            let before_site = code[positions.clone()]
                .partition_point(|instruction| instruction.address() < site.range.start);
            let calls = (positions.start + before_site..positions.end)
                .take_while(|&position| code[position].address() < site.range.end)
                .filter(|&position| code[position].flow().is_call());
            let throws = calls.map(|call| InstructionEdge::new(call, pad));
            self.structure.throws.extend(throws);
        }
    }

    fn find_handlers(&mut self) {
        self.structure.tries = exceptions::find_tries(self.binary, self.code);
        for handler in self.structure.handlers() {
            self.is_target[handler] = true;
        }
    }

    pub fn find_jump_tables(&mut self) {
        if self.function.kind != FunctionKind::Function || self.indirect_jumps().next().is_none() {
            return;
        }

        let edges = [&self.direct_jumps[..], &self.structure.throws].concat();
        self.structure.tables = jump_tables::recover(self.binary, self.function, self.code, &edges);

        for table in &self.structure.tables {
            for &target in table.targets.iter().flatten() {
                self.is_target[target as usize] = true;
            }
        }
    }

    /// A target that the profile recorded starts a block, even if static analysis did not find it.
    pub fn add_recorded_branches(&mut self, branches: &[RecordedBranch]) {
        for branch in branches {
            if let Some(target) = self.code.position_of(branch.to) {
                let source = branch.from.and_then(|from| self.code.position_of(from));
                self.add_recorded_branch(source, target);
            }
        }
        self.observed_jumps.sort_unstable();
    }

    /// `source` is `None` for a branch from outside the function.
    fn add_recorded_branch(&mut self, source: Option<usize>, target: usize) {
        if let Some(source) = source {
            match self.code[source].flow() {
                // That is a tail call to the function itself, unless a table has the edge already.
                Flow::IndirectJump if target == 0 => return,
                Flow::IndirectJump => {
                    self.observed_jumps
                        .push(InstructionEdge::new(source, target));
                    self.is_target[target] = true;
                    return;
                }
                // The binary already shows where these instructions go.
                Flow::Next | Flow::Jump | Flow::Conditional => return,
                _ => {}
            }
        }

        // A return from a call continues the block that holds the call.
        let follows_call = target > 0 && self.code[target - 1].flow().is_call();
        if !follows_call {
            self.is_target[target] = true;
        }
    }

    /// Finds the calls that never return. All targets must be known by now.
    pub fn find_dead_ends(&mut self, no_return: &NoReturn) {
        self.structure.dead_ends = (self.transfers.iter().copied())
            .filter(|&position| self.code[position].flow().is_call())
            .filter(|&call| self.is_dead_end(call, no_return))
            .map(|call| call as u32)
            .collect();
    }

    /// Pairs each call in a `try` with its handler. The dead ends must be known by now.
    pub fn find_throws_to_handlers(&mut self) {
        if self.structure.tries.is_empty() {
            return;
        }
        let throws = exceptions::find_throws(
            self.binary,
            self.code,
            &self.structure,
            &self.direct_jumps,
            |position| self.falls_through(position),
        );
        self.structure.throws.extend(throws);
        self.structure.throws.sort_unstable();
    }

    /// After a call that never returns, the compiler puts a label, padding or nothing. The callees
    /// of other calls need not be examined.
    fn is_dead_end(&self, call: usize, no_return: &NoReturn) -> bool {
        if !self.code.is_followed(call) {
            return true;
        }
        let is_internal = self.code[call]
            .target()
            .is_some_and(|target| self.function.contains(target));
        if is_internal && is_retpoline_call(self.binary, self.code, call) {
            return true;
        }
        let next = call + 1;
        (self.is_target[next] || is_padding(&self.code[next]))
            && no_return.call_never_returns(&self.code[call])
    }

    /// The positions of each block's instructions.
    pub fn block_ranges(&self) -> Vec<Range<usize>> {
        let code = self.code;
        let is_cut_off = |position| !code.is_followed(position) || self.is_target[position + 1];
        let mut possible_ends = positions_where(code, |position| {
            code[position].flow().ends_block() | is_cut_off(position)
        });
        possible_ends.extend(self.structure.dead_ends.iter().map(|&call| call as usize));
        possible_ends.sort();
        possible_ends.dedup();

        let mut ranges = Vec::with_capacity(possible_ends.len());
        let mut start = 0;
        for last in possible_ends {
            if !self.is_amid_traps(start, last) || is_cut_off(last) {
                ranges.push(start..last + 1);
                start = last + 1;
            }
        }
        ranges
    }

    /// Linkers pad with traps. A run of them that nothing leads to is one block, and not one each.
    #[inline]
    fn is_amid_traps(&self, block_start: usize, position: usize) -> bool {
        let is_trap = |position| {
            (self.code.get(position)).is_some_and(|found: &Instruction| found.flow() == Flow::Trap)
        };
        is_trap(position)
            && is_trap(position + 1)
            && is_trap(block_start)
            && self.is_unreachable(&(block_start..position))
    }

    /// Whether control can pass from this instruction to the one at the next position.
    #[inline]
    pub fn falls_through(&self, position: usize) -> bool {
        let flow = self.code[position].flow();
        let is_dead_end = flow.is_call() && self.structure.is_dead_end(position);
        flow.continues() && !is_dead_end && self.code.is_followed(position)
    }

    /// Whether nothing that is known leads to a block.
    #[inline]
    pub fn is_unreachable(&self, block: &Range<usize>) -> bool {
        let first = block.start;
        first > 0 && !self.is_target[first] && !self.falls_through(first - 1)
    }

    #[inline]
    pub fn is_all_padding(&self, block: &Range<usize>) -> bool {
        self.code[block.clone()].iter().all(is_padding)
    }
}

/// Unlike `filter`, this does not branch on the test, which a CPU could not predict.
#[inline]
fn positions_where(code: &Code, test: impl Fn(usize) -> bool) -> Vec<usize> {
    let mut positions = vec![0; code.len()];
    let mut found = 0;
    for position in 0..code.len() {
        positions[found] = position;
        found += usize::from(test(position));
    }
    positions.truncate(found);
    positions
}

#[inline]
fn is_padding(instruction: &Instruction) -> bool {
    instruction.has(Traits::NOP) || instruction.flow() == Flow::Trap
}
