//! Finds the callers of a sample in the copy of its stack.
//!
//! Where a file's tables do not describe a frame, the caller is guessed, and kept only if a call
//! comes before its address.

use dynoscope_schemas::{Architecture, RuntimeAddress};
use rustc_hash::FxHashMap;

use super::files::MappedFiles;
use crate::binary::{CopiedStack, FrameRule, Registers, Step};
use crate::core::limits;
use crate::profile::model::Location;
use crate::profile::perf::event::UserState;
use crate::profile::perf::maps::AddressTranslator;
use crate::profile::perf::wire::Cursor;

/// perf's number for each x86-64 register, in the order of their DWARF numbers.
const X86_REGISTERS: [u32; 17] = [0, 3, 2, 1, 4, 5, 6, 7, 16, 17, 18, 19, 20, 21, 22, 23, 8];
/// On AArch64 the two numberings agree, and only it has a register with this number.
const ARM_PROGRAM_COUNTER: u32 = 32;

/// One core's unwinder, with the rules that it has looked up so far.
pub struct Unwinder<'a> {
    files: &'a MappedFiles<'a>,
    rules: FxHashMap<Location, Option<FrameRule>>,
}

impl<'a> Unwinder<'a> {
    pub fn new(files: &'a MappedFiles<'a>) -> Self {
        Self {
            files,
            rules: FxHashMap::default(),
        }
    }

    /// Appends an address in each frame, the innermost first. Returns whether the last is the
    /// thread's first.
    pub fn unwind(
        &mut self,
        state: &UserState,
        translator: &mut AddressTranslator,
        addresses: &mut Vec<RuntimeAddress>,
    ) -> bool {
        let mut registers = registers_of(state);
        let stack = CopiedStack {
            start: registers.stack_pointer(),
            bytes: state.stack,
        };

        let mut has_called = false;
        while addresses.len() < limits::STACK_DEPTH {
            // A return address may lie in the next line, or in the next function.
            let address =
                RuntimeAddress(registers.program_counter().wrapping_sub(has_called.into()));
            let location = translator.locate_user_code(address);
            let rule = location.and_then(|location| self.rule_at(location));
            let step = match rule {
                Some(rule) => registers.step_by_rule(rule, &stack),
                None => self.guess(&registers, location, has_called, &stack, translator),
            };
            if location.is_some() {
                addresses.push(address);
            }

            match step {
                Some(Step::Outermost) => return true,
                Some(Step::ToInterrupted(interrupted)) => {
                    registers = interrupted;
                    has_called = false;
                }
                Some(Step::ToCaller(caller)) if is_further_out(&caller, &registers, has_called) => {
                    registers = caller;
                    has_called = true;
                }
                _ => break,
            }
        }
        false
    }

    #[inline]
    fn rule_at(&mut self, location: Location) -> Option<&FrameRule> {
        let entry = self.rules.entry(location);
        entry
            .or_insert_with(|| self.files.rule_at(location))
            .as_ref()
    }

    fn guess(
        &self,
        registers: &Registers,
        location: Option<Location>,
        has_called: bool,
        stack: &CopiedStack,
        translator: &mut AddressTranslator,
    ) -> Option<Step> {
        if has_called && let Some(interrupted) = registers.step_over_arm_signal(stack) {
            return Some(Step::ToInterrupted(interrupted));
        }

        let mut guesses = [
            registers.step_by_frame_pointer(stack),
            registers.step_without_frame(stack).filter(|_| !has_called),
        ];
        if self.files.is_stub(location?) {
            guesses.reverse();
        }
        let follows_call = |caller: &Registers| {
            let last_byte = RuntimeAddress(caller.program_counter().wrapping_sub(1));
            let location = translator.locate_user_code(last_byte);
            location.is_some_and(|location| self.files.may_end_call(location))
        };
        guesses
            .into_iter()
            .flatten()
            .find(follows_call)
            .map(Step::ToCaller)
    }
}

/// A stack that loops does not rise. Only a function that has made no call can have no frame.
fn is_further_out(caller: &Registers, callee: &Registers, has_called: bool) -> bool {
    caller.stack_pointer() > callee.stack_pointer()
        || (!has_called && caller.stack_pointer() == callee.stack_pointer())
}

/// A register that the sample lacks is 0.
fn registers_of(state: &UserState) -> Registers {
    let value_of = |number: u32| {
        let bit = 1 << number;
        let position = (state.register_mask & (bit - 1)).count_ones() as usize;
        let value = Cursor(state.registers).u64_at(position * size_of::<u64>());
        value
            .filter(|_| state.register_mask & bit != 0)
            .unwrap_or(0)
    };

    if state.register_mask & (1 << ARM_PROGRAM_COUNTER) != 0 {
        return Registers {
            architecture: Architecture::Aarch64,
            values: std::array::from_fn(|number| value_of(number as u32)),
        };
    }
    Registers {
        architecture: Architecture::X86_64,
        values: std::array::from_fn(|number| {
            X86_REGISTERS.get(number).copied().map_or(0, value_of)
        }),
    }
}
