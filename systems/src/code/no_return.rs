//! Which calls never return.

use std::sync::atomic::{AtomicU8, Ordering};

use dynoscope_schemas::{Address, Flow, Function, FunctionKind, Instruction, Traits};

use crate::binary::{Binary, Slot};

/// Library functions that their standards or ABIs declare not to return.
const NAMES: &[&str] = &[
    "abort",
    "exit",
    "_exit",
    "_Exit",
    "quick_exit",
    "thrd_exit",
    "pthread_exit",
    "err",
    "errx",
    "verr",
    "verrx",
    "longjmp",
    "_longjmp",
    "siglongjmp",
    "__longjmp_chk",
    "__assert_fail",
    "__assert_perror_fail",
    "__assert",
    "__stack_chk_fail",
    "__chk_fail",
    "__fortify_fail",
    "__libc_start_main",
    "__cxa_throw",
    "__cxa_rethrow",
    "__cxa_bad_cast",
    "__cxa_bad_typeid",
    "__cxa_pure_virtual",
    "__cxa_call_unexpected",
    "__cxa_call_terminate",
    "__cxa_throw_bad_array_new_length",
    "_Unwind_Resume",
    "_ZSt9terminatev",
    "_ZSt21__glibcxx_assert_failPKciS0_S0_",
];
const JUMP_DEPTH: u8 = 2;

/// Remembers the answer for each function. The compiler has already removed the `ret` of a function that
/// always ends in such a call, so looking for one is enough.
pub struct NoReturn<'a> {
    binary: &'a Binary,
    /// 0 until known, then 1 plus the answer.
    known: Vec<AtomicU8>,
}

impl<'a> NoReturn<'a> {
    pub fn new(binary: &'a Binary) -> Self {
        Self {
            binary,
            known: binary
                .functions()
                .iter()
                .map(|_| AtomicU8::new(0))
                .collect(),
        }
    }

    pub fn holds_for(&self, call: &Instruction) -> bool {
        let callee = match call.reference().and_then(|slot| self.binary.slot(slot)) {
            Some(Slot::Symbol(name, _)) => return is_listed(&String::from_utf8_lossy(name)),
            Some(Slot::Address(address))
                if call
                    .reference()
                    .is_some_and(|slot| self.binary.is_got(slot)) =>
            {
                Some(address)
            }
            _ => call.target(),
        };
        let Some(callee) = callee.and_then(|address| self.starting_at(address)) else {
            return false;
        };
        let known = &self.known[callee.id.index()];
        if known.load(Ordering::Relaxed) == 0 {
            known.store(
                1 + u8::from(self.never_returns(callee, JUMP_DEPTH)),
                Ordering::Relaxed,
            );
        }
        known.load(Ordering::Relaxed) == 2
    }

    fn starting_at(&self, address: Address) -> Option<&'a Function> {
        self.binary
            .function_at(address)
            .filter(|function| function.address == address)
    }

    fn never_returns(&self, function: &Function, depth: u8) -> bool {
        let name = self.binary.name(function.id);
        if is_listed(name.strip_suffix("@PLT").unwrap_or(&name)) {
            return true;
        }
        let parts = self.binary.parts(function.owner);
        let stays = |target: Address| {
            parts.clone().any(|part| part.contains(target))
                || (depth > 0
                    && self
                        .starting_at(target)
                        .is_some_and(|next| self.never_returns(next, depth - 1)))
        };
        let has_no_way_out = |part: &Function| {
            let (mut at, mut runs_off) = (part.address, true);
            while let Some(instruction) = part
                .contains(at)
                .then(|| self.binary.decode_at(at))
                .flatten()
            {
                match instruction.flow() {
                    Flow::Return | Flow::IndirectJump => return false,
                    Flow::Jump | Flow::Conditional if !instruction.target().is_some_and(stays) => {
                        return false;
                    }
                    _ if instruction.has(Traits::NOP) => {}
                    flow => runs_off = flow.continues() && !flow.is_call(),
                }
                at = instruction.end();
            }
            !runs_off
        };
        function.kind != FunctionKind::PltStub && parts.clone().all(has_no_way_out)
    }
}

fn is_listed(name: &str) -> bool {
    let unversioned = name.split('@').next().unwrap_or(name);
    let throws = |rest: &str| {
        rest.trim_start_matches(|digit: char| digit.is_ascii_digit())
            .starts_with("__throw_")
    };
    NAMES.contains(&unversioned) || name.strip_prefix("_ZSt").is_some_and(throws)
}
