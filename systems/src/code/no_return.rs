//! Tells which calls never return.
//!
//! A callee never returns if it is a library function known not to, or if its code has no way out.
//! The compiler has already removed the `ret` of a function that always ends in such a call, so
//! looking for a way out is enough, and the callee's own calls need not be followed.

use std::sync::atomic::{AtomicU8, Ordering};

use dynoscope_schemas::{Address, Flow, Function, FunctionKind, Instruction, Traits};

use super::exceptions::ends_in_raise;
use crate::binary::{Binary, Slot};

/// Library functions that their standards or ABIs declare not to return. `err` and its kin are
/// left out, since no standard keeps another library from using those names.
const NO_RETURN_NAMES: &[&str] = &[
    "abort",
    "exit",
    "_exit",
    "_Exit",
    "quick_exit",
    "thrd_exit",
    "pthread_exit",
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

/// How many tail calls in a row are followed.
const TAIL_CALL_DEPTH: u8 = 2;

// The states of an entry in `NoReturn::verdicts`.
const UNKNOWN: u8 = 0;
const MAY_RETURN: u8 = 1;
const NEVER_RETURNS: u8 = 2;

/// Answers for one binary, and remembers the answer for each callee.
pub struct NoReturn<'a> {
    binary: &'a Binary,
    /// One entry for each function.
    verdicts: Vec<AtomicU8>,
}

impl<'a> NoReturn<'a> {
    pub fn new(binary: &'a Binary) -> Self {
        let verdicts = binary.functions().iter().map(|_| AtomicU8::new(UNKNOWN));
        Self {
            binary,
            verdicts: verdicts.collect(),
        }
    }

    /// Whether this call never returns.
    pub fn call_never_returns(&self, call: &Instruction) -> bool {
        let mut target = call.target();
        if let Some(slot) = call.reference() {
            match self.binary.slot(slot) {
                Some(Slot::Symbol(_, Some(definition))) if self.binary.is_got(slot) => {
                    target = Some(definition)
                }
                Some(Slot::Symbol(name, None)) => {
                    return is_no_return_name(&String::from_utf8_lossy(name));
                }
                // The program may change a pointer that lies outside the GOT.
                Some(Slot::Address(address)) if self.binary.is_got(slot) => target = Some(address),
                _ => {}
            }
        }

        let callee = target.and_then(|address| self.function_starting_at(address));
        callee.is_some_and(|callee| self.cached_never_returns(callee))
    }

    fn cached_never_returns(&self, function: &Function) -> bool {
        let entry = &self.verdicts[function.id.index()];
        let mut verdict = entry.load(Ordering::Relaxed);
        if verdict == UNKNOWN {
            verdict = if self.never_returns(function, TAIL_CALL_DEPTH) {
                NEVER_RETURNS
            } else {
                MAY_RETURN
            };
            entry.store(verdict, Ordering::Relaxed);
        }
        verdict == NEVER_RETURNS
    }

    /// `depth` is how many more tail calls may be followed.
    fn never_returns(&self, function: &Function, depth: u8) -> bool {
        let name = self.binary.name(function.id);
        let is_listed = is_no_return_name(name.strip_suffix("@PLT").unwrap_or(&name));
        // A program may have an `exit` of its own, but no name that starts with an underscore.
        if function.kind == FunctionKind::PltStub || (is_listed && name.starts_with('_')) {
            return is_listed;
        }

        let parts = self.binary.parts(function.owner);
        let is_way_out = |target| {
            let is_inside = parts.clone().any(|part| part.contains(target));
            !is_inside && self.tail_call_may_return(target, depth)
        };
        !parts
            .clone()
            .any(|part| self.has_way_out(part, is_listed, is_way_out))
    }

    /// Whether a part returns, jumps to a target that is a way out, or runs off its end. A raise is
    /// none, and neither is an indirect jump in a listed function such as `longjmp`.
    fn has_way_out(
        &self,
        part: &Function,
        is_listed: bool,
        is_way_out: impl Fn(Address) -> bool,
    ) -> bool {
        let mut address = part.address;
        let mut runs_off_end = true;
        let mut decoded = Vec::new();
        while part.contains(address)
            && let Some(instruction) = self.binary.decode_at(address)
        {
            let flow = instruction.flow();
            decoded.push(instruction);
            let leaves = match flow {
                _ if ends_in_raise(self.binary, &decoded) => false,
                Flow::Return => true,
                Flow::IndirectJump => !is_listed,
                Flow::Jump | Flow::Conditional => instruction.target().is_none_or(&is_way_out),
                _ => false,
            };
            if leaves {
                return true;
            }

            // A part that ends in a call, with or without padding, expects no return from it.
            if !instruction.has(Traits::NOP) {
                runs_off_end = flow.continues() && !flow.is_call();
            }
            address = instruction.end();
        }
        runs_off_end
    }

    fn tail_call_may_return(&self, target: Address, depth: u8) -> bool {
        if depth == 0 {
            return true;
        }
        // A function with no way out has none from its middle either.
        self.binary
            .function_at(target)
            .is_none_or(|callee| !self.never_returns(callee, depth - 1))
    }

    fn function_starting_at(&self, address: Address) -> Option<&'a Function> {
        self.binary
            .function_at(address)
            .filter(|function| function.address == address)
    }
}

fn is_no_return_name(name: &str) -> bool {
    let unversioned = name.split('@').next().unwrap_or(name);
    NO_RETURN_NAMES.contains(&unversioned) || is_std_throw(name)
}

/// Whether this is the mangled name of one of libstdc++'s `std::__throw_*` functions.
fn is_std_throw(name: &str) -> bool {
    let Some(length_and_name) = name.strip_prefix("_ZSt") else {
        return false;
    };
    length_and_name
        .trim_start_matches(|character: char| character.is_ascii_digit())
        .starts_with("__throw_")
}
