//! The call stack of each sample: unwound from a copy of the stack, from the CPU's record of calls,
//! or as the kernel followed the frame pointers.

mod files;
mod labels;
mod unwind;

use dynoscope_schemas::RuntimeAddress;
use rustc_hash::FxHashMap;

pub use self::files::MappedFiles;
pub use self::labels::Labels;
use self::unwind::Unwinder;
use super::event::{Event, PerfSample};
use super::maps::{AddressTranslator, is_kernel};
use crate::core::limits;
use crate::profile::model::Location;
use crate::profile::model::paths::{StackFrame, StackTree};

/// In a call chain, the addresses of user code follow this marker.
const CONTEXT_USER: u64 = -512_i64 as u64;

/// One core's reader of stacks.
pub struct StackReader<'a> {
    files: &'a MappedFiles<'a>,
    labels: &'a Labels,
    unwinder: Unwinder<'a>,
    /// The answers of [`MappedFiles::may_be_returned_to`] so far.
    call_ends: FxHashMap<Location, bool>,
    /// An address in each user frame of the current sample, the innermost first.
    addresses: Vec<RuntimeAddress>,
}

impl<'a> StackReader<'a> {
    pub fn new(files: &'a MappedFiles<'a>, labels: &'a Labels) -> Self {
        Self {
            files,
            labels,
            unwinder: Unwinder::new(files),
            call_ends: FxHashMap::default(),
            addresses: Vec::new(),
        }
    }

    pub fn add_stack(
        &mut self,
        event: &Event,
        sample: &PerfSample,
        period: i64,
        translator: &mut AddressTranslator,
        stacks: &mut StackTree,
    ) {
        let Some(sampled) = sample.ip else {
            return;
        };
        let is_whole = self.find_user_frames(event, sample, translator);
        // In user code the sampled address stands for the innermost frame. It may be more precise.
        let callers = self.addresses.iter().skip(usize::from(!is_kernel(sampled)));

        let is_kernel_thread = is_kernel(sampled) && self.addresses.is_empty();
        let mut parent = None;
        if !is_whole && !is_kernel_thread {
            parent = Some(stacks.child(None, StackFrame::CUT));
        }
        for address in callers.rev() {
            parent = Some(stacks.child(parent, self.frame_at(*address, sample.pid, translator)));
        }
        let leaf = stacks.child(parent, self.frame_at(sampled, sample.pid, translator));
        stacks.value_mut(leaf).add((sample.pid, sample.tid), period);
    }

    /// Returns whether the outermost is known to be the thread's first.
    fn find_user_frames(
        &mut self,
        event: &Event,
        sample: &PerfSample,
        translator: &mut AddressTranslator,
    ) -> bool {
        self.addresses.clear();
        if let Some(state) = event.user_state(sample) {
            return self
                .unwinder
                .unwind(&state, translator, &mut self.addresses);
        }

        let (words, _) = sample.call_chain.as_chunks();
        let words = words.iter().map(|word| u64::from_le_bytes(*word));
        let mut user_chain = words.skip_while(|word| *word != CONTEXT_USER).skip(1);
        let sampled_user_code = sample.ip.filter(|address| !is_kernel(*address));
        self.addresses
            .extend(user_chain.next().map(RuntimeAddress).or(sampled_user_code));

        if event.has_hardware_call_stack() {
            let sites = event.hardware_calls(sample).map(|call| call.from);
            let user_sites = sites.filter(|site| translator.locate_user_code(*site).is_some());
            self.addresses.extend(user_sites);
        } else {
            self.add_return_addresses(user_chain, translator);
        }
        self.addresses.truncate(limits::STACK_DEPTH);
        false
    }

    /// Code without frame pointers sends the kernel astray, so the chain is cut at its first
    /// address that nothing returns to.
    fn add_return_addresses(
        &mut self,
        chain: impl Iterator<Item = u64>,
        translator: &mut AddressTranslator,
    ) {
        for return_address in chain {
            let last_byte = RuntimeAddress(return_address.wrapping_sub(1));
            let Some(location) = translator.locate_user_code(last_byte) else {
                break;
            };
            let entry = self.call_ends.entry(location);
            if !*entry.or_insert_with(|| self.files.may_be_returned_to(location)) {
                break;
            }
            self.addresses.push(last_byte);
        }
    }

    #[inline]
    fn frame_at(
        &self,
        address: RuntimeAddress,
        pid: u32,
        translator: &mut AddressTranslator,
    ) -> StackFrame {
        let location = translator.locate(address);
        let label = if is_kernel(address) {
            self.labels.of_kernel(address)
        } else if self.files.is_generated(location) {
            self.labels.of_generated(pid, address)
        } else {
            None
        };
        StackFrame { location, label }
    }
}
