//! Starts a program with the same environment and addresses, from any folder or shell.
//!
//! The loader reads every variable, and string functions take ways that depend on alignment. So a
//! variable more, or a longer path, changes the count of instructions.

use std::ffi::OsString;
use std::io;
use std::process::Command;

use nix::sys::personality::{self, Persona};

use super::profiler::Profiler;
use super::program::find_program;

const VARIABLES: [(&str, &str); 4] = [
    ("PATH", "/usr/local/bin:/usr/bin:/bin"),
    ("LC_ALL", "C"),
    ("TZ", "UTC"),
    // A shell keeps this name for its folder, instead of passing the real one on.
    ("PWD", "/proc/self/cwd"),
];
/// It sorts before the others, and so lies between them and the arguments.
const PADDING: &str = "DYNOSCOPE_PADDING";
const PAGE_SIZE: usize = 4096;

/// Appends the program and its arguments to a profiler's command, and sets its surroundings.
pub fn add_program(command: &mut Command, profiler: &Profiler) -> io::Result<()> {
    let mut words = profiler.command.to_vec();
    if profiler.has_clean_environment
        && let Some(program) = words.first_mut()
    {
        // It is looked up in the user's own `$PATH`.
        if let Some(path) = find_program(program) {
            *program = path.into();
        }
        command.env_clear().envs(VARIABLES);
        command.env(PADDING, padding_for(&words));
    }
    (profiler.redirect)(command.arg("--").args(words))
}

/// Fills the strings at the top of the stack up to whole pages. The program's name is there twice.
fn padding_for(words: &[OsString]) -> String {
    let strings = words.iter().chain(words.first());
    let length: usize = strings.map(|word| word.len() + 1).sum();
    "x".repeat(length.next_multiple_of(PAGE_SIZE) - length)
}

/// Turns address randomisation off for this thread's children. Containers may forbid that.
pub fn fix_addresses() -> bool {
    let fixed = personality::get().map(|persona| persona | Persona::ADDR_NO_RANDOMIZE);
    fixed.and_then(personality::set).is_ok()
}
