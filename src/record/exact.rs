//! Records with our own recorder, and answers its questions about binaries.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Error, Result, anyhow, bail};

use dynoscope_recorder::exact::{self, FunctionPart, Host, Notice, Options, Refusal, Role};
use dynoscope_recorder::trace::SpawnError;
use dynoscope_schemas::{FileOffset, Function, FunctionId, FunctionKind};
use dynoscope_systems::binary::{Binary, DebugSearch, has_leak_sanitizer};
use dynoscope_systems::core::diagnostics::{plural, some_of};
use dynoscope_systems::core::file::Input;
use dynoscope_systems::profile::OwnRecording;
use rustc_hash::FxHashMap;

use super::profiler::Profiler;
use super::signals::{self, Timer};
use super::{ProfilerOutcome, Recording, environment, only};
use crate::render::clean;

/// Functions whose names start with one of these only pass a call on.
const THUNKS: [&str; 4] = [
    "__x86_indirect_thunk",
    "__llvm_retpoline_",
    "__llvm_external_retpoline_",
    "_dl_runtime_resolve",
];

/// A build runs many programs, and their debug information must not fill the memory meanwhile.
const MOST_PREPARED_FILES: usize = 32;

struct BinaryHost<'a> {
    profiler: &'a Profiler<'a>,
    timer: &'a Timer,
    files: Vec<Binary>,
    /// By file, the functions that `--only` means.
    wanted: Vec<Vec<FunctionId>>,
    /// The id of the command's own program, if the function is in it.
    only_binary: Option<String>,
    numbers: FxHashMap<PathBuf, usize>,
    programs: BTreeSet<PathBuf>,
    has_said_leak_detection_is_off: bool,
}

pub fn record(profiler: &Profiler, timer: &Timer) -> Result<ProfilerOutcome> {
    let options = Options {
        keeps_paths: profiler.keeps_stacks,
        is_scoped: profiler.only.is_some(),
        fixes_randomness: profiler.has_clean_environment,
    };
    let mut host = BinaryHost {
        profiler,
        timer,
        files: Vec::new(),
        wanted: Vec::new(),
        only_binary: only::in_program(profiler)?.map(|(binary, _)| binary.id().to_owned()),
        numbers: FxHashMap::default(),
        programs: BTreeSet::new(),
        has_said_leak_detection_is_off: false,
    };
    let recorded = exact::record(environment::command(profiler)?, options, &mut host)
        .map_err(|error| explain(error, Path::new(&profiler.command[0])))?;

    if let Some(pattern) = profiler.process
        && host.files.is_empty()
    {
        let programs = some_of(host.programs.iter().map(|path| path.to_string_lossy()));
        bail!("no program's path matches --process {pattern}; these ran: {programs}");
    }
    if let Some(name) = profiler.only
        && host.wanted.iter().all(Vec::is_empty)
    {
        bail!(
            "no program or library that ran has a function `{name}`; check the name, and that it is not inlined or stripped"
        );
    }
    let mut gaps = Vec::new();
    if recorded.abandoned_threads > 0 {
        gaps.push(format!(
            "the recording was stopped while {} still ran",
            plural(recorded.abandoned_threads, "thread")
        ));
    }
    if recorded.lost_threads > 0 {
        gaps.push(format!(
            "the last instructions of {} were lost in a kill",
            plural(recorded.lost_threads, "thread")
        ));
    }
    Ok(ProfilerOutcome {
        status: recorded.status,
        gaps,
        recorder: "dynoscope",
        recording: Recording::InMemory(OwnRecording::of_counts(
            &recorded.counts,
            host.files,
            profiler.sysroot,
        )),
        ..ProfilerOutcome::default()
    })
}

fn explain(error: exact::Error, program: &Path) -> Error {
    let remedy = match &error {
        exact::Error::Spawn(SpawnError::NotStarted(cause)) => {
            return anyhow!(
                "{}: it cannot be started ({cause}); check the file",
                program.display()
            );
        }
        exact::Error::Spawn(SpawnError::NotAllowed(_)) => {
            "run outside a debugger, with kernel.yama.ptrace_scope at most 1 \
             (in a container, --cap-add SYS_PTRACE), or use --simulate"
        }
        exact::Error::Refused {
            cause: Refusal::Debugging,
            ..
        } => {
            "if LeakSanitizer does that, set LSAN_OPTIONS=detect_leaks=0, and otherwise use --simulate"
        }
        exact::Error::Refused {
            cause: Refusal::Privileged,
            ..
        } => "record only the part of the command that needs no privilege",
        exact::Error::Refused { .. } => "leave it out with --process, or use --simulate",
        exact::Error::Io(_) => "use --simulate",
    };
    anyhow!("{error}; {remedy}")
}

fn role_of(binary: &Binary, function: &Function) -> Role {
    let name = binary.name(function.id);
    if function.kind != FunctionKind::Function || THUNKS.iter().any(|thunk| name.starts_with(thunk))
    {
        Role::Stub
    } else if name.starts_with("runtime.morestack") {
        Role::MovesStack
    } else {
        Role::Ordinary
    }
}

impl Host for BinaryHost<'_> {
    fn should_count(&mut self, program: &Path) -> bool {
        let Some(pattern) = self.profiler.process else {
            return true;
        };
        self.programs.insert(program.to_owned());
        pattern.is_match(&program.to_string_lossy())
    }

    fn checks_for_leaks(&mut self, program: &Path) -> bool {
        has_leak_sanitizer(program)
    }

    fn open(&mut self, path: &Path) -> Option<usize> {
        if let Some(number) = self
            .numbers
            .get(path)
            .filter(|number| self.files[**number].is_current())
        {
            return Some(*number);
        }
        // Anything else could block, or never end.
        fs::metadata(path).ok().filter(fs::Metadata::is_file)?;
        let search = DebugSearch {
            file: None,
            sysroot: self.profiler.sysroot,
        };
        let binary = Binary::open(&Input::from(path), search).ok()?;
        // Without a build id, this hashes the file while it is still what runs.
        let may_be_wanted = self.only_binary.as_deref().unwrap_or(binary.id()) == binary.id();
        let name = self.profiler.only.filter(|_| may_be_wanted);
        self.wanted.push(
            name.map(|name| only::functions_named(&binary, name))
                .unwrap_or_default(),
        );
        if self.files.len() < MOST_PREPARED_FILES {
            binary.prepare_in_background();
        }
        self.numbers.insert(path.to_owned(), self.files.len());
        self.files.push(binary);
        Some(self.files.len() - 1)
    }

    fn function_at(&self, file: usize, offset: u64) -> Option<FunctionPart> {
        let binary = &self.files[file];
        let address = binary.link_address(FileOffset(offset))?;
        let offset_of = |other: u64| {
            offset.saturating_add_signed(other.min(i64::MAX as u64) as i64 - address.0 as i64)
        };
        let Some(part) = binary.function_at(address) else {
            let gap = binary.gap_around(address);
            return Some(FunctionPart {
                extent: offset_of(gap.start.0)..offset_of(gap.end.0),
                entry: offset_of(gap.start.0),
                role: Role::Stub,
                is_wanted: false,
            });
        };
        let function = binary.function(part.owner);

        Some(FunctionPart {
            extent: offset_of(part.address.0)..offset_of(part.end().0),
            entry: offset_of(function.address.0),
            role: role_of(binary, function),
            is_wanted: self.wanted[file].contains(&function.id),
        })
    }

    fn has_given_up(&self) -> bool {
        signals::requested_stop().is_some() || self.timer.has_run_out()
    }

    fn notify(&mut self, notice: Notice) {
        let text = match notice {
            Notice::Outlived(programs) => {
                let names: BTreeSet<_> = programs
                    .iter()
                    .filter_map(|path| path.file_name())
                    .collect();
                let names = some_of(names.iter().map(|name| name.to_string_lossy()));
                format!(
                    "The command has ended; waiting for {names}. Ctrl-C stops counting, and leaves it running."
                )
            }
            Notice::LeakDetectionOff(_) if self.has_said_leak_detection_is_off => return,
            Notice::LeakDetectionOff(program) => {
                self.has_said_leak_detection_is_off = true;
                format!(
                    "{} runs without leak detection, which cannot work while it is recorded.",
                    program.display()
                )
            }
            Notice::LettingGo(error) => format!("{error}. The command runs on, uncounted."),
        };
        (self.profiler.announce)(&format!("{}\n", clean(&text)));
    }
}
