//! Has a build that is up to date run its compile, archive and link steps again, and nothing else.
//!
//! | Tool | Why it runs a step again | Why it runs no other rule |
//! |---|---|---|
//! | make, a script | Each product looks ancient | Once rebuilt, it looks as old as before |
//! | ninja | The same | A rule that names no tool is skipped |
//! | cargo | Each product looks missing | A build script's earlier output is played back |
//!
//! A *product* is an object, an archive, a library or a program. No date is really changed.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::mem;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use anyhow::Result;

use super::super::flags::Purpose;
use super::super::flags::is_own_wrapper;
use super::super::product::Product;
use super::super::undo::Undo;
use super::super::watch::{Change, Disguise, Program, Start, Watcher};
use super::compiler::{CompilerCall, CompilerKind, Identifier};
use super::step::Step;
use super::tools;

/// make and ninja give 0 a meaning of its own.
const ANCIENT: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Role {
    #[default]
    Other,
    Cargo,
    /// After a clean, its other rules are really due.
    Ninja {
        skips_rules: bool,
    },
    /// A compiler, an archiver or a linker, or a process of theirs.
    Step(StepRole),
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct StepRole {
    has_order: bool,
    /// A script or a cache around the compiler. Its logs and its store are no part of the build.
    is_wrapper: bool,
}

/// What a rebuild tells of the build system and its compilers.
#[derive(Default)]
pub struct Observations {
    /// The ways in which the compilers that got flags were called.
    pub compilers: BTreeMap<CompilerCall, CompilerKind>,
    pub has_optimizing_step: bool,
    /// Some step chose its own level or version of debug information, which was left to it.
    pub has_own_debug_flags: bool,
    pub has_earlier_profile: bool,
    pub is_order_refused: bool,
    pub has_make: bool,
    pub has_cargo: bool,
    /// Where those compilers ran.
    pub folders: BTreeSet<PathBuf>,
    /// CMake looked for its compilers, as it does when its cache is gone.
    pub is_configured_afresh: bool,
}

pub struct Rebuild<'a> {
    purpose: &'a Purpose,
    undo: &'a mut Undo,
    binary: &'a Path,
    /// When the ordinary build began.
    started: SystemTime,
    identifier: Identifier,
    pub seen: Observations,
    /// Each path that was changed, and whether a step did that last.
    pub changed: BTreeMap<PathBuf, bool>,
    /// Sources that the ordinary build left alone, and that some rule has now written.
    overwritten: BTreeSet<PathBuf>,
    hidden_from_cargo: HashSet<PathBuf>,
}

impl<'a> Rebuild<'a> {
    pub fn new(
        purpose: &'a Purpose,
        undo: &'a mut Undo,
        binary: &'a Path,
        started: SystemTime,
    ) -> Self {
        Self {
            purpose,
            undo,
            binary,
            started,
            identifier: Identifier::default(),
            seen: Observations::default(),
            changed: BTreeMap::new(),
            overwritten: BTreeSet::new(),
            hidden_from_cargo: HashSet::new(),
        }
    }

    fn start_step(&mut self, role: &mut Role, mut step: Step) -> Result<Start> {
        let mut step_role = StepRole {
            has_order: false,
            is_wrapper: step.is_wrapper,
        };
        *role = Role::Step(step_role);
        // A rule with a product for its target, such as unpacking a library, may write more.
        for source in mem::take(&mut self.overwritten) {
            self.undo.restore(&source)?;
        }
        if !step.builds() {
            return Ok(Start::Unchanged);
        }
        let kind = self.identifier.kind_of(&step.call, step.program);
        let Some(kind) = kind.filter(|kind| self.purpose.concerns(kind)) else {
            return Ok(Start::Unchanged);
        };
        let Some(edit) = step.add_flags(&kind, self.purpose) else {
            return Ok(Start::Unchanged);
        };

        step_role.has_order = edit.has_order;
        *role = Role::Step(step_role);
        self.seen.has_earlier_profile |= edit.had_profile;
        self.seen.has_own_debug_flags |= edit.has_own_debug_flags;
        self.seen.folders.insert(step.program.folder.clone());
        self.seen.compilers.insert(step.call, kind);
        Ok(Start::Edited)
    }

    fn start_other(&mut self, role: &mut Role, program: &Program) -> Start {
        let parent = mem::take(role);
        match program.name() {
            b"make" | b"gmake" => self.seen.has_make = true,
            b"cargo" => {
                self.seen.has_cargo = true;
                *role = Role::Cargo;
            }
            b"ninja" | b"ninja-build" | b"samu" => {
                let skips_rules = !self.has_been_cleaned();
                *role = Role::Ninja { skips_rules };
            }
            name if tools::is_binary_tool(name) => {
                *role = Role::Step(StepRole::default());
                if self.purpose.is_profiling() && tools::strips_in_place(program) {
                    return Start::Skipped(Vec::new());
                }
            }
            _ => return self.skip_other_rule(parent, program),
        }
        Start::Unchanged
    }

    fn skip_other_rule(&self, parent: Role, program: &Program) -> Start {
        let output = match parent {
            Role::Cargo => tools::saved_output_of_build_script(program),
            Role::Ninja { skips_rules: true } => {
                let is_new_build = self.undo.is_new(&program.folder.join("build.ninja"));
                (!is_new_build && tools::is_other_rule(program, self.binary)).then(Vec::new)
            }
            _ => None,
        };
        output.map_or(Start::Unchanged, Start::Skipped)
    }

    fn has_been_cleaned(&self) -> bool {
        let was_there = |path: &Path| self.undo.modified_before(path).is_some();
        let mut changed = self.changed.keys();
        changed.any(|path| was_there(path) && !path.exists())
    }

    fn note_change(&mut self, role: Role, path: &Path) -> Result<()> {
        let is_by_wrapper = matches!(role, Role::Step(step) if step.is_wrapper);
        let is_wrappers_own =
            is_by_wrapper && !tools::is_named_as_output(path) && Product::at(path).is_none();
        if is_wrappers_own || tools::is_shared_with_other_builds(path) {
            return Ok(());
        }
        self.undo.save(path)?;
        self.seen.is_configured_afresh |= tools::is_cmakes_compiler_test(path);
        let is_by_step = matches!(role, Role::Step(_));
        self.changed.insert(path.to_owned(), is_by_step);

        let modified = self.undo.modified_before(path);
        if !is_by_step && tools::is_source(path) && modified.is_some_and(|time| time < self.started)
        {
            self.overwritten.insert(path.to_owned());
        }
        Ok(())
    }

    /// Renaming a folder moves all that it holds.
    fn note_rename(&mut self, role: Role, from: &Path, to: &Path) -> Result<()> {
        self.note_change(role, from)?;
        self.note_change(role, to)?;
        if from.is_symlink() {
            return Ok(());
        }
        for entry in from.read_dir().into_iter().flatten().flatten() {
            self.note_rename(role, &entry.path(), &to.join(entry.file_name()))?;
        }
        Ok(())
    }
}

impl Watcher for Rebuild<'_> {
    type Role = Role;

    fn on_start(&mut self, role: &mut Role, program: &mut Program) -> Result<Start> {
        let is_in_step = matches!(role, Role::Step(_));
        // It adds the flags of an earlier run, so the compiler that it calls is the step.
        if is_own_wrapper(&program.path) {
            if is_in_step {
                *role = Role::Other;
            }
            return Ok(Start::Unchanged);
        }

        if let Some(step) = Step::of(program, *role == Role::Cargo) {
            self.seen.has_optimizing_step |= step.builds() && step.optimizes();
            match role {
                Role::Step(outer) => outer.is_wrapper = step.is_wrapper,
                _ => return self.start_step(role, step),
            }
        }
        if is_in_step {
            return Ok(Start::Unchanged);
        }
        Ok(self.start_other(role, program))
    }

    fn on_change(&mut self, role: &Role, change: &Change) -> Result<()> {
        match change {
            Change::Entry(path) => self.note_change(*role, path),
            Change::Rename { from, to } => self.note_rename(*role, from, to),
        }
    }

    fn on_status(&mut self, role: &Role, path: &Path) -> Option<Disguise> {
        if matches!(role, Role::Step(_)) {
            return None;
        }
        Product::at(path)?;
        let path = path.canonicalize().ok()?;
        let is_rebuilt = self.changed.contains_key(&path);
        if *role == Role::Cargo {
            // cargo asks first to judge a crate, and later to use it.
            let is_hidden = !is_rebuilt && tools::is_crate_output(&path);
            return (is_hidden && self.hidden_from_cargo.insert(path)).then_some(Disguise::Missing);
        }
        if is_rebuilt {
            self.undo.modified_before(&path).map(Disguise::ModifiedAt)
        } else {
            Some(Disguise::ModifiedAt(UNIX_EPOCH + ANCIENT))
        }
    }

    fn on_failure(&mut self, role: &Role) {
        self.seen.is_order_refused |= matches!(role, Role::Step(step) if step.has_order);
    }
}
