//! Runs the user's build: once as it is, and then so that it compiles everything again.
//!
//! Between rebuilds the tree is as the ordinary build left it, dates included, but for the contents
//! of what was compiled and linked. So the build system never learns of them.

mod compiler;
mod rebuild;
mod step;
mod tools;

use std::collections::BTreeSet;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::SystemTime;

use anyhow::{Context, Result};
use dynoscope_systems::core::Error;

pub use self::compiler::CompilerCall;
pub use self::rebuild::Observations;
use self::rebuild::Rebuild;
use super::flags::Purpose;
use super::product::Product;
use super::stop::Stop;
use super::undo::Undo;
use super::{log, watch};

pub struct Builder<'a> {
    command: &'a str,
    binary: &'a Path,
    log: PathBuf,
    stop: &'a Stop,
    /// When the ordinary build began.
    started: SystemTime,
}

pub struct Rebuilt {
    /// Why it failed, if it did. Its changes are then undone.
    pub failure: Option<anyhow::Error>,
    pub seen: Observations,
    /// The programs and shared libraries that it made.
    pub linked: BTreeSet<PathBuf>,
    /// Whether the ordinary build had made all of its products anew too.
    pub repeats_ordinary_build: bool,
}

impl<'a> Builder<'a> {
    pub fn new(command: &'a str, binary: &'a Path, scratch: &Path, stop: &'a Stop) -> Self {
        Self {
            command,
            binary,
            log: scratch.join("build.log"),
            stop,
            started: SystemTime::now(),
        }
    }

    /// What it changes is the user's doing, and is the state that any failure goes back to.
    pub fn build(&self, undo: &mut Undo) -> Result<()> {
        if let Ok(earlier) = self.binary.canonicalize() {
            undo.save(&earlier)?;
        }
        let status = self.shell()?.status().context("cannot run sh")?;
        self.stop.require_none()?;
        if !status.success() {
            return Err(log::failure(self.command, status, &self.log))
                .context("the build fails as it is; make it work by itself first");
        }
        Ok(undo.forget_all()?)
    }

    pub fn rebuild(&self, purpose: &Purpose, undo: &mut Undo) -> Result<Rebuilt> {
        self.stop.require_none()?;
        undo.restore_all()?;
        let mut rebuild = Rebuild::new(purpose, undo, self.binary, self.started);
        let outcome = watch::run(self.shell()?, &mut rebuild);
        self.stop.require_none()?;
        let status = outcome?;

        let Rebuild { seen, changed, .. } = rebuild;
        let mut rebuilt = Rebuilt {
            failure: None,
            seen,
            linked: BTreeSet::new(),
            repeats_ordinary_build: true,
        };
        if !status.success() {
            rebuilt.failure = Some(log::failure(self.command, status, &self.log));
            undo.restore_all()?;
            return Ok(rebuilt);
        }

        let mut kept = BTreeSet::new();
        for (path, is_by_step) in changed {
            let product = Product::at(&path);
            if path.is_symlink() || !path.is_file() || (product.is_none() && !is_by_step) {
                continue;
            }
            if let Some(modified) = undo.modified_before(&path) {
                rebuilt.repeats_ordinary_build &= product.is_none() || modified >= self.started;
                set_date(&path, modified)?;
            }
            if product == Some(Product::Linked) {
                rebuilt.linked.insert(path.clone());
            }
            kept.insert(path);
        }
        undo.restore_where(|path| !kept.contains(path))?;
        Ok(rebuilt)
    }

    fn shell(&self) -> Result<Command> {
        let log = File::create(&self.log)?;
        let mut shell = Command::new("sh");
        shell
            .args(["-c", self.command])
            .stdin(Stdio::null())
            .stdout(log.try_clone()?)
            .stderr(log);
        Ok(shell)
    }
}

pub fn set_date(path: &Path, date: SystemTime) -> Result<(), Error> {
    File::open(path)
        .and_then(|file| file.set_modified(date))
        .map_err(|error| Error::io(path, "set its date", &error))
}
