//! How the user keeps the gain in later builds. Each way adds to their flags, and replaces none.

mod scripts;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::{env, fs, iter};

use dynoscope_systems::binary::Compiler;
use regex::bytes::Regex;

use super::build::{CompilerCall, Observations};
use super::flags::{BuildFlags, RUSTC_BOOTSTRAP, WRAPPERS_EXTENSION};
use crate::render::{clean, shell_word};

const CMAKE_CACHE: &str = "CMakeCache.txt";

pub struct Keeping {
    /// For a shell, with the user's own build last.
    pub commands: Vec<String>,
    pub files: BTreeMap<PathBuf, String>,
    /// The flags alone, for builds that read the environment.
    pub script: PathBuf,
    pub variables: Vec<(&'static str, String)>,
    /// No setting would reach this build's compiler, so the command is that of `optimize` itself.
    pub needs_optimize: bool,
}

pub struct Build<'a> {
    pub command: &'a str,
    /// The whole command line of this run.
    pub optimize_command: String,
    pub seen: &'a Observations,
    pub compiler: Compiler,
    pub flags: BuildFlags,
}

impl Keeping {
    /// `file_for` gives the path of the result with an extension.
    pub fn new(build: &Build, file_for: &dyn Fn(&str) -> PathBuf) -> Self {
        let script = file_for("flags.sh");
        let variables = build.variables();
        let text = if build.has_plain_flags() {
            scripts::exports(&variables)
        } else {
            scripts::refusal(&build.flags)
        };
        let mut keeping = Self {
            commands: Vec::new(),
            files: BTreeMap::from([(script.clone(), text)]),
            script,
            variables,
            needs_optimize: false,
        };
        if let Some(command) = keeping.set_up(build, file_for) {
            let lines = build.command.lines().map(|line| clean(line).into_owned());
            keeping.commands = iter::once(command).chain(lines).collect();
        } else {
            keeping.commands = vec![build.optimize_command.clone()];
            keeping.needs_optimize = true;
        }
        keeping
    }

    /// Adds the files that the best way needs, and returns its command.
    fn set_up(&mut self, build: &Build, file_for: &dyn Fn(&str) -> PathBuf) -> Option<String> {
        let seen = build.seen;
        let wrappers = file_for(WRAPPERS_EXTENSION);

        if seen.has_cargo && build.compiler == Compiler::Rustc {
            let wrapper = wrappers.join("rustc-wrapper");
            let launcher = build.calls().find_map(|call| call.launcher.as_deref());
            let command = format!("export RUSTC_WRAPPER={}", quoted(&wrapper));
            self.files
                .insert(wrapper, scripts::rustc_wrapper(&build.flags, launcher));
            return Some(command);
        }
        let cmake_folder = build.cmake_folder();
        if let Some(folder) = cmake_folder.filter(|_| !seen.is_configured_afresh) {
            let module = file_for("cmake");
            let variable = free_cmake_hook(folder, &module);
            let command = format!("cmake -D{variable}={} {}", quoted(&module), quoted(folder));
            self.files
                .insert(module, scripts::cmake_module(&build.flags));
            return Some(command);
        }
        if !seen.has_make && cmake_folder.is_none() && build.reads(&self.variables) {
            return Some(format!(". {}", quoted(&self.script)));
        }
        if seen.is_configured_afresh || build.calls().all(|call| call.is_by_name) {
            let names: BTreeSet<_> = build
                .calls()
                .filter_map(|call| call.program.file_name())
                .collect();
            for name in names {
                let text = scripts::path_wrapper(name, &wrappers, build.compiler, &build.flags);
                self.files.insert(wrappers.join(name), text);
            }
            return Some(format!("export PATH={}:\"$PATH\"", quoted(&wrappers)));
        }
        if seen.has_make
            && build.has_plain_flags()
            && build.calls().all(|call| build.is_makes_variable(call))
        {
            let makefile = file_for("mk");
            let command = format!("export MAKEFILES=\"$MAKEFILES \"{}", quoted(&makefile));
            self.files.insert(makefile, scripts::makefile(&build.flags));
            return Some(command);
        }
        None
    }
}

impl Build<'_> {
    fn calls(&self) -> impl Iterator<Item = &CompilerCall> {
        self.seen.compilers.keys()
    }

    fn variables(&self) -> Vec<(&'static str, String)> {
        let [compile, link] = [&self.flags.compile, &self.flags.link].map(|flags| flags.join(" "));
        if self.compiler == Compiler::Rustc {
            let all = format!("{compile} {link}").trim_end().to_owned();
            return vec![("RUSTFLAGS", all), (RUSTC_BOOTSTRAP, "1".to_owned())];
        }
        let mut variables = vec![("CFLAGS", compile.clone()), ("CXXFLAGS", compile)];
        variables.extend((!link.is_empty()).then_some(("LDFLAGS", link)));
        variables
    }

    /// Whether the command itself passes these on.
    fn reads(&self, variables: &[(&str, String)]) -> bool {
        let names = |name: &str| self.command.contains(&format!("${name}"));
        let links = names("LDFLAGS") || variables.iter().all(|(name, _)| *name != "LDFLAGS");
        ["CFLAGS", "CXXFLAGS", "RUSTFLAGS"].into_iter().any(names)
            && links
            && self.has_plain_flags()
    }

    /// Builds split variables at blanks and hand them to a shell, and no quoting suits them all.
    fn has_plain_flags(&self) -> bool {
        let mut flags = self.flags.compile.iter().chain(&self.flags.link);
        flags.all(|flag| shell_word(flag) == *flag)
    }

    /// Whether `CC` or `CXX` is set to the compiler, by the command, the environment or a makefile.
    fn is_makes_variable(&self, call: &CompilerCall) -> bool {
        let name = call
            .program
            .file_name()
            .unwrap_or_default()
            .to_string_lossy();
        let pattern = format!(r"\b(CC|CXX)\s*[:?]*=.*{}", regex::escape(&name));
        let assignment = Regex::new(&pattern).expect("the name is escaped");

        let variables =
            ["CC", "CXX"].map(|name| format!("{name}={}", env::var(name).unwrap_or_default()));
        let folders = self
            .seen
            .folders
            .iter()
            .map(PathBuf::as_path)
            .chain([Path::new(".")]);
        let entries = folders.flat_map(Path::read_dir).flatten().flatten();
        let makefiles = entries
            .map(|entry| entry.path())
            .filter(|path| is_makefile(path));
        let mut texts = iter::once(self.command.to_owned())
            .chain(variables)
            .map(String::into_bytes)
            .chain(makefiles.flat_map(fs::read));
        texts.any(|text| assignment.is_match(&text))
    }

    /// The outermost is the project's. Any within are of its dependencies.
    fn cmake_folder(&self) -> Option<&Path> {
        let around_steps = self
            .seen
            .folders
            .iter()
            .flat_map(|folder| folder.ancestors());
        let configured = around_steps.filter(|folder| folder.join(CMAKE_CACHE).is_file());
        configured.min_by_key(|folder| folder.components().count())
    }
}

/// A variable that names a file for `project()` to include, and that the user has not taken.
fn free_cmake_hook(folder: &Path, module: &Path) -> String {
    let cache = fs::read(folder.join(CMAKE_CACHE)).unwrap_or_default();
    let cache = String::from_utf8_lossy(&cache);
    // An entry is `NAME:TYPE=VALUE`.
    let value_of = |name: &str| {
        let mut entries = cache.lines();
        let entry = entries.find_map(|line| line.strip_prefix(name)?.strip_prefix(':'))?;
        Some(entry.split_once('=')?.1)
    };
    let is_taken = |name: &str| {
        value_of(name).is_some_and(|file| {
            !file.is_empty() && Path::new(file).file_name() != module.file_name()
        })
    };
    let general = "CMAKE_PROJECT_INCLUDE";
    match value_of("CMAKE_PROJECT_NAME") {
        Some(project) if is_taken(general) => {
            shell_word(&format!("CMAKE_PROJECT_{project}_INCLUDE"))
        }
        _ => general.to_owned(),
    }
}

fn is_makefile(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let name = name.to_lowercase();
    path.is_file() && (name.contains("make") || name.ends_with(".mk") || name.ends_with(".mak"))
}

fn quoted(path: &Path) -> String {
    shell_word(&path.to_string_lossy())
}
