//! Starts a program with the same environment and addresses, from any folder or shell.
//!
//! The loader reads every variable, and string functions take ways that depend on alignment. So a
//! variable more, or a longer path, changes the count of instructions.

use std::ffi::OsString;
use std::process::Command;
use std::{env, io};

use nix::sys::personality::{self, Persona};

use super::inherited;
use super::profiler::Profiler;
use super::program::find_program;

const VARIABLES: [(&str, &str); 3] = [
    ("PATH", "/usr/local/bin:/usr/bin:/bin"),
    ("LC_ALL", "C"),
    ("TZ", "UTC"),
];
/// It sorts before the others, and so lies between them and the arguments.
const PADDING: &str = "DYNOSCOPE_PADDING";
const PAGE_SIZE: usize = 4096;

/// Appends the program and its arguments to a profiler's command, and sets its surroundings.
pub fn add_program(command: &mut Command, profiler: &Profiler) -> io::Result<()> {
    let words = command_words(profiler);
    prepare(command.arg("--").args(&words), profiler, &words)
}

/// The program itself, in its surroundings.
pub fn command(profiler: &Profiler) -> io::Result<Command> {
    let words = command_words(profiler);
    let mut command = Command::new(&words[0]);
    prepare(command.args(&words[1..]), profiler, &words)?;
    Ok(command)
}

fn command_words(profiler: &Profiler) -> Vec<OsString> {
    let mut words = profiler.command.to_vec();
    // It is looked up in the user's own `$PATH`.
    if profiler.has_clean_environment
        && let Some(program) = words.first_mut()
        && let Some(path) = find_program(program)
    {
        *program = path.into();
    }
    words
}

/// Sets the surroundings of a command that runs `words`.
fn prepare(command: &mut Command, profiler: &Profiler, words: &[OsString]) -> io::Result<()> {
    if profiler.has_clean_environment {
        let folder = env::current_dir()?.into_os_string();
        command.env_clear().envs(VARIABLES);
        command
            .env(PADDING, padding_for(words, &folder))
            .env("PWD", folder);
    }
    inherited::pass_on(command);
    (profiler.redirect)(command)
}

/// Fills the strings at the top of the stack up to whole pages. The program's name is there twice.
fn padding_for(words: &[OsString], folder: &OsString) -> String {
    let strings = words.iter().chain(words.first()).chain([folder]);
    let length: usize = strings.map(|word| word.len() + 1).sum();
    "x".repeat(length.next_multiple_of(PAGE_SIZE) - length)
}

/// Turns address randomisation off for this thread's children. Containers may forbid that.
pub fn fix_addresses() -> bool {
    let fixed = personality::get().map(|persona| persona | Persona::ADDR_NO_RANDOMIZE);
    fixed.and_then(personality::set).is_ok()
}
