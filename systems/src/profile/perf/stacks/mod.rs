//! The call stack of each sample: unwound from the stack's memory, from the CPU's record of calls,
//! or as the kernel followed the frame pointers.

mod facts;
mod files;
mod fold;
mod labels;
mod perf_map;
mod unwind;

use std::sync::Arc;

use dynoscope_schemas::RuntimeAddress;

use self::facts::CodeFacts;
pub use self::files::MappedFiles;
use self::fold::fold_recursion;
pub use self::labels::Labels;
pub use self::perf_map::PerfMap;
pub use self::unwind::Moment;
use self::unwind::{Unwinder, registers_of};
use super::event::{Event, PerfSample};
use super::maps::{AddressTranslator, is_kernel};
use crate::binary::StackMemory;
use crate::core::limits;
use crate::profile::model::paths::{StackFrame, StackTree};

/// One core's reader of stacks. It holds the one that it has read last.
pub struct StackReader {
    facts: CodeFacts,
    /// An address in each frame, the outermost first.
    pub addresses: Vec<RuntimeAddress>,
    /// Whether the outermost is known to be the thread's first.
    pub is_whole: bool,
    /// Recursion is folded in stacks with more frames than this.
    pub folds_above: usize,
}

impl StackReader {
    pub fn new(files: Arc<MappedFiles>) -> Self {
        Self {
            facts: CodeFacts::new(files),
            addresses: Vec::new(),
            is_whole: false,
            folds_above: limits::UNFOLDED_DEPTH,
        }
    }

    /// `user_chain` is the part of its call chain that is in user code. `later` reads the process's
    /// memory, if that still runs.
    pub fn read_sample(
        &mut self,
        event: &Event,
        sample: &PerfSample,
        sampled: RuntimeAddress,
        user_chain: &[[u8; 8]],
        later: Option<&dyn Fn(u64) -> Option<u64>>,
        translator: &mut AddressTranslator,
    ) {
        let return_addresses = user_chain.get(1..).unwrap_or_default();
        let mut unwinder = self.unwinder(translator);
        let is_whole = if let Some(state) = event.user_state(sample) {
            let registers = registers_of(&state);
            unwinder.unwind(&Moment {
                registers,
                memory: StackMemory {
                    start: registers.stack_pointer(),
                    bytes: state.stack,
                    beyond: None,
                },
                chain: return_addresses,
                later,
            })
        } else {
            let innermost = user_chain.first().map(|word| u64::from_le_bytes(*word));
            let in_user_code = Some(sampled).filter(|address| !is_kernel(*address));
            unwinder
                .addresses
                .extend(innermost.map(RuntimeAddress).or(in_user_code));
            if event.has_hardware_call_stack() {
                let sites = event.hardware_calls(sample).map(|call| call.from);
                let is_user_code = |site: &_| unwinder.translator.locate_user_code(*site).is_some();
                unwinder.addresses.extend(sites.filter(is_user_code));
                false
            } else {
                unwinder.follow_chain(return_addresses)
            }
        };
        self.addresses.truncate(limits::STACK_DEPTH);

        let is_kernel_thread = is_kernel(sampled) && self.addresses.is_empty();
        self.is_whole = is_whole || is_kernel_thread;
        self.finish(is_kernel(sampled), translator);
        // In user code the sampled address stands for the innermost frame. It may be more precise.
        if !is_kernel(sampled) {
            self.addresses.pop();
        }
        self.addresses.push(sampled);
    }

    /// The innermost frame is in user code, also if the thread `is_in_kernel`.
    pub fn read_moment(
        &mut self,
        moment: &Moment,
        is_in_kernel: bool,
        translator: &mut AddressTranslator,
    ) {
        self.is_whole = self.unwinder(translator).unwind(moment);
        if self.addresses.is_empty() {
            self.addresses
                .push(RuntimeAddress(moment.registers.program_counter()));
        }
        self.finish(is_in_kernel, translator);
    }

    pub fn innermost(&self) -> RuntimeAddress {
        self.addresses[self.addresses.len() - 1]
    }

    /// Returns the node of the innermost frame.
    #[inline]
    pub fn add_to(
        &self,
        stacks: &mut StackTree,
        mut frame_at: impl FnMut(RuntimeAddress) -> StackFrame,
    ) -> u32 {
        let cut = (!self.is_whole).then_some(StackFrame::CUT);
        let frames = self.addresses.iter().map(|address| frame_at(*address));
        stacks
            .path(cut.into_iter().chain(frames))
            .expect("a stack has a frame")
    }

    fn unwinder<'a, 'm>(
        &'a mut self,
        translator: &'a mut AddressTranslator<'m>,
    ) -> Unwinder<'a, 'm> {
        self.addresses.clear();
        Unwinder {
            facts: &mut self.facts,
            translator,
            addresses: &mut self.addresses,
        }
    }

    fn finish(&mut self, is_in_kernel: bool, translator: &mut AddressTranslator) {
        // The instruction after a system call may be of the next line.
        if is_in_kernel
            && let Some(innermost) = self.addresses.first_mut()
            && let Some(location) = translator.locate_user_code(*innermost)
            && let Some(length) = self.facts.system_call_before(location)
        {
            innermost.0 -= length;
        }
        self.addresses.reverse();
        if self.addresses.len() > self.folds_above {
            fold_recursion(&mut self.addresses);
        }
    }
}
