//! The ways into a label from outside its fragment. Each checks that the log has room.

use iced_x86::Register;

use super::assembler::Assembler;
use super::encodings::*;
use super::state::State;
use super::{INDIRECT_TABLE, RETURN_TABLE, Request, Translator};
use crate::exact::shared::slot;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum EntryKind {
    Jump,
    /// `r10` has the program's return address, to replace the one that the copy's `call` pushed.
    Call,
    /// It comes from a table, with the target in `r10` and `rcx` borrowed. That may be another
    /// target with the same low bits, so it compares, and passes the others down a chain.
    Indirect,
    /// Likewise, by a real `ret`, so that the processor still predicts it.
    Return,
}

#[derive(Clone, Copy, Debug)]
pub struct Entry {
    pub address: u64,
    pub kind: EntryKind,
    pub offset: u32,
    /// For one in a table, the distance in its jump down the chain.
    pub chain: u32,
}

impl EntryKind {
    pub fn table(self) -> Option<u32> {
        match self {
            Self::Jump | Self::Call => None,
            Self::Indirect => Some(INDIRECT_TABLE),
            Self::Return => Some(RETURN_TABLE),
        }
    }
}

const LOOKING_UP: State = State::TARGET_IN_R10.union(State::RCX_BORROWED);

impl Translator {
    /// Entries for a label that has been written without them.
    pub fn add_entries(&mut self, address: u64, kind: EntryKind, label: u32) -> Vec<Entry> {
        let mut entries = Vec::new();
        self.write_entry(address, kind, &mut entries);
        self.hot.jump(label);
        entries
    }

    pub fn miss_of_table(&self, kind: EntryKind) -> u32 {
        self.table_misses[usize::from(kind == EntryKind::Return)]
    }

    /// Code that stands in for an entry, and asks for it. One serves a whole table.
    pub fn add_miss(&mut self, address: u64, kind: EntryKind) -> u32 {
        let offset = self.cold.position();
        let logs_stack_pointer = self.follows_calls;
        let code = &mut self.cold;
        match kind {
            EntryKind::Jump => code.between_runs(address, State::empty()),
            EntryKind::Call => finish_call(code, address, logs_stack_pointer),
            EntryKind::Indirect => code.between_runs(0, LOOKING_UP),
            EntryKind::Return => finish_return(code),
        }
        self.ask(Request::Entry(kind));
        offset
    }

    /// It runs on into the label. Nothing may run into it, but a call into its own return.
    pub(super) fn write_entry(&mut self, address: u64, kind: EntryKind, entries: &mut Vec<Entry>) {
        match kind {
            EntryKind::Jump | EntryKind::Call => self.write_direct_entry(address, kind, entries),
            _ => entries.push(self.write_table_entry(address, kind)),
        }
        self.hot.between_runs(address, State::empty());
    }

    fn write_direct_entry(&mut self, address: u64, kind: EntryKind, entries: &mut Vec<Entry>) {
        let entry = |kind, offset| Entry {
            address,
            kind,
            offset,
            chain: 0,
        };
        self.hot.between_runs(address, State::RCX_IN_R10);
        let when_full = self.hot.position();
        self.hot.jump(self.cold.position());

        if kind == EntryKind::Call {
            entries.push(entry(kind, self.hot.position()));
            finish_call(&mut self.hot, address, self.follows_calls);
        }
        entries.push(entry(EntryKind::Jump, self.hot.position()));
        self.hot.between_runs(address, State::empty());
        self.hot.emit(MOV_R10_RCX);
        self.hot.state = State::RCX_IN_R10;
        self.check_for_room(when_full);
        self.hot.emit(MOV_RCX_R10);
    }

    fn write_table_entry(&mut self, address: u64, kind: EntryKind) -> Entry {
        let offset = self.hot.position();
        match kind {
            EntryKind::Return => finish_return(&mut self.hot),
            _ => self.hot.between_runs(0, LOOKING_UP),
        }
        match i32::try_from(address) {
            Ok(low) => {
                _ = self
                    .hot
                    .emit_with_number(RCX_FROM_R10_PLUS, low.wrapping_neg() as u32)
            }
            Err(_) => {
                self.hot.set(Register::RCX, address.wrapping_neg());
                self.hot.emit(ADD_R10_TO_RCX);
            }
        }
        let is_this_target = self.hot.skip(JRCXZ);

        // One jump serves for another target and for a full log, which `rcx` tells apart.
        let when_unusual = self.hot.position();
        self.hot.jump(self.cold.position());
        self.cold.take_state_of(&self.hot);
        let is_full = self.cold.skip(JRCXZ);
        // Now and then it asks the tracer instead, who moves the target to the front of its chain.
        self.cold.emit(RCX_SELDOM_ZERO);
        let is_sample = self.cold.skip(JRCXZ);
        let chain = self.cold.emit_patchable(JMP, 0);
        self.cold.land(is_sample);
        self.cold.jump(self.miss_of_table(kind));
        self.cold.land(is_full);

        self.hot.land(is_this_target);
        self.check_for_room(when_unusual);
        self.hot.load(Register::RCX, slot::BORROWED);
        Entry {
            address,
            kind,
            offset,
            chain,
        }
    }

    /// `when_full` is near, and leads to the cold code that this adds.
    fn check_for_room(&mut self, when_full: u32) {
        self.hot.emit(PREFETCH_LOG);
        self.hot.emit(RCX_ZERO_IF_LOG_FULL);
        self.hot.branch_back(JRCXZ, when_full);
        self.cold.take_state_of(&self.hot);
        self.cold.emit_relative(ADDRESS_TO_RCX, self.hot.position());
        self.cold.jump(self.routines.change_chunk.start);
    }
}

fn finish_call(code: &mut Assembler, address: u64, logs_stack_pointer: bool) {
    code.between_runs(address, State::RETURN_UNWRITTEN);
    code.final_words += u8::from(logs_stack_pointer);
    code.emit(R10_TO_TOP_OF_STACK);
    if logs_stack_pointer {
        code.emit_with_byte(ADVANCE_LOG, 4);
    }
    code.between_runs(address, State::empty());
}

fn finish_return(code: &mut Assembler) {
    code.between_runs(0, LOOKING_UP | State::RETURN_OVERWRITTEN);
    code.emit(R10_BELOW_STACK);
}
