//! Finds the code of one fragment: all that direct jumps reach from its first instruction, within
//! a window. Each stop for the tracer costs as much as translating a hundred instructions.

use std::ops::Range;

use iced_x86::{Code, Decoder, DecoderOptions, Instruction, OpKind};

use super::control::Control;
use crate::exact::Refusal;
use crate::exact::code::Window;
use crate::trace::Memory;

/// No further sweep is begun once a fragment has this many instructions.
const ENOUGH_INSTRUCTIONS: usize = 2000;

bitflags::bitflags! {
    /// What is at a byte of the window.
    #[derive(Clone, Copy, Default)]
    pub(super) struct Found: u8 {
        const INSTRUCTION = 1;
        const TARGET = 1 << 1;
        const LOOP_HEAD = 1 << 2;
    }
}

pub struct Plan<'a> {
    pub(super) window: &'a Window,
    pub(super) head: u64,
    pub(super) instructions: Vec<(Instruction, Control)>,
    /// Positions of consecutive instructions, in the order of their addresses.
    pub(super) sweeps: Vec<Range<usize>>,
    found: Vec<Found>,
}

impl<'a> Plan<'a> {
    /// `None` if there is no instruction at `head`. `is_translated` tells other fragments' labels.
    pub fn new(
        window: &'a Window,
        head: u64,
        memory: &Memory,
        is_translated: impl Fn(u64) -> bool,
    ) -> Option<Self> {
        let mut plan = Self {
            window,
            head,
            instructions: Vec::with_capacity(window.bytes.len().min(ENOUGH_INSTRUCTIONS * 4) / 3),
            sweeps: Vec::new(),
            found: vec![Found::empty(); (window.extent.end - window.extent.start) as usize],
        };
        plan.note(head, Found::TARGET);
        let mut pending = vec![head];
        while plan.instructions.len() < ENOUGH_INSTRUCTIONS
            && let Some(start) = pending.pop()
        {
            plan.sweep(start, &mut pending, &is_translated);
        }

        plan.sweeps
            .sort_unstable_by_key(|sweep| plan.instructions[sweep.start].0.ip());
        plan.refuse_restartable_sequences(memory);
        (!plan.sweeps.is_empty()).then_some(plan)
    }

    pub(super) fn at(&self, address: u64) -> Found {
        let position = address.wrapping_sub(self.window.extent.start) as usize;
        self.found.get(position).copied().unwrap_or_default()
    }

    pub(super) fn bytes(&self, addresses: Range<u64>) -> &'a [u8] {
        let start = self.window.extent.start;
        &self.window.bytes[(addresses.start - start) as usize..(addresses.end - start) as usize]
    }

    /// From its first byte to its last.
    pub fn extent(&self) -> Range<u64> {
        let ends = self
            .sweeps
            .iter()
            .map(|sweep| self.instructions[sweep.end - 1].0.next_ip());
        self.instructions[self.sweeps[0].start].0.ip()..ends.max().unwrap_or(self.head)
    }

    fn note(&mut self, address: u64, found: Found) {
        let position = address.wrapping_sub(self.window.extent.start) as usize;
        if let Some(known) = self.found.get_mut(position) {
            *known |= found;
        }
    }

    fn sweep(&mut self, start: u64, pending: &mut Vec<u64>, is_translated: &impl Fn(u64) -> bool) {
        let window = self.window;
        let bytes = window
            .bytes
            .get((start - window.extent.start) as usize..)
            .unwrap_or_default();
        let mut decoder = Decoder::with_ip(64, bytes, start, DecoderOptions::NONE);
        let first = self.instructions.len();
        loop {
            let address = decoder.ip();
            if self.at(address).contains(Found::INSTRUCTION) {
                self.note(address, Found::TARGET);
                break;
            }
            if address >= window.extent.end || is_translated(address) {
                break;
            }
            let instruction = decoder.decode();
            if instruction.is_invalid() {
                break;
            }

            let previous = self.instructions[first..].last();
            let control = Control::of(&instruction, previous.map(|(previous, _)| previous));
            self.note(address, Found::INSTRUCTION);
            self.instructions.push((instruction, control));
            if let Control::Jump(target) | Control::Conditional(target) = control
                && window.extent.contains(&target)
            {
                let head_if_backward = if target <= address {
                    Found::LOOP_HEAD
                } else {
                    Found::empty()
                };
                self.note(target, Found::TARGET | head_if_backward);
                pending.push(target);
            }
            if !control.continues() {
                break;
            }
        }
        if self.instructions.len() > first {
            self.sweeps.push(first..self.instructions.len());
        }
    }

    /// The kernel would not restart one in the copy. Each begins by storing the address of its
    /// description, which is aligned and says that it starts just there.
    fn refuse_restartable_sequences(&mut self, memory: &Memory) {
        const START_FIELD: u64 = 8;
        const LONGEST_PREAMBLE: u64 = 64;

        for position in 1..self.instructions.len() {
            let [(load, _), (store, control)] = &mut self.instructions[position - 1..=position]
            else {
                continue;
            };
            let stores_address = load.code() == Code::Lea_r64_m
                && load.is_ip_rel_memory_operand()
                && store.code() == Code::Mov_rm64_r64
                && store.op0_kind() == OpKind::Memory
                && store.op1_register() == load.op0_register();
            let description = load.memory_displacement64();
            if stores_address
                && description % 32 == 0
                && let Ok(start) = memory.word(description + START_FIELD)
                && (store.next_ip()..store.next_ip() + LONGEST_PREAMBLE).contains(&start)
                && memory
                    .word(description)
                    .is_ok_and(|version| version as u32 == 0)
            {
                *control = Control::Refused(Refusal::RestartableSequence);
            }
        }
    }
}
