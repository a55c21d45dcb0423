//! Reads from a binary how it was built.

use std::path::Path;

use dynoscope_systems::analysis::source::producers;
use dynoscope_systems::binary::{Binary, Compiler, DebugSearch, Linker};
use dynoscope_systems::core::file::Input;
use dynoscope_systems::core::{Error, Result};

use super::flags::BuildFlags;

#[derive(Clone, Copy)]
pub struct Toolchain {
    pub compiler: Compiler,
    pub linker: Linker,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum OptimizationLevel {
    Off,
    Unstated,
    Optimized,
}

pub fn open(path: &Path) -> Result<Binary> {
    Binary::open(&Input::from(path), DebugSearch::default())
}

pub fn toolchain(path: &Path, chosen: Option<Compiler>) -> Result<Toolchain> {
    let binary = open(path)?;
    let compiler = chosen.or(Compiler::of(&binary)).ok_or_else(|| {
        let cause = "its .comment section names none of clang, gcc and rustc";
        Error::in_file(path, cause, "if one of them built it, give --compiler")
    })?;
    let linker = Linker::of(&binary);
    Ok(Toolchain { compiler, linker })
}

/// Fails unless the binary at `path` was compiled anew since `previous`, and with `flags`.
pub fn require_flags_taken(path: &Path, previous: &Path, flags: &BuildFlags) -> Result<()> {
    let binary = open(path)?;
    if binary.is_stripped() {
        let cause = "the build strips it of the debug information that a profile needs";
        let remedy = "leave out `strip` or -s here, and strip the result";
        return Err(Error::in_file(path, cause, remedy));
    }
    let remedy = how_to_pass_flags(flags.compiler);
    if binary.has_same_bytes(&open(previous)?) {
        let cause =
            "the build left it unchanged, so it ignores the flags or does not make this file";
        return Err(Error::in_file(path, cause, remedy));
    }
    // rustc does not record its flags.
    if flags.compiler != Compiler::Rustc && command_lines(&binary, flags).is_empty() {
        let cause = "the build ignores the flags, for none of its code was compiled with them";
        return Err(Error::in_file(path, cause, remedy));
    }
    Ok(())
}

pub fn how_to_pass_flags(compiler: Compiler) -> &'static str {
    match compiler {
        Compiler::Rustc => "pass $RUSTFLAGS to rustc, and do not set it in the build",
        _ => {
            "have it compile everything with $CFLAGS or $CXXFLAGS, and link with $LDFLAGS. If it \
             sets flags itself, add ours, as in -DCMAKE_C_FLAGS=\"-O2 $CFLAGS\" or \
             --build 'make CFLAGS=\"-O2 $CFLAGS\"'"
        }
    }
}

/// The highest level of any code that was compiled with `flags`.
pub fn optimization_level(path: &Path, flags: &BuildFlags) -> Result<OptimizationLevel> {
    if flags.compiler == Compiler::Rustc {
        // Only the folder of cargo's `dev` profile tells.
        let is_debug = path
            .parent()
            .is_some_and(|parent| parent.ends_with("debug"));
        return Ok(if is_debug {
            OptimizationLevel::Off
        } else {
            OptimizationLevel::Optimized
        });
    }
    let levels = command_lines(&open(path)?, flags).into_iter().map(|line| {
        match line.split(' ').rfind(|word| word.starts_with("-O")) {
            None => OptimizationLevel::Unstated,
            Some("-O0") => OptimizationLevel::Off,
            Some(_) => OptimizationLevel::Optimized,
        }
    });
    Ok(levels.max().unwrap_or(OptimizationLevel::Unstated))
}

/// The recorded command lines that have all the flags for code generation. Compilers respell the
/// others.
fn command_lines(binary: &Binary, flags: &BuildFlags) -> Vec<String> {
    let telling = || flags.compile.iter().filter(|flag| flag.starts_with("-f"));
    let mut lines = producers(binary);
    lines.retain(|line| telling().all(|flag| line.contains(flag.as_str())));
    lines
}
