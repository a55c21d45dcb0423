//! Runs the user's build, so that it takes new flags and compiles everything again.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result};

use super::cmake::CmakeCache;
use super::flags::{BuildFlags, extended};
use super::log;
use crate::commands::record::signals::StopRequest;

/// GNU make reads options from here. It does not rebuild for new flags by itself.
const MAKE_OPTIONS: &str = "GNUMAKEFLAGS";

pub struct Builder<'a> {
    command: &'a str,
    log: PathBuf,
    stop: &'a StopRequest,
    cmake: Option<CmakeCache>,
}

impl<'a> Builder<'a> {
    pub fn new(command: &'a str, scratch: &Path, stop: &'a StopRequest) -> Self {
        Self {
            command,
            log: scratch.join("build.log"),
            stop,
            cmake: None,
        }
    }

    /// Looks for the settings that the plain build has stored, and that later ones would reuse.
    pub fn find_settings(&mut self, binary: &Path) -> Result<()> {
        self.cmake = CmakeCache::find(binary, self.command)?;
        Ok(())
    }

    pub fn run(&self, flags: Option<&BuildFlags>) -> Result<()> {
        let mut shell = Command::new("sh");
        shell
            .args(["-c", self.command])
            .env(MAKE_OPTIONS, extended(MAKE_OPTIONS, " ", "--always-make"));
        if let Some(flags) = flags {
            shell.envs(flags.environment());
            if let Some(configure) = self.cmake.as_ref().and_then(|cache| cache.adding(flags)) {
                self.run_logged("cmake", configure)?;
            }
        }
        self.run_logged(self.command, shell)
    }

    pub fn restore_settings(&self) -> Result<()> {
        let Some(configure) = self.cmake.as_ref().and_then(CmakeCache::restoring) else {
            return Ok(());
        };
        self.wait_for("cmake", configure)
            .context("CMakeCache.txt still has the added flags; configure again with --fresh")
    }

    fn run_logged(&self, name: &str, command: Command) -> Result<()> {
        let outcome = self.wait_for(name, command);
        self.stop.require_none()?;
        outcome
    }

    fn wait_for(&self, name: &str, mut command: Command) -> Result<()> {
        let log = File::create(&self.log)?;
        let status = command
            .stdin(Stdio::null())
            .stdout(log.try_clone()?)
            .stderr(log)
            .status()
            .with_context(|| format!("cannot run `{name}`"))?;
        if status.success() {
            Ok(())
        } else {
            Err(log::failure(name, status, &self.log))
        }
    }
}
