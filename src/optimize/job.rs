//! What is to be optimised, and how.

use std::ffi::OsString;
use std::path::Path;

use dynoscope_systems::binary::Compiler;

use crate::render::command_line;

pub struct Job<'a> {
    /// A shell command.
    pub build: &'a str,
    pub binary: &'a Path,
    pub workload: &'a [OsString],
    /// The folder for the results.
    pub output: &'a Path,
    pub is_exact: bool,
    /// How often to time each program; `None` for as often as time allows.
    pub runs: Option<u16>,
    /// `None` for the one that the binary names.
    pub compiler: Option<Compiler>,
}

impl Job<'_> {
    /// The command that runs it again.
    pub fn command_line(&self) -> String {
        let [binary, output] = [self.binary, self.output].map(|path| path.to_string_lossy());
        let mut words = vec!["dynoscope", "optimize", "--build", self.build];
        words.extend(["--binary", &binary, "-o", &output]);
        words.extend(self.is_exact.then_some("--exact"));
        words.extend(
            self.compiler
                .iter()
                .flat_map(|compiler| ["--compiler", compiler.name()]),
        );
        let workload: Vec<_> = self
            .workload
            .iter()
            .map(|word| word.to_string_lossy())
            .collect();
        format!("{} -- {}", command_line(&words), command_line(&workload))
    }
}
