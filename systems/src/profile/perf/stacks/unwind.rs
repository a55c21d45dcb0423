//! Finds the callers of a sample in its stack.
//!
//! Where a file's tables do not describe a frame, the caller is guessed, and kept only if a call
//! comes before its address.
//!
//! A copy of the stack may end too soon. The kernel's chain of frame pointers then goes on, for code
//! that is sure to keep them. Otherwise the rest is read from the process, a moment late, and kept
//! only if each call there leads to the next frame's function, up to the thread's first.

use dynoscope_schemas::{Architecture, RuntimeAddress};

use super::facts::CodeFacts;
use super::files::CallFit;
use crate::binary::{Registers, StackMemory, Step};
use crate::core::limits;
use crate::profile::model::Location;
use crate::profile::perf::event::UserState;
use crate::profile::perf::maps::AddressTranslator;
use crate::profile::perf::wire::Cursor;

/// perf's number for each x86-64 register, in the order of their DWARF numbers.
const X86_REGISTERS: [u32; 17] = [0, 3, 2, 1, 4, 5, 6, 7, 16, 17, 18, 19, 20, 21, 22, 23, 8];
/// On AArch64 the two numberings agree, and only it has a register with this number.
const ARM_PROGRAM_COUNTER: u32 = 32;

const WORD: u64 = 8;
/// This many words of arguments may have been pushed for a call.
const PUSHED_WORDS: u64 = 8;
/// How far up the frame pointer of a function that moves the stack pointer freely is looked for.
const SEARCHED_WORDS: u64 = 2048;

/// A thread at one moment.
pub struct Moment<'a> {
    pub registers: Registers,
    pub memory: StackMemory<'a>,
    /// The return addresses that the kernel found by frame pointers.
    pub chain: &'a [[u8; 8]],
    /// Reads the process's memory as it is now, a little later.
    pub later: Option<&'a dyn Fn(u64) -> Option<u64>>,
}

pub struct Unwinder<'a, 'm> {
    pub facts: &'a mut CodeFacts,
    pub translator: &'a mut AddressTranslator<'m>,
    /// An address in each frame, the innermost first.
    pub addresses: &'a mut Vec<RuntimeAddress>,
}

/// The frame that is to be left next.
#[derive(Clone, Copy)]
struct Frame {
    registers: Registers,
    /// The program counter is a return address.
    has_called: bool,
}

enum WalkEnd {
    Outermost,
    /// The frame's address has been added, and its caller cannot be found.
    StuckAt(Location),
    Lost,
}

impl Unwinder<'_, '_> {
    /// Returns whether the last frame is the thread's first.
    pub fn unwind(&mut self, moment: &Moment) -> bool {
        let mut frame = Frame {
            registers: moment.registers,
            has_called: false,
        };
        let location = match self.walk(&mut frame, &moment.memory, false) {
            WalkEnd::Outermost => return true,
            WalkEnd::Lost => return false,
            WalkEnd::StuckAt(location) => location,
        };

        let is_go = self
            .facts
            .site(location)
            .rule
            .as_ref()
            .is_some_and(|rule| rule.is_go());
        if (is_go || self.facts.files.is_generated(location))
            && let Some(rest) = rest_of_chain(moment, frame.registers.frame_pointer())
        {
            return self.follow_chain(rest);
        }
        let Some(later) = moment.later else {
            return false;
        };
        let memory = StackMemory {
            beyond: Some(later),
            ..moment.memory
        };
        let sure = self.addresses.len();
        self.addresses.pop();
        let is_whole = matches!(self.walk(&mut frame, &memory, true), WalkEnd::Outermost);
        if !is_whole {
            self.addresses.truncate(sure);
        }
        is_whole
    }

    /// Code without frame pointers sends the kernel astray, so a chain is cut at its first address
    /// that nothing returns to. Returns whether it reaches the thread's first frame.
    pub fn follow_chain(&mut self, return_addresses: &[[u8; 8]]) -> bool {
        for word in return_addresses {
            let last_byte = RuntimeAddress(u64::from_le_bytes(*word).wrapping_sub(1));
            let Some(location) = self.translator.locate_user_code(last_byte) else {
                break;
            };
            let site = self.facts.site(location);
            if !site.may_be_returned_to {
                break;
            }
            self.addresses.push(last_byte);
            if site.rule.as_ref().is_some_and(|rule| rule.is_outermost()) {
                return true;
            }
        }
        false
    }

    fn walk(&mut self, frame: &mut Frame, memory: &StackMemory, checks_calls: bool) -> WalkEnd {
        let mut callee = None;
        while self.addresses.len() < limits::STACK_DEPTH {
            // A return address may lie in the next line, or in the next function.
            let counter = frame.registers.program_counter();
            let address = RuntimeAddress(counter.wrapping_sub(frame.has_called.into()));
            let location = self.translator.locate_user_code(address);
            let step = match location {
                Some(location) => {
                    if frame.has_called && self.facts.site(location).precedes_planted_return {
                        self.addresses.push(RuntimeAddress(counter));
                        return WalkEnd::Outermost;
                    }
                    self.addresses.push(address);
                    self.step(frame, location, memory)
                }
                None if frame.has_called && counter == 0 => return WalkEnd::Outermost,
                None => arm_signal_step(frame, memory),
            };

            // Nothing calls the code that a signal handler or a goroutine returns to.
            let was_called = !matches!(step, Some(Step::Outermost | Step::ToInterrupted(_)));
            if checks_calls
                && frame.has_called
                && was_called
                && let (Some(call), Some(callee)) = (location, callee)
                && self.facts.fit_of_call(call, callee) == CallFit::No
            {
                return WalkEnd::Lost;
            }
            callee = location;

            let (registers, has_called) = match (step, location) {
                (Some(Step::Outermost), _) => return WalkEnd::Outermost,
                (Some(Step::ToInterrupted(interrupted)), _) => (interrupted, false),
                (Some(Step::ToAnotherStack(caller)), _) => (caller, true),
                (Some(Step::ToCaller(caller)), _) if is_further_out(&caller, frame) => {
                    (caller, true)
                }
                (None, Some(location)) => return WalkEnd::StuckAt(location),
                _ => break,
            };
            *frame = Frame {
                registers,
                has_called,
            };
        }
        WalkEnd::Lost
    }

    #[inline]
    fn step(
        &mut self,
        frame: &mut Frame,
        location: Location,
        memory: &StackMemory,
    ) -> Option<Step> {
        let Some(rule) = &self.facts.site(location).rule else {
            return self.guess(frame, location, memory);
        };
        if !frame.registers.lacks_frame_pointer_for(rule) {
            return frame.registers.step_by_rule(rule, memory);
        }
        let found = self.find_frame_pointer(frame.registers.stack_pointer(), location, memory)?;
        frame.registers.set_frame_pointer(found);
        let rule = self.facts.site(location).rule.as_ref()?;
        frame.registers.step_by_rule(rule, memory)
    }

    /// The kernel does not tell that of a thread that waits. It lies where the function's prologue
    /// says, or further up. There, locals may hold old frames, so only a direct call will do.
    fn find_frame_pointer(
        &mut self,
        top: u64,
        location: Location,
        memory: &StackMemory,
    ) -> Option<u64> {
        let frame_size = self.facts.bytes_below_frame_pointer(location);
        for words in 0..SEARCHED_WORDS {
            let record = top.wrapping_add(frame_size.unwrap_or(0) + words * WORD);
            let last_byte = memory.read(record.wrapping_add(WORD))?.wrapping_sub(1);
            let Some(call) = self.translator.locate_user_code(RuntimeAddress(last_byte)) else {
                continue;
            };
            match self.facts.fit_of_call(call, location) {
                CallFit::Yes => return Some(record),
                CallFit::Perhaps if frame_size.is_some() && words <= PUSHED_WORDS => {
                    return Some(record);
                }
                _ => {}
            }
        }
        None
    }

    fn guess(&mut self, frame: &Frame, location: Location, memory: &StackMemory) -> Option<Step> {
        if let Some(step) = arm_signal_step(frame, memory) {
            return Some(step);
        }

        let registers = &frame.registers;
        let mut guesses = [
            registers.step_by_frame_pointer(memory),
            registers
                .step_without_frame(memory)
                .filter(|_| !frame.has_called),
        ];
        let files = &self.facts.files;
        if files.is_stub(location) {
            guesses.reverse();
        }
        let follows_call = |caller: &Registers| {
            let last_byte = RuntimeAddress(caller.program_counter().wrapping_sub(1));
            let location = self.translator.locate_user_code(last_byte);
            location.is_some_and(|location| files.may_end_call(location))
        };
        guesses
            .into_iter()
            .flatten()
            .find(follows_call)
            .map(Step::ToCaller)
    }
}

fn arm_signal_step(frame: &Frame, memory: &StackMemory) -> Option<Step> {
    let interrupted = frame.registers.step_over_arm_signal(memory);
    interrupted
        .filter(|_| frame.has_called)
        .map(Step::ToInterrupted)
}

/// The part of the kernel's chain from the frame record at this address on, if it came by there.
fn rest_of_chain<'a>(moment: &Moment<'a>, wanted: u64) -> Option<&'a [[u8; 8]]> {
    let mut record = moment.registers.frame_pointer();
    for position in 0..moment.chain.len() {
        if record == wanted {
            return Some(&moment.chain[position..]);
        }
        record = moment.memory.read(record)?;
    }
    None
}

/// A stack that loops does not rise. Only a function that has made no call can have no frame.
fn is_further_out(caller: &Registers, callee: &Frame) -> bool {
    let top = callee.registers.stack_pointer();
    caller.stack_pointer() > top || (!callee.has_called && caller.stack_pointer() == top)
}

/// A register that the sample lacks is 0.
pub fn registers_of(state: &UserState) -> Registers {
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
