//! The flags that are added to the user's build, by environment variable.

use std::env;
use std::ffi::OsString;
use std::path::PathBuf;

use dynoscope_systems::binary::Compiler;
use dynoscope_systems::emit::order_file::OrderFormat;
use dynoscope_systems::emit::sample_profile::debug_flags;

use crate::render::shell_word;

/// Lets a stable rustc take `-Z` flags. It also changes symbol names, so both builds have it.
pub const RUSTC_BOOTSTRAP: &str = "RUSTC_BOOTSTRAP";

/// These have LLVM repair the counts by flow, as it does for clang, and inline again the small
/// calls that were inlined before. `-overwrite-existing-weights` would undo the gain of promoting a
/// call.
const RUSTC_LLVM_OPTIONS: [&str; 2] = ["-sample-profile-use-profi", "-sample-profile-inline-size"];

#[derive(Clone)]
pub struct BuildFlags {
    pub compiler: Compiler,
    pub compile: Vec<String>,
    pub link: Vec<String>,
}

/// The files that guide the optimized build.
#[derive(Clone)]
pub struct GuidancePaths {
    pub profile: PathBuf,
    pub order: Option<(OrderFormat, PathBuf)>,
}

impl BuildFlags {
    pub fn for_profiling(compiler: Compiler) -> Self {
        let mut compile = debug_flags(compiler).to_vec();
        if compiler != Compiler::Rustc {
            // The first lets the linker move functions. By the second, the binary tells which flags
            // arrived.
            compile.extend(["-ffunction-sections", "-grecord-gcc-switches"]);
        }
        Self {
            compiler,
            compile: compile.into_iter().map(str::to_owned).collect(),
            link: Vec::new(),
        }
    }

    pub fn add_optimization_level(&mut self) {
        self.compile.insert(0, "-O2".to_owned());
    }

    pub fn with_guidance(&self, paths: &GuidancePaths) -> Self {
        let option = match self.compiler {
            Compiler::Clang => "-fprofile-sample-use",
            Compiler::Gcc => "-fauto-profile",
            Compiler::Rustc => "-Zprofile-sample-use",
        };
        let mut flags = self.clone();
        flags
            .compile
            .push(format!("{option}={}", paths.profile.display()));
        if self.compiler == Compiler::Rustc {
            let options = RUSTC_LLVM_OPTIONS.map(|option| format!("-Cllvm-args={option}"));
            flags.compile.extend(options);
        }
        if let Some((format, path)) = &paths.order {
            flags.link = format.flags(&path.to_string_lossy());
        }
        flags
    }

    /// Each variable with what is added to it.
    pub fn additions(&self) -> Vec<(&'static str, String)> {
        let compile = self.compile.join(" ");
        if self.compiler == Compiler::Rustc {
            let link = self.link.iter().map(|flag| format!(" -Clink-arg={flag}"));
            return vec![("RUSTFLAGS", compile + &link.collect::<String>())];
        }
        let mut additions = vec![("CFLAGS", compile.clone()), ("CXXFLAGS", compile)];
        if !self.link.is_empty() {
            additions.push(("LDFLAGS", self.link.join(" ")));
        }
        additions
    }

    /// The variables to set, with the user's own values first.
    pub fn environment(&self) -> Vec<(&'static str, OsString)> {
        let mut variables = Vec::new();
        for (name, added) in self.additions() {
            variables.push((name, extended(name, " ", &added)));
            // cargo prefers this one, which parts its flags with the ASCII unit separator.
            const ENCODED: &str = "CARGO_ENCODED_RUSTFLAGS";
            if name == "RUSTFLAGS" && env::var_os(ENCODED).is_some() {
                let added = added.replace(' ', "\x1f");
                variables.push((ENCODED, extended(ENCODED, "\x1f", &added)));
            }
        }
        if self.compiler == Compiler::Rustc {
            variables.push((RUSTC_BOOTSTRAP, "1".into()));
        }
        variables
    }

    /// What is added, as words for a shell, such as `CFLAGS='-g -O2'`.
    pub fn assignments(&self) -> Vec<String> {
        let additions = self.additions().into_iter();
        let mut assignments: Vec<String> = additions
            .map(|(name, added)| format!("{name}={}", shell_word(&added)))
            .collect();
        if self.compiler == Compiler::Rustc {
            assignments.push(format!("{RUSTC_BOOTSTRAP}=1"));
        }
        assignments
    }

    /// A script that extends the variables of the shell that reads it.
    pub fn to_script(&self) -> String {
        let mut script =
            "# Read this with `.` before the build, or copy the flags into it.\n".to_owned();
        for (name, added) in self.additions() {
            script += &format!(
                "export {name}=\"${{{name}:+${name} }}\"{}\n",
                shell_word(&added)
            );
        }
        if self.compiler == Compiler::Rustc {
            script += &format!("export {RUSTC_BOOTSTRAP}=1\n");
        }
        script
    }
}

pub fn extended(variable: &str, separator: &str, added: &str) -> OsString {
    let mut value = env::var_os(variable).unwrap_or_default();
    if !value.is_empty() {
        value.push(separator);
    }
    value.push(added);
    value
}
