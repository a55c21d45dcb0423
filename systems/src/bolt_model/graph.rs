//! BOLT's blocks for one function, and whether it can follow that function at all. A cold part is a function to it.

use std::ops::Range;

use dynoscope_schemas::{
    Address, BranchRecord, Flow, Function, FunctionKind, Instruction, RecordKind, Traits,
};
use smallvec::{SmallVec, smallvec};

use super::indirect::{self, JumpPattern, Table};
use crate::binary::Binary;
use crate::code::{Code, Structure};

pub const PLT_STUB: &str = "it is a PLT stub";
const UNKNOWN_JUMP: &str = "it has a computed goto, or a jump table that BOLT does not recognise";

/// How an instruction acts in BOLT's graph.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Exit {
    /// It ends no block.
    None,
    /// A jump to the function's very end, which BOLT turns into a nop.
    Erased,
    Conditional(usize),
    Jump(usize),
    ConditionalTailCall,
    TailCall,
    /// An index into [`BoltGraph::tables`].
    Table(usize),
    UnknownJump,
    Stop,
}

pub struct Block {
    pub range: Range<usize>,
    /// Taken first, then not taken.
    pub successors: SmallVec<[usize; 2]>,
    pub is_entry: bool,
    pub is_landing_pad: bool,
}

pub struct BoltGraph<'a> {
    pub binary: &'a Binary,
    pub part: &'a Function,
    pub code: &'a [Instruction],
    /// The whole function, and where `code` starts in it.
    whole: (&'a Code, usize),
    /// By instruction.
    pub exits: Vec<Exit>,
    pub blocks: Vec<Block>,
    /// By instruction.
    block_of: Vec<u32>,
    pub tables: Vec<Table>,
    /// Why BOLT calls the function non-simple.
    pub obstacle: Option<&'static str>,
    /// BOLT got as far as blocks, so perf2bolt lists fall-throughs even if there is an obstacle.
    pub has_graph: bool,
}

const STARTS: u8 = 1;
const ENTRY: u8 = 2;
const LANDING_PAD: u8 = 4;

impl<'a> BoltGraph<'a> {
    /// One for the function and one for each of its cold parts.
    ///
    /// perf2bolt is `--strict`, which with relocations finds more tables; `strict` supplies their targets.
    pub fn of_parts(
        binary: &'a Binary,
        function: &Function,
        code: &'a Code,
        strict: Option<&Structure>,
        records: &[&BranchRecord],
    ) -> Vec<Self> {
        let has_relocations = binary.image().section(".rela.text").is_some();
        let strict = strict.filter(|_| has_relocations && binary.is_x86());
        let parts = binary.parts(function.id).zip(code.parts());
        let mut layouts: Vec<Self> = parts
            .map(|(part, range)| Self::new(binary, part, code, range, strict, records))
            .collect();
        let is_split = layouts.len() > 1;
        let leaves = |layout: &Self| {
            let entries = layout.tables.iter().flat_map(|table| &table.entries);
            entries
                .into_iter()
                .any(|to| !layout.part.contains(*to) && *to != layout.part.end())
        };
        let shares_table = is_split && layouts.iter().any(leaves);
        for layout in &mut layouts {
            layout.obstacle = layout.obstacle.or(if shares_table {
                Some("a jump table leads into a cold part")
            } else if !has_relocations && is_split {
                Some("it is split into a cold part, and the binary has no relocations")
            } else if !has_relocations && layout.blocks.iter().skip(1).any(|block| block.is_entry) {
                Some("it has a secondary entry, and the binary has no relocations")
            } else {
                (has_relocations && !layout.has_clean_padding())
                    .then_some("it is followed by bytes that are no padding")
            });
        }
        layouts
    }

    fn new(
        binary: &'a Binary,
        part: &'a Function,
        whole: &'a Code,
        range: Range<usize>,
        strict: Option<&Structure>,
        records: &[&BranchRecord],
    ) -> Self {
        let code = &whole[range.clone()];
        let mut layout = Self {
            binary,
            part,
            code,
            whole: (whole, range.start),
            exits: Vec::new(),
            blocks: Vec::new(),
            block_of: Vec::with_capacity(code.len()),
            tables: Vec::new(),
            obstacle: None,
            has_graph: true,
        };
        if part.kind == FunctionKind::PltStub || code.is_empty() {
            return Self {
                obstacle: Some(PLT_STUB),
                has_graph: false,
                ..layout
            };
        }
        let mut marks = vec![0; code.len()];
        layout.exits.resize(code.len(), Exit::None);
        let is_plain = |it: &Instruction| {
            it.flow() == Flow::Next && !it.has(Traits::REFERENCE) && !it.has(Traits::UNDECODED)
        };
        for index in (0..code.len()).filter(|index| !is_plain(&code[*index])) {
            layout.exits[index] = layout.exit_of(index);
            if let Exit::Conditional(target) | Exit::Jump(target) = layout.exits[index] {
                marks[target] |= STARTS;
            }
        }
        layout.end_tables_at_their_neighbours();
        let mut mark = |address: Address, flags: u8| {
            layout
                .index_of(address)
                .into_iter()
                .for_each(|at| marks[at] |= STARTS | flags)
        };
        layout
            .tables
            .iter()
            .flat_map(|table| &table.entries)
            .for_each(|target| mark(*target, 0));
        let guessed = strict
            .iter()
            .flat_map(|structure| &structure.tables)
            .flat_map(|table| table.targets.iter().flatten());
        guessed.for_each(|target| mark(whole[*target as usize].address(), 0));
        let siblings = whole[..range.start].iter().chain(&whole[range.end..]);
        siblings
            .filter_map(Instruction::target)
            .for_each(|target| mark(target, ENTRY));
        let symbols = binary
            .symbols_in(part)
            .iter()
            .filter(|it| !it.is_local || it.size > 0);
        symbols
            .map(|symbol| symbol.address)
            .chain([part.address])
            .for_each(|entry| mark(entry, ENTRY));
        binary
            .parts(part.owner)
            .flat_map(|part| binary.call_sites(part))
            .for_each(|site| mark(site.landing_pad, LANDING_PAD));
        layout.mark_unnamed_entries(records, &mut marks);
        layout.cut(&marks);
        layout.settle_indirect_jumps();
        layout.connect();
        layout
    }

    pub fn index_of(&self, address: Address) -> Option<usize> {
        let (whole, first) = self.whole;
        self.part
            .contains(address)
            .then(|| whole.index_of(address)?.checked_sub(first))
            .flatten()
    }

    /// The block that an address lies in.
    pub fn block_at(&self, address: Address) -> Option<usize> {
        let before = || {
            self.code
                .partition_point(|it| it.address() <= address)
                .checked_sub(1)
        };
        let at = self
            .part
            .contains(address)
            .then(|| self.index_of(address).or_else(before))
            .flatten()?;
        self.block_of.get(at).map(|block| *block as usize)
    }

    pub fn start_of(&self, block: usize) -> Address {
        self.code[self.blocks[block].range.start].address()
    }

    pub fn last_of(&self, block: usize) -> &Instruction {
        &self.code[self.blocks[block].range.end - 1]
    }

    /// Where BOLT's last instruction of a block starts, which is after a `lock` prefix.
    pub fn last_address_of(&self, block: usize) -> Address {
        self.last_of(block).address() + u64::from(self.last_of(block).has(Traits::LOCK_PREFIX))
    }

    /// How the block branches: by its last instruction, or by the `jcc` before a closing `jmp`.
    pub fn branch_of(&self, block: usize) -> Exit {
        match self.exits[self.blocks[block].range.clone()] {
            [.., conditional @ Exit::Conditional(_), Exit::Jump(_)] => conditional,
            [.., last] => last,
            [] => Exit::None,
        }
    }

    fn block_starting(&self, instruction: usize) -> usize {
        self.block_of[instruction] as usize
    }

    fn exit_of(&mut self, index: usize) -> Exit {
        let (binary, part, instruction) = (self.binary, self.part, &self.code[index]);
        let (flow, target) = (instruction.flow(), instruction.target());
        if instruction.has(Traits::UNDECODED) {
            (self.obstacle, self.has_graph) = (Some("it has bytes that do not decode"), false);
        } else if instruction
            .reference()
            .is_some_and(|label| label != part.address && self.index_of(label).is_some())
        {
            self.obstacle = Some(if binary.is_x86() {
                "it takes the address of one of its own labels"
            } else {
                "it has a jump table, and BOLT resolves none on AArch64"
            });
        } else if flow == Flow::Conditional
            && binary.is_x86()
            && matches!(
                binary.mnemonic(instruction),
                "loop" | "loope" | "loopne" | "jrcxz" | "jecxz"
            )
        {
            (self.obstacle, self.has_graph) = (Some("it uses loop or jrcxz"), false);
        }
        match (flow, target) {
            (Flow::Jump | Flow::Conditional, Some(target)) if part.contains(target) => {
                // To BOLT a `lock` prefix is an instruction, so a jump over one has a target.
                let at = self.index_of(target).unwrap_or_else(|| {
                    self.obstacle = Some("it jumps into the middle of an instruction");
                    self.code
                        .partition_point(|it| it.address() <= target)
                        .saturating_sub(1)
                });
                if flow == Flow::Jump {
                    Exit::Jump(at)
                } else {
                    Exit::Conditional(at)
                }
            }
            (Flow::Jump | Flow::Conditional, Some(target))
                if target == part.end() && binary.function_at(target).is_none() =>
            {
                Exit::Erased
            }
            (Flow::Jump, _) => Exit::TailCall,
            (Flow::Conditional, _) => Exit::ConditionalTailCall,
            (Flow::Call, Some(target)) if target != part.address && part.contains(target) => {
                self.obstacle = Some("it calls into its own middle");
                Exit::None
            }
            (Flow::IndirectJump, _) => {
                let is_entry =
                    |to: Address| to == part.end() || self.whole.0.index_of(to).is_some();
                match indirect::classify(binary, part, &self.code[..=index], &is_entry) {
                    JumpPattern::Table(table) => {
                        self.tables.push(table);
                        Exit::Table(self.tables.len() - 1)
                    }
                    JumpPattern::TailCall => Exit::TailCall,
                    JumpPattern::Unknown => Exit::UnknownJump,
                }
            }
            (Flow::Trap, _) if binary.mnemonic(instruction) == "int3" => Exit::None,
            (Flow::Return | Flow::Trap, _) => Exit::Stop,
            _ => Exit::None,
        }
    }

    /// BOLT finds jumps into a function's middle by decoding the whole binary. The profile shows those that matter:
    /// as the jump itself, or as a fall-through into a block that nothing here explains.
    fn mark_unnamed_entries(&self, records: &[&BranchRecord], marks: &mut [u8]) {
        for record in records
            .iter()
            .filter(|record| record.kind == RecordKind::Branch)
        {
            let Some((from, to)) = record.from.here().zip(record.to.here()) else {
                continue;
            };
            let Some(at) = self.index_of(to).filter(|at| *at > 0) else {
                continue;
            };
            let before = &self.code[at - 1];
            let is_entry = match self.part.contains(from) {
                true => {
                    marks[at] == 0
                        && from == before.address()
                        && before.flow() == Flow::Next
                        && self.tables.is_empty()
                }
                false => {
                    !before.flow().is_call()
                        && self
                            .binary
                            .decode_at(from)
                            .is_some_and(|it| it.target() == Some(to))
                }
            };
            marks[at] |= if is_entry { STARTS | ENTRY } else { 0 };
        }
    }

    fn end_tables_at_their_neighbours(&mut self) {
        let mut starts: Vec<Address> = self.tables.iter().map(|table| table.address).collect();
        starts.sort_unstable();
        for table in &mut self.tables {
            if let Some(next) = starts.get(starts.partition_point(|start| *start <= table.address))
            {
                table.entries.truncate(
                    ((*next - table.address) / if table.is_relative { 4 } else { 8 }) as usize,
                );
            }
        }
    }

    fn cut(&mut self, marks: &[u8]) {
        let mut start = 0;
        for index in 0..self.code.len() {
            let ends = match (self.exits[index], self.exits.get(index + 1)) {
                (_, None) => true,
                (Exit::Conditional(_), Some(Exit::Jump(_))) | (Exit::None | Exit::Erased, _) => {
                    marks[index + 1] != 0
                }
                _ => true,
            };
            self.block_of.push(self.blocks.len() as u32);
            if ends {
                let (is_entry, is_landing_pad) =
                    (marks[start] & ENTRY != 0, marks[start] & LANDING_PAD != 0);
                let range = std::mem::replace(&mut start, index + 1)..index + 1;
                self.blocks.push(Block {
                    range,
                    successors: SmallVec::new(),
                    is_entry,
                    is_landing_pad,
                });
            }
        }
    }

    fn settle_indirect_jumps(&mut self) {
        for block in &self.blocks {
            let jump = block.range.end - 1;
            match self.exits[jump] {
                Exit::UnknownJump
                    if self.blocks.len() == 1
                        || indirect::has_epilogue(self.binary, self.code, block.range.clone()) =>
                {
                    self.exits[jump] = Exit::TailCall;
                }
                Exit::UnknownJump => self.obstacle = self.obstacle.or(Some(UNKNOWN_JUMP)),
                Exit::Table(table) if self.tables[table].pattern_start < block.range.start => {
                    self.obstacle = self.obstacle.or(Some(UNKNOWN_JUMP));
                }
                _ => {}
            }
        }
    }

    fn connect(&mut self) {
        for index in 0..self.blocks.len() {
            let next = (index + 1 < self.blocks.len()).then_some(index + 1);
            self.blocks[index].successors = match (
                self.branch_of(index),
                self.exits[self.blocks[index].range.end - 1],
            ) {
                (Exit::Conditional(taken), Exit::Jump(other)) => {
                    smallvec![self.block_starting(taken), self.block_starting(other)]
                }
                (Exit::Conditional(taken), _) => [Some(self.block_starting(taken)), next]
                    .into_iter()
                    .flatten()
                    .collect(),
                (Exit::Jump(target), _) => smallvec![self.block_starting(target)],
                (Exit::None | Exit::Erased | Exit::ConditionalTailCall, _) => {
                    next.into_iter().collect()
                }
                (Exit::Table(table), _) => {
                    let mut targets: SmallVec<_> = self.tables[table]
                        .entries
                        .iter()
                        .filter_map(|to| self.block_at(*to))
                        .collect();
                    targets.sort_unstable();
                    targets.dedup();
                    targets
                }
                _ => SmallVec::new(),
            };
        }
    }

    /// Code without a symbol is no function to BOLT unless it has unwind information, and spoils the one before it.
    fn has_clean_padding(&self) -> bool {
        let next = self
            .binary
            .functions()
            .get(self.part.id.index() + 1)
            .filter(|_| self.binary.is_x86());
        next.is_none_or(|next| {
            let is_same_section = self
                .binary
                .image()
                .section_at(self.part.address)
                .is_some_and(|it| it.range().contains(&next.address));
            !is_same_section
                || !self.binary.symbols_of(next).is_empty()
                || self.binary.frame(next).is_some()
        })
    }
}

fn with_layout<T>(
    binary: &Binary,
    address: Address,
    inspect: impl FnOnce(&BoltGraph) -> Option<T>,
) -> Option<T> {
    let part = binary.function_at(address)?;
    let code = Code::decode(binary, part.owner);
    let layouts = BoltGraph::of_parts(binary, binary.function(part.owner), &code, None, &[]);
    inspect(layouts.iter().find(|layout| layout.part.id == part.id)?)
}

/// The first and last instruction of each block, if the function has as many as a YAML profile says.
pub fn numbered_blocks(
    binary: &Binary,
    function: Address,
    count: u32,
) -> Option<Vec<(Address, Address)>> {
    with_layout(binary, function, |layout| {
        let blocks = (0..layout.blocks.len())
            .map(|block| (layout.start_of(block), layout.last_of(block).address()));
        // BOLT has already given each conditional tail call a block of its own, after the others.
        let added = layout
            .exits
            .iter()
            .zip(layout.code)
            .filter(|(exit, _)| **exit == Exit::ConditionalTailCall);
        let with_added: Vec<_> = blocks
            .chain(added.map(|(_, jump)| (jump.address(), jump.address())))
            .collect();
        [layout.blocks.len(), with_added.len()]
            .contains(&(count as usize))
            .then_some(with_added)
    })
}

/// The table that BOLT calls `JUMP_TABLE/<function>.<number>`.
pub fn table_address(binary: &Binary, function: Address, number: usize) -> Option<Address> {
    with_layout(binary, function, |layout| {
        layout.tables.get(number).map(|table| table.address)
    })
}

/// What `--icp-inline` asks of a callee.
pub fn is_inlinable(binary: &Binary, callee: Address) -> bool {
    let inspect = |layout: &BoltGraph| {
        let is_call = |(exit, it): (&Exit, &Instruction)| {
            it.flow().is_call() || matches!(exit, Exit::TailCall | Exit::ConditionalTailCall)
        };
        let is_leaf = !layout.exits.iter().zip(layout.code).any(is_call);
        let has_one_way_in = layout
            .blocks
            .iter()
            .skip(1)
            .all(|block| !block.is_entry && !block.is_landing_pad);
        let is_plain = layout.obstacle.is_none() && layout.tables.is_empty() && has_one_way_in;
        (is_plain
            && (is_leaf
                || binary
                    .frame(layout.part)
                    .is_none_or(|frame| !frame.has_instructions)))
        .then_some(())
    };
    with_layout(binary, callee, inspect).is_some()
}

/// Why BOLT cannot promote a site, going by the code alone.
pub fn obstacle_of(layouts: &[BoltGraph], site: Address, by_target: bool) -> Option<String> {
    let (layout, index) = layouts
        .iter()
        .find_map(|layout| Some((layout, layout.index_of(site)?)))?;
    match (layout.obstacle, layout.exits.get(index)) {
        _ if !layout.binary.is_x86() => Some("BOLT 22 cannot promote on AArch64".to_owned()),
        (Some(reason), _) => Some(format!("BOLT cannot follow this function: {reason}")),
        (_, Some(Exit::Table(table))) if layout.tables[*table].is_relative && !by_target => Some(
            "BOLT promotes a position-independent jump table only with --icp-jt-targets".to_owned(),
        ),
        _ => None,
    }
}
