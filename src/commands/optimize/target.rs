//! The file that the build makes. Builds take turns in it, and a working one is left there.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use dynoscope_systems::core::{Error, Result};
use tempfile::NamedTempFile;

pub struct Target<'a> {
    pub path: &'a Path,
    scratch: &'a Path,
    /// What is to be left there; at first, whatever was.
    best: Option<SavedBuild>,
}

/// A copy of the file, in the scratch folder.
#[derive(Clone)]
pub struct SavedBuild(PathBuf);

impl SavedBuild {
    pub fn path(&self) -> &Path {
        &self.0
    }

    /// Replaces a file in one step, and leaves any other name of it alone, as cargo has one.
    pub fn copy_to(&self, path: &Path) -> Result<()> {
        let copy = || -> io::Result<()> {
            let destination = path.canonicalize().or_else(|_| std::path::absolute(path))?;
            let folder = destination.parent().unwrap_or(&destination);
            // A build that failed may have removed the folder.
            fs::create_dir_all(folder)?;
            let temporary = NamedTempFile::with_prefix_in(".dynoscope-", folder)?.into_temp_path();
            fs::copy(&self.0, &temporary)?;
            Ok(temporary.persist(destination)?)
        };
        copy().map_err(|error| Error::io(path, "write it", &error))
    }
}

impl<'a> Target<'a> {
    pub fn new(path: &'a Path, scratch: &'a Path) -> Result<Self> {
        let mut target = Self {
            path,
            scratch,
            best: None,
        };
        if path.exists() {
            target.best = Some(target.save("earlier")?);
        }
        Ok(target)
    }

    pub fn save(&self, name: &str) -> Result<SavedBuild> {
        if !self.path.is_file() {
            let remedy = "give --binary the file that the build makes, from the current folder";
            return Err(Error::in_file(
                self.path,
                "there is no such program",
                remedy,
            ));
        }
        let copy = self.scratch.join(name);
        fs::copy(self.path, &copy).map_err(|error| Error::io(self.path, "copy it", &error))?;
        Ok(SavedBuild(copy))
    }

    pub fn install(&self, build: &SavedBuild) -> Result<()> {
        build.copy_to(self.path)
    }

    pub fn prefer(&mut self, build: SavedBuild) {
        self.best = Some(build);
    }

    pub fn install_best(&self) -> Result<()> {
        match &self.best {
            Some(build) => self.install(build),
            None => Ok(()),
        }
    }
}
