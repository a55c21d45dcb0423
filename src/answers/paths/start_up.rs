//! The frames by which a runtime gets to `main`, or to a thread's first function.
//!
//! A frame is one of them only if all above it are too, so none of the user's is taken for one.

use crate::render::shortest_name;

/// Stands for their own cost.
pub const LABEL: &str = "[start-up]";

/// What calls these is the runtime's too, though it may be nameless, or be named `main`.
const ENTRIES: [&str; 2] = ["__libc_start_main", "std::rt::lang_start"];

const NAMES: [&str; 14] = [
    "_start",
    "_start_c",
    "__libc_start_call_main",
    "libc_start_main_stage2",
    "clone",
    "clone3",
    "__clone",
    "__clone3",
    "thread_start",
    "start_thread",
    "execute_native_thread_routine",
    "__rust_try",
    "runtime.main",
    "runtime.goexit",
];

const BEGINNINGS: [&str; 13] = [
    "__GI___clone",
    "runtime.goexit.",
    "std::thread::",
    "std::__invoke",
    "std::__1::__invoke",
    "std::__1::__thread_",
    "std::rt::",
    "std::panic",
    "std::sys::",
    "std::sys_common::",
    "<std::sys::",
    "core::ops::function::",
    "<core::panic::",
];

/// In a stripped one, the frames have no names.
const LIBRARIES: [&str; 5] = [
    "libc.so",
    "libpthread.so",
    "libstdc++.so",
    "libc++.so",
    "ld-",
];

pub fn is_entry(name: &str) -> bool {
    ENTRIES.iter().any(|entry| name.starts_with(entry))
}

/// `binary` is the name of the file that holds the function.
pub fn may_start_up(name: &str, binary: &str) -> bool {
    let name = shortest_name(name);
    // Paths add the binary to a name that several share, and a symbol may have a version.
    let name = name.split(" [").next().unwrap_or_default();
    let name = name.split('@').next().unwrap_or_default();
    let is_nameless_runtime =
        name.starts_with("sub_") && LIBRARIES.iter().any(|library| binary.starts_with(library));
    is_entry(name)
        || is_nameless_runtime
        || NAMES.contains(&name)
        || BEGINNINGS.iter().any(|start| name.starts_with(start))
        || name.ends_with(">::call_once")
}

/// How many of the `frames` at one address are `std::thread`'s. gcc names inlined ones without their
/// scopes.
pub fn inlined_frames(frames: &[&str]) -> usize {
    let is_of_thread =
        (frames.first()).is_some_and(|name| name.contains("std::thread::_State_impl"));
    let last = frames
        .iter()
        .position(|name| name.contains("__invoke_impl"));
    last.filter(|_| is_of_thread).map_or(0, |last| last + 1)
}
