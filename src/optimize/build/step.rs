//! One run of a compiler: what its arguments ask for, and adding ours to them.

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::{env, fs};

use dynoscope_systems::binary::Compiler;

use super::super::flags::{BuildFlags, Purpose, RUSTC_BOOTSTRAP, is_earlier_guidance};
use super::super::watch::Program;
use super::compiler::{CompilerCall, CompilerKind};
use super::tools;

/// A script's path comes after its interpreter, and at most one option of that.
const LATEST_SCRIPT_POSITION: usize = 2;
const STOP_BEFORE_LINKING: [&str; 3] = ["-c", "-S", "-r"];
const MAKE_NO_CODE: [&str; 5] = ["-E", "-M", "-MM", "-fsyntax-only", "-###"];
const STRIPPING: [&str; 4] = ["-s", "-S", "--strip-all", "--strip-debug"];
/// A link with one of these has its own idea of where functions go.
const OWN_LAYOUT: [&str; 3] = ["ordering-file", "--script", "-Wl,-T"];

pub struct Step<'a> {
    pub program: &'a mut Program,
    pub call: CompilerCall,
    /// It is a script or a launcher, and not the compiler itself.
    pub is_wrapper: bool,
    /// Its own arguments, with those of response files. `-C x` is joined to `-Cx`.
    words: Vec<String>,
}

pub struct Edit {
    pub had_profile: bool,
    pub has_order: bool,
    pub has_own_debug_flags: bool,
}

impl<'a> Step<'a> {
    /// `None` unless the program is a compiler, or is given one to run.
    pub fn of(program: &'a mut Program, is_started_by_cargo: bool) -> Option<Self> {
        let mut leading = program.arguments.iter().take(LATEST_SCRIPT_POSITION + 1);
        let position = leading.position(|word| *word == program.path).unwrap_or(0);
        let (typed, arguments) = program.arguments.get(position..)?.split_first()?;

        let is_rustc_wrapper =
            is_started_by_cargo && arguments.iter().any(|word| word == "--crate-name");
        let (call, arguments) = if tools::is_compiler(program.name()) {
            // The kernel does not tell a script how it was called.
            let is_by_name =
                !typed.as_bytes().contains(&b'/') || (position > 0 && is_on_path(program));
            let call = CompilerCall {
                program: program.folder.join(&program.path),
                is_by_name,
                launcher: None,
            };
            (call, arguments)
        } else if tools::is_launcher(program.name()) || is_rustc_wrapper {
            let (compiler, arguments) = arguments.split_first()?;
            if !tools::is_compiler(tools::file_name(compiler.as_bytes())) {
                return None;
            }
            let is_by_name = !compiler.as_bytes().contains(&b'/');
            let call = CompilerCall {
                program: if is_by_name {
                    compiler.into()
                } else {
                    program.folder.join(compiler)
                },
                is_by_name,
                launcher: Some(program.folder.join(&program.path).into()),
            };
            (call, arguments)
        } else {
            return None;
        };

        let words = expanded(arguments, &program.folder);
        let is_cache_in_disguise = call
            .program
            .canonicalize()
            .is_ok_and(|real| tools::is_launcher(tools::file_name(real.as_os_str().as_bytes())));
        Some(Self {
            program,
            is_wrapper: position > 0 || call.launcher.is_some() || is_cache_in_disguise,
            call,
            words,
        })
    }

    /// It makes code, and is no question such as `--version`.
    pub fn builds(&self) -> bool {
        let is_question =
            |word: &String| MAKE_NO_CODE.contains(&word.as_str()) || word.starts_with("--print");
        let names_work = |word: &String| {
            word == "-c" || word.starts_with("-o") || tools::is_source(Path::new(word))
        };
        !self.words.iter().any(is_question) && self.words.iter().any(names_work)
    }

    pub fn optimizes(&self) -> bool {
        let level = self.last_value(&["-O", "-Copt-level="]);
        level.is_some_and(|level| level != "0")
    }

    /// `None` for a crate that is not optimised, such as a build script.
    pub fn add_flags(&mut self, kind: &CompilerKind, purpose: &Purpose) -> Option<Edit> {
        let is_rustc = kind.compiler == Compiler::Rustc;
        if is_rustc && !self.optimizes() {
            return None;
        }
        let has_own_debug_flags = self.has_own_debug_flags();
        let flags = BuildFlags::new(kind, purpose, has_own_debug_flags);
        let has_order = !flags.link.is_empty() && self.takes_order();
        let mut added = flags.compile;
        if has_order {
            added.extend(flags.link);
        }

        let arguments = &mut self.program.arguments;
        arguments.retain(|word| !is_earlier_guidance(&word.to_string_lossy()));
        if purpose.is_profiling() && !is_rustc {
            *arguments = arguments.drain(..).filter_map(without_stripping).collect();
        }
        // What follows `--` is taken for files.
        let end = arguments.iter().position(|word| word == "--");
        let end = end.unwrap_or(arguments.len());
        arguments.splice(end..end, added.into_iter().map(OsString::from));
        if is_rustc {
            self.program.set_variable(RUSTC_BOOTSTRAP, "1");
        }
        Some(Edit {
            had_profile: self.words.iter().any(|word| is_earlier_guidance(word)),
            has_order,
            has_own_debug_flags,
        })
    }

    fn has_own_debug_flags(&self) -> bool {
        let rustc_level = self.last_value(&["-Cdebuginfo="]);
        let has_level = matches!(self.last_value(&["-g0", "-gdwarf-"]), Some("2" | "3" | "5"));
        let is_rustcs_g = self.words.iter().any(|word| word.ends_with(".rs"))
            && self.words.iter().any(|word| word == "-g");
        has_level || is_rustcs_g || matches!(rustc_level, Some("2" | "full"))
    }

    fn takes_order(&self) -> bool {
        let rules_out = |word: &String| {
            let is_own_layout =
                word.starts_with("-T") || OWN_LAYOUT.iter().any(|sign| word.contains(sign));
            STOP_BEFORE_LINKING.contains(&word.as_str())
                || (is_own_layout && !is_earlier_guidance(word))
        };
        !self.words.iter().any(rules_out)
    }

    /// What follows the prefix in the last word that has one of these.
    fn last_value(&self, prefixes: &[&str]) -> Option<&str> {
        let mut words = self.words.iter().rev();
        words.find_map(|word| prefixes.iter().find_map(|prefix| word.strip_prefix(prefix)))
    }
}

fn is_on_path(program: &Program) -> bool {
    let mut folders = env::split_paths(program.variable("PATH").unwrap_or_default());
    folders.any(|folder| Some(folder.as_path()) == program.path.parent())
}

fn expanded(arguments: &[OsString], folder: &Path) -> Vec<String> {
    let mut words: Vec<String> = Vec::new();
    for argument in arguments {
        let argument = argument.to_string_lossy();
        let file = argument.strip_prefix('@').map(PathBuf::from);
        let file = file
            .map(|file| folder.join(file))
            .filter(|file| file.is_file());
        let listed = file.and_then(|file| shlex::split(&fs::read_to_string(file).ok()?));
        for word in listed.unwrap_or_else(|| vec![argument.into_owned()]) {
            match words.last_mut() {
                Some(option) if option == "-C" && word.contains('=') => *option += &word,
                _ => words.push(word),
            }
        }
    }
    words
}

/// `None` if nothing else is left of the argument.
fn without_stripping(argument: OsString) -> Option<OsString> {
    let Some(options) = argument.to_str().and_then(|text| text.strip_prefix("-Wl,")) else {
        return (argument != "-s").then_some(argument);
    };
    let kept: Vec<&str> = options
        .split(',')
        .filter(|option| !STRIPPING.contains(option))
        .collect();
    (!kept.is_empty()).then(|| format!("-Wl,{}", kept.join(",")).into())
}
