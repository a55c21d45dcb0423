//! Asks a compiler what it is, since `cc` can be any, and rustc renames its options.

use std::collections::HashMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use dynoscope_systems::binary::Compiler;
use regex::Regex;

pub use super::super::compiler_kind::CompilerKind;
use super::super::flags::RUSTC_BOOTSTRAP;
use super::super::watch::Program;

/// How a build calls a compiler.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct CompilerCall {
    /// Absolute, or a bare name after a launcher.
    pub program: PathBuf,
    /// Whether `$PATH` chose it.
    pub is_by_name: bool,
    /// A program such as ccache, which is given the compiler's command.
    pub launcher: Option<OsString>,
}

#[derive(Default)]
pub struct Identifier {
    known: HashMap<PathBuf, Option<CompilerKind>>,
}

impl Identifier {
    /// `None` for a compiler that takes no profile of ours.
    pub fn kind_of(&mut self, call: &CompilerCall, caller: &Program) -> Option<CompilerKind> {
        let known = self.known.entry(call.program.clone());
        known
            .or_insert_with(|| identify(&call.program, caller))
            .clone()
    }
}

fn identify(program: &Path, caller: &Program) -> Option<CompilerKind> {
    let ask = |option: &str| {
        let mut command = caller.command(program);
        let output = command
            .arg(option)
            .env(RUSTC_BOOTSTRAP, "1")
            .output()
            .ok()?;
        Some(String::from_utf8_lossy(&output.stdout).into_owned())
    };
    let version = ask("--version")?;
    let compiler = if version.starts_with("rustc") {
        Compiler::Rustc
    } else if version.contains("clang version") {
        Compiler::Clang
    } else if version.contains("Free Software Foundation") {
        Compiler::Gcc
    } else {
        return None;
    };

    // As in "gcc (Debian 12.2.0-14) 12.2.0".
    let major = Regex::new(r"\) (\d+)\.").ok()?.captures(&version);
    Some(CompilerKind {
        compiler,
        major_version: major.and_then(|found| found[1].parse().ok()),
        unstable_options: match compiler {
            Compiler::Rustc => ask("-Zhelp")?,
            _ => String::new(),
        },
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rustcs_options_are_followed_through_renaming_and_stabilising() {
        let spelled = |help: &str| {
            let rustc = CompilerKind {
                compiler: Compiler::Rustc,
                major_version: None,
                unstable_options: help.to_owned(),
            };
            rustc.rustc_option(&["debug-info", "debuginfo"])
        };
        assert_eq!(spelled("  -Z  debug-info=val -- text"), "-Zdebug-info");
        assert_eq!(spelled("  -Z   debuginfo=val -- text"), "-Zdebuginfo");
        assert_eq!(spelled("  -Z  split-debuginfo=val"), "-Cdebuginfo");
    }
}
