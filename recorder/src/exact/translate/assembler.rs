//! Appends instructions to a part of an area, and marks the program's state at each.

use iced_x86::Register;

use super::encodings::{JMP, NOPS, NUMBER_TO_SLOT};
use super::state::{Mark, State};
use crate::exact::shared::SharedMemory;

/// A processor fetches this many aligned bytes at once, so it sees a change within them whole.
const FETCH_BLOCK: u32 = 32;

pub struct Assembler {
    /// The offset of `unflushed`.
    origin: u32,
    unflushed: Vec<u8>,
    marks: Vec<Mark>,
    /// The next instruction is marked with these three, which [`Mark`] describes.
    pub address: u64,
    pub state: State,
    pub final_words: u8,
}

impl Assembler {
    pub fn new(origin: u32) -> Self {
        Self {
            origin,
            unflushed: Vec::new(),
            marks: Vec::new(),
            address: 0,
            state: State::empty(),
            final_words: 0,
        }
    }

    pub fn position(&self) -> u32 {
        self.origin + self.unflushed.len() as u32
    }

    pub fn flush(&mut self, area: &SharedMemory) {
        area.write(self.origin, &self.unflushed);
        self.origin = self.position();
        self.unflushed.clear();
    }

    pub fn mark_at(&self, offset: u32) -> Option<Mark> {
        let following = self.marks.partition_point(|mark| mark.offset <= offset);
        let mut mark = *self.marks[..following].last()?;
        if mark.state.contains(State::COPIED) {
            mark.address += u64::from(offset - mark.offset);
        }
        Some(mark)
    }

    /// The program is about to go on at `address`, and the log's last word is final.
    pub fn between_runs(&mut self, address: u64, state: State) {
        self.address = address;
        self.state = state;
        self.final_words = 1;
    }

    pub fn take_state_of(&mut self, other: &Self) {
        self.address = other.address;
        self.state = other.state;
        self.final_words = other.final_words;
    }

    /// Instructions of ours, between which the program's state does not change.
    pub fn emit(&mut self, bytes: &[u8]) {
        self.mark(self.state);
        self.unflushed.extend_from_slice(bytes);
    }

    /// The program's next instruction, as it is.
    pub fn copy(&mut self, bytes: &[u8]) {
        self.mark(self.state | State::COPIED);
        self.unflushed.extend_from_slice(bytes);
        self.address += bytes.len() as u64;
    }

    fn mark(&mut self, state: State) {
        let mark = Mark {
            address: self.address,
            offset: self.position(),
            state,
            final_words: self.final_words,
        };
        let is_implied = self.marks.last().is_some_and(|last| {
            let copied = if state.contains(State::COPIED) {
                mark.offset - last.offset
            } else {
                0
            };
            last.state == state
                && last.final_words == mark.final_words
                && last.address.wrapping_add(copied.into()) == mark.address
        });
        if !is_implied {
            self.marks.push(mark);
        }
    }

    pub fn emit_with_byte(&mut self, opcode: &[u8], byte: u32) {
        self.emit(opcode);
        self.unflushed.push(byte as u8);
    }

    /// Returns the offset of the number.
    pub fn emit_with_number(&mut self, opcode: &[u8], number: u32) -> u32 {
        self.emit(opcode);
        self.unflushed.extend(number.to_le_bytes());
        self.position() - 4
    }

    /// Changes a number that has not been flushed.
    pub fn set_number(&mut self, offset: u32, number: u32) {
        let start = (offset - self.origin) as usize;
        self.unflushed[start..start + 4].copy_from_slice(&number.to_le_bytes());
    }

    /// An instruction that ends in the distance to `target`. Returns the offset of that.
    pub fn emit_relative(&mut self, opcode: &[u8], target: u32) -> u32 {
        let site = self.position() + opcode.len() as u32;
        self.emit_with_number(opcode, distance(site, target))
    }

    /// As [`Self::emit_relative`], so that the target can be changed while the code runs.
    pub fn emit_patchable(&mut self, opcode: &[u8], target: u32) -> u32 {
        let room = FETCH_BLOCK - (self.position() + opcode.len() as u32) % FETCH_BLOCK;
        if room < 4 {
            self.emit(NOPS[room as usize]);
        }
        self.emit_relative(opcode, target)
    }

    pub fn jump(&mut self, target: u32) {
        self.emit_relative(JMP, target);
    }

    /// A short branch to a place that [`Self::land`] gives later.
    pub fn skip(&mut self, opcode: &[u8]) -> Skip {
        self.emit_with_byte(opcode, 0);
        Skip(self.position())
    }

    pub fn land(&mut self, Skip(end): Skip) {
        self.unflushed[(end - 1 - self.origin) as usize] = (self.position() - end) as u8;
    }

    pub fn branch_back(&mut self, opcode: &[u8], target: u32) {
        let end = self.position() + opcode.len() as u32 + 1;
        self.emit_with_byte(opcode, target.wrapping_sub(end));
    }

    /// `mov gs:[field], register`
    pub fn store(&mut self, field: u32, register: Register) {
        self.access_slot(0x89, register, field);
    }

    /// `mov register, gs:[field]`
    pub fn load(&mut self, register: Register, field: u32) {
        self.access_slot(0x8b, register, field);
    }

    fn access_slot(&mut self, opcode: u8, register: Register, field: u32) {
        let number = register.number() as u8;
        let rex = 0x48 | (number >> 3) << 2;
        self.emit_with_number(&[0x65, rex, opcode, (number & 7) << 3 | 4, 0x25], field);
    }

    pub fn store_number(&mut self, field: u32, number: u32) {
        self.emit_with_number(NUMBER_TO_SLOT, field);
        self.unflushed.extend(number.to_le_bytes());
    }

    /// `mov register, value`
    pub fn set(&mut self, register: Register, value: u64) {
        let number = register.number() as u8;
        let opcode = 0xb8 | number & 7;
        match u32::try_from(value) {
            Ok(small) if number < 8 => _ = self.emit_with_number(&[opcode], small),
            Ok(small) => _ = self.emit_with_number(&[0x41, opcode], small),
            Err(_) => {
                self.emit(&[0x48 | number >> 3, opcode]);
                self.unflushed.extend(value.to_le_bytes());
            }
        }
    }
}

/// Where a short branch ends.
#[must_use]
pub struct Skip(u32);

/// What a branch holds at `site`, its last four bytes, to reach `target`.
pub fn distance(site: u32, target: u32) -> u32 {
    target.wrapping_sub(site + 4)
}
