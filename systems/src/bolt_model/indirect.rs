//! Decides what BOLT makes of an indirect jump: a jump table, a tail call, or something unknown.
//!
//! BOLT recognizes these x86-64 patterns and none on AArch64. Other instructions may come between
//! those of a pattern, but the graph accepts a table only if all of them lie in one block.
//!
//! ```text
//! fixed slot    absolute table               relative table
//! jmp [slot]    jmp [table + index*8]        lea    base, [table]
//!               or                           movsxd offset, [base + index*4]
//!               mov reg, [table + index*8]   add    offset, base
//!               jmp reg                      jmp    offset
//! ```

use dynoscope_schemas::{Address, Function, Instruction};

use crate::binary::{Binary, Slot};
use crate::core::limits;
use crate::isa::{Memory, Operation, Place, Register};

const ABSOLUTE_ENTRY_SIZE: u8 = 8;
const RELATIVE_ENTRY_SIZE: u8 = 4;
/// How many instructions are searched, backwards, for the one that sets a register.
const SEARCH_DISTANCE: usize = 512;
/// The `notrack` prefix, which is the same byte as the `ds` segment prefix.
const NOTRACK_PREFIX: u8 = 0x3e;

pub enum JumpPattern {
    Table(BoltJumpTable),
    /// A jump through a slot or an array that holds functions.
    TailCall,
    Unknown,
}

pub struct BoltJumpTable {
    pub address: Address,
    /// Whether entries are offsets from the table's address, as in position-independent code.
    pub is_relative: bool,
    /// The index of the pattern's first instruction.
    pub pattern_start: usize,
    /// The index of the instruction that loads the entry.
    pub load: usize,
    /// The address that each entry leads to.
    pub entries: Vec<Address>,
}

/// Classifies the jump that ends `instructions`, which start at the beginning of `part`.
///
/// A table is read up to the first entry that `is_valid_target` refuses.
pub fn classify(
    binary: &Binary,
    part: &Function,
    instructions: &[Instruction],
    is_valid_target: &dyn Fn(Address) -> bool,
) -> JumpPattern {
    if !binary.is_x86() {
        return JumpPattern::Unknown;
    }
    let matcher = PatternMatcher {
        binary,
        instructions,
    };
    match matcher.match_jump() {
        Some(JumpSource::Slot(address)) => classify_slot(binary, part, address),
        Some(JumpSource::Array(table)) => classify_array(binary, part, table, is_valid_target),
        None => JumpPattern::Unknown,
    }
}

/// Whether a block shows that the function's stack frame is being left.
pub fn has_epilogue(binary: &Binary, block: &[Instruction]) -> bool {
    block.iter().any(|instruction| {
        if binary.is_x86() {
            matches!(binary.mnemonic(instruction), "pop" | "leave" | "popfq")
        } else {
            instruction.is_load() && binary.effect(instruction).shrinks_stack
        }
    })
}

/// A jump through a slot is a tail call if the slot is in `.bss`, or is read-only and points out of
/// the part.
fn classify_slot(binary: &Binary, part: &Function, address: Address) -> JumpPattern {
    let Some(section) = binary.image().section_at(address) else {
        return JumpPattern::Unknown;
    };
    let always_leaves_part = !section.is_writable()
        && binary
            .slot(address)
            .and_then(Slot::address)
            .is_some_and(|target| !part.contains(target));

    if section.in_file.is_empty() || always_leaves_part {
        JumpPattern::TailCall
    } else {
        JumpPattern::Unknown
    }
}

/// An array is a jump table if it has two entries or more, and one leads elsewhere than the part's
/// start or end.
fn classify_array(
    binary: &Binary,
    part: &Function,
    mut table: BoltJumpTable,
    is_valid_target: &dyn Fn(Address) -> bool,
) -> JumpPattern {
    let Some(section) = binary.image().section_at(table.address) else {
        return JumpPattern::Unknown;
    };
    table.entries = (0..table.most_entries(binary, section.range().end))
        .map_while(|index| table.read_entry(binary, index))
        .take_while(|target| is_valid_target(*target))
        .collect();

    let has_inner_target = table
        .entries
        .iter()
        .any(|target| *target != part.address && *target != part.end());
    if has_inner_target && table.entries.len() >= 2 {
        JumpPattern::Table(table)
    } else if table.is_relative {
        JumpPattern::Unknown
    } else {
        JumpPattern::TailCall
    }
}

impl BoltJumpTable {
    /// Drops the entries that do not lie wholly before an address.
    pub(super) fn end_before(&mut self, end: Address) {
        let kept = (end - self.address) / u64::from(self.entry_size());
        self.entries.truncate(kept as usize);
    }

    /// How many entries fit before the end of the table's data symbol, or else of its section.
    fn most_entries(&self, binary: &Binary, section_end: Address) -> u64 {
        let end = match binary.symbols().data_at(self.address) {
            Some(symbol) => symbol.address + symbol.size,
            None => section_end,
        };
        let room = (end - self.address) / u64::from(self.entry_size());
        room.min(limits::JUMP_TABLE_ENTRIES as u64)
    }

    fn read_entry(&self, binary: &Binary, index: u64) -> Option<Address> {
        let size = self.entry_size();
        let entry = self.address + index * u64::from(size);
        let value = binary.image().read(entry, size)?;
        if self.is_relative {
            Some(self.address + value as i32 as u64)
        } else {
            Some(Address(value))
        }
    }

    fn entry_size(&self) -> u8 {
        if self.is_relative {
            RELATIVE_ENTRY_SIZE
        } else {
            ABSOLUTE_ENTRY_SIZE
        }
    }
}

/// Where a recognized jump gets its target from.
enum JumpSource {
    Slot(Address),
    /// An array that may be a jump table. Its entries are not read yet.
    Array(BoltJumpTable),
}

/// The instruction that last set a register.
struct RegisterDefinition {
    index: usize,
    operation: Operation,
}

/// Matches the patterns backwards from the last of `instructions`, which is the jump.
struct PatternMatcher<'a> {
    binary: &'a Binary,
    instructions: &'a [Instruction],
}

impl PatternMatcher<'_> {
    fn match_jump(&self) -> Option<JumpSource> {
        let jump = self.instructions.len() - 1;
        match self.binary.effect(&self.instructions[jump]).operation {
            Operation::Transfer(Place::Memory(operand)) => self.match_memory_jump(jump, operand),
            Operation::Transfer(Place::Register(target)) => self.match_register_jump(jump, target),
            _ => None,
        }
    }

    fn match_memory_jump(&self, jump: usize, operand: Memory) -> Option<JumpSource> {
        // LLVM reads `notrack` as a segment prefix, and BOLT recognizes no operand that has a
        // segment.
        let bytes = self.binary.bytes_at(self.instructions[jump].address());
        if operand.base.is_some() || bytes.first() == Some(&NOTRACK_PREFIX) {
            return None;
        }
        if operand.index.is_none() {
            return Some(JumpSource::Slot(Address(operand.displacement as u64)));
        }
        match_absolute_load(jump, operand)
    }

    fn match_register_jump(&self, jump: usize, target: Register) -> Option<JumpSource> {
        let definition = self.find_definition(target, jump)?;
        match definition.operation {
            Operation::Copy {
                from: Place::Memory(operand),
                ..
            } => match_absolute_load(definition.index, operand),
            Operation::Sum { terms, .. }
                if terms.scale == 1 && self.mnemonic(definition.index) == "add" =>
            {
                self.match_relative_table(definition.index, target, terms.index?)
            }
            _ => None,
        }
    }

    /// Matches the `lea` and the load before `add target, addend`. Either register may hold the
    /// table's address.
    fn match_relative_table(
        &self,
        add: usize,
        target: Register,
        addend: Register,
    ) -> Option<JumpSource> {
        if target == addend {
            return None;
        }
        // The load needs the table's address, so it is the later of the two definitions.
        let load = [target, addend]
            .into_iter()
            .filter_map(|register| self.find_definition(register, add))
            .max_by_key(|definition| definition.index)?;
        let base = relative_load_base(load.operation, target, addend)?;

        let lea = self.find_definition(base, load.index)?.index;
        if self.mnemonic(lea) != "lea" {
            return None;
        }
        Some(JumpSource::Array(BoltJumpTable {
            address: self.instructions[lea].reference()?,
            is_relative: true,
            pattern_start: lea,
            load: load.index,
            entries: Vec::new(),
        }))
    }

    /// The nearest instruction before index `before` that writes a register and is not a call.
    fn find_definition(&self, register: Register, before: usize) -> Option<RegisterDefinition> {
        for index in (0..before).rev().take(SEARCH_DISTANCE) {
            let instruction = &self.instructions[index];
            let effect = self.binary.effect(instruction);
            if effect.writes(register) && !instruction.flow().is_call() {
                return Some(RegisterDefinition {
                    index,
                    operation: effect.operation,
                });
            }
        }
        None
    }

    fn mnemonic(&self, index: usize) -> &'static str {
        self.binary.mnemonic(&self.instructions[index])
    }
}

/// Matches `[table + index*8]` as the operand of the instruction with index `load`.
fn match_absolute_load(load: usize, operand: Memory) -> Option<JumpSource> {
    if operand.base.is_some() || operand.scale != ABSOLUTE_ENTRY_SIZE {
        return None;
    }
    Some(JumpSource::Array(BoltJumpTable {
        address: Address(operand.displacement as u64),
        is_relative: false,
        pattern_start: load,
        load,
        entries: Vec::new(),
    }))
}

/// If an operation is `movsxd offset, [base + index*4]` between the two operands of the `add`,
/// returns `base`.
fn relative_load_base(load: Operation, target: Register, addend: Register) -> Option<Register> {
    let Operation::Copy {
        to,
        from: Place::Memory(entry),
        width,
    } = load
    else {
        return None;
    };
    let base = if to == target { addend } else { target };

    let reads_signed_entry = width.bytes == RELATIVE_ENTRY_SIZE && width.signed;
    let indexes_base =
        entry.base == Some(base) && entry.scale == RELATIVE_ENTRY_SIZE && entry.displacement == 0;
    (reads_signed_entry && indexes_base).then_some(base)
}
