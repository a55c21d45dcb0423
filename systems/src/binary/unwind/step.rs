//! Steps from one frame's registers to its caller's, over the stack's memory.

use dynoscope_schemas::Architecture;
use gimli::{EndianSlice, EvaluationResult, Expression, LittleEndian, Register, Value};

use super::frame_rules::{Description, Formula, FrameRule, Recovery, Way};

const WORD: u64 = 8;
const X86_FRAME_POINTER: usize = 6;
const X86_STACK_POINTER: usize = 7;
const X86_PROGRAM_COUNTER: usize = 16;
const ARM_FRAME_POINTER: usize = 29;
const ARM_LINK_REGISTER: usize = 30;
const ARM_STACK_POINTER: usize = 31;
const ARM_PROGRAM_COUNTER: usize = 32;

/// The bits of an AArch64 return address that are not its signature.
const ARM_ADDRESS_BITS: u64 = (1 << 48) - 1;
/// Where Linux saves `x0`, and after it the other registers, in an AArch64 `rt_sigframe`.
const ARM_SIGNAL_REGISTERS: u64 = 312;
const MOST_EXPRESSION_STEPS: u32 = 256;

/// By their DWARF numbers.
#[derive(Clone, Copy)]
pub struct Registers {
    pub architecture: Architecture,
    pub values: [u64; ARM_PROGRAM_COUNTER + 1],
}

#[derive(Clone, Copy)]
pub struct StackMemory<'a> {
    pub start: u64,
    /// A copy, from `start` on.
    pub bytes: &'a [u8],
    /// Reads a word that the copy lacks.
    pub beyond: Option<&'a dyn Fn(u64) -> Option<u64>>,
}

pub enum Step {
    /// The program counter is a return address.
    ToCaller(Registers),
    /// Likewise, and the stack pointer may have gone either way.
    ToAnotherStack(Registers),
    /// The program counter is where a signal came.
    ToInterrupted(Registers),
    Outermost,
}

impl StackMemory<'_> {
    #[inline]
    pub fn read(&self, address: u64) -> Option<u64> {
        let offset = address.wrapping_sub(self.start) as usize;
        match self.bytes.get(offset..).and_then(<[u8]>::first_chunk) {
            Some(word) => Some(u64::from_le_bytes(*word)),
            None => self.beyond?(address),
        }
    }
}

impl Registers {
    pub fn program_counter(&self) -> u64 {
        self.values[self.choose(X86_PROGRAM_COUNTER, ARM_PROGRAM_COUNTER)]
    }

    pub fn stack_pointer(&self) -> u64 {
        self.values[self.choose(X86_STACK_POINTER, ARM_STACK_POINTER)]
    }

    pub fn frame_pointer(&self) -> u64 {
        self.values[self.choose(X86_FRAME_POINTER, ARM_FRAME_POINTER)]
    }

    pub fn set_frame_pointer(&mut self, value: u64) {
        self.values[self.choose(X86_FRAME_POINTER, ARM_FRAME_POINTER)] = value;
    }

    /// Whether a rule goes by x86's frame pointer, and that is 0, as a register is that is unknown.
    pub fn lacks_frame_pointer_for(&self, rule: &FrameRule) -> bool {
        let Way::Described(description) = &rule.way else {
            return false;
        };
        let Formula::RegisterPlus(base, _) = description.frame_address else {
            return false;
        };
        self.architecture == Architecture::X86_64
            && usize::from(base.0) == X86_FRAME_POINTER
            && self.frame_pointer() == 0
    }

    /// Returns `None` if the rule needs memory that cannot be read.
    #[inline]
    pub fn step_by_rule(&self, rule: &FrameRule, stack: &StackMemory) -> Option<Step> {
        let is_x86 = self.architecture == Architecture::X86_64;
        match &rule.way {
            Way::Outermost => Some(Step::Outermost),
            Way::Described(description) => self.step_as_described(description, stack),
            Way::Go(0) => self.step_without_frame(stack).map(Step::ToCaller),
            Way::Go(size) if is_x86 => self.step_over_go_frame(*size, stack).map(Step::ToCaller),
            // `morestack` clears it, since its goroutine may move on.
            Way::GoOnAnotherStack if self.frame_pointer() == 0 => Some(Step::Outermost),
            _ => self.step_by_frame_pointer(stack).map(Step::ToAnotherStack),
        }
    }

    /// The caller's frame pointer lies just below the return address, once the frame is set up.
    fn step_over_go_frame(&self, size: u64, stack: &StackMemory) -> Option<Self> {
        let return_slot = self.stack_pointer().wrapping_add(size);
        let record = return_slot.wrapping_sub(WORD);
        let mut caller = self.resumed_at(stack.read(return_slot)?, return_slot.wrapping_add(WORD));
        if [record, 0].contains(&self.frame_pointer()) {
            caller.set_frame_pointer(stack.read(record)?);
        }
        Some(caller)
    }

    #[inline]
    fn step_as_described(&self, rule: &Description, stack: &StackMemory) -> Option<Step> {
        let frame = self.evaluate(&rule.frame_address, None, stack)?;

        let mut caller = *self;
        for (register, recovery) in &rule.restored {
            let value = match recovery {
                Recovery::Equals(formula) => self.evaluate(formula, Some(frame), stack),
                Recovery::SavedAt(formula) => {
                    stack.read(self.evaluate(formula, Some(frame), stack)?)
                }
            };
            // In an epilogue the rule may still name the slot of a register that has been popped.
            match (value, caller.values.get_mut(usize::from(register.0))) {
                (Some(value), Some(slot)) => *slot = value,
                (None, _) if *register == rule.return_register => return None,
                _ => {}
            }
        }

        let caller = caller.resumed_at(caller.get(rule.return_register)?, frame);
        if rule.is_signal_frame {
            Some(Step::ToInterrupted(caller))
        } else {
            Some(Step::ToCaller(caller))
        }
    }

    /// The caller's registers, if the function has not touched the stack yet.
    pub fn step_without_frame(&self, stack: &StackMemory) -> Option<Self> {
        let top = self.stack_pointer();
        if self.architecture == Architecture::X86_64 {
            Some(self.resumed_at(stack.read(top)?, top.wrapping_add(WORD)))
        } else {
            Some(self.resumed_at(self.values[ARM_LINK_REGISTER], top))
        }
    }

    /// The caller's registers, if the function keeps a frame pointer.
    pub fn step_by_frame_pointer(&self, stack: &StackMemory) -> Option<Self> {
        let record = self.frame_pointer();
        let mut caller = *self;
        caller.set_frame_pointer(stack.read(record)?);
        let return_address = stack.read(record.wrapping_add(WORD))?;
        Some(caller.resumed_at(return_address, record.wrapping_add(2 * WORD)))
    }

    /// The interrupted registers, if the stack's top is a signal frame. On AArch64 no table
    /// describes one, but the kernel also copies two of its registers to a frame record.
    pub fn step_over_arm_signal(&self, stack: &StackMemory) -> Option<Self> {
        if self.architecture == Architecture::X86_64 {
            return None;
        }
        let mut interrupted = *self;
        let saved = self.stack_pointer().wrapping_add(ARM_SIGNAL_REGISTERS);
        for (position, value) in (0..).zip(&mut interrupted.values) {
            *value = stack.read(saved.wrapping_add(position * WORD))?;
        }

        let record = self.values[ARM_FRAME_POINTER];
        let copies = [stack.read(record)?, stack.read(record.wrapping_add(WORD))?];
        let is_signal_frame = copies == interrupted.values[ARM_FRAME_POINTER..=ARM_LINK_REGISTER];
        is_signal_frame.then_some(interrupted)
    }

    fn resumed_at(mut self, address: u64, stack_pointer: u64) -> Self {
        if self.architecture == Architecture::X86_64 {
            self.values[X86_PROGRAM_COUNTER] = address;
            self.values[X86_STACK_POINTER] = stack_pointer;
        } else {
            self.values[ARM_PROGRAM_COUNTER] = address & ARM_ADDRESS_BITS;
            self.values[ARM_STACK_POINTER] = stack_pointer;
        }
        self
    }

    fn choose(&self, on_x86: usize, on_arm: usize) -> usize {
        if self.architecture == Architecture::X86_64 {
            on_x86
        } else {
            on_arm
        }
    }

    fn get(&self, register: Register) -> Option<u64> {
        self.values.get(usize::from(register.0)).copied()
    }

    /// `frame` is the canonical frame address, unless that is what the formula gives.
    #[inline]
    fn evaluate(&self, formula: &Formula, frame: Option<u64>, stack: &StackMemory) -> Option<u64> {
        match formula {
            Formula::RegisterPlus(register, offset) => {
                Some(self.get(*register)?.wrapping_add_signed(*offset))
            }
            Formula::FramePlus(offset) => Some(frame?.wrapping_add_signed(*offset)),
            Formula::Expression(bytes, encoding) => {
                self.evaluate_expression(bytes, *encoding, frame, stack)
            }
        }
    }

    #[cold]
    fn evaluate_expression(
        &self,
        bytes: &[u8],
        encoding: gimli::Encoding,
        frame: Option<u64>,
        stack: &StackMemory,
    ) -> Option<u64> {
        let mut evaluation = Expression(EndianSlice::new(bytes, LittleEndian)).evaluation(encoding);
        evaluation.set_max_iterations(MOST_EXPRESSION_STEPS);
        if let Some(frame) = frame {
            evaluation.set_initial_value(frame);
        }

        let mut state = evaluation.evaluate();
        loop {
            state = match state.ok()? {
                EvaluationResult::Complete => break,
                EvaluationResult::RequiresRegister { register, .. } => {
                    evaluation.resume_with_register(Value::Generic(self.get(register)?))
                }
                EvaluationResult::RequiresMemory { address, .. } => {
                    evaluation.resume_with_memory(Value::Generic(stack.read(address)?))
                }
                _ => return None,
            };
        }
        match evaluation.as_result().first()?.location {
            gimli::Location::Address { address } => Some(address),
            _ => None,
        }
    }
}
