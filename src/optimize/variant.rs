//! The programs and libraries of one build, kept aside so that two builds can take turns in place.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use dynoscope_systems::core::{Error, Result};

use super::build::set_date;
use super::undo::replace_file;

pub struct Variant {
    /// By the place of each in the build.
    copies: BTreeMap<PathBuf, SavedFile>,
}

struct SavedFile {
    path: PathBuf,
    modified: SystemTime,
}

impl Variant {
    /// Copies those of the files that exist into a new folder.
    pub fn save(files: &BTreeSet<PathBuf>, folder: &Path) -> Result<Self> {
        fs::create_dir(folder).map_err(|error| Error::io(folder, "create it", &error))?;
        let mut copies = BTreeMap::new();
        for (number, file) in files.iter().enumerate() {
            let Ok(modified) = file.metadata().and_then(|metadata| metadata.modified()) else {
                continue;
            };
            let path = folder.join(number.to_string());
            fs::copy(file, &path).map_err(|error| Error::io(file, "copy it to $TMPDIR", &error))?;
            copies.insert(file.clone(), SavedFile { path, modified });
        }
        Ok(Self { copies })
    }

    pub fn copy_of(&self, file: &Path) -> Option<&Path> {
        Some(&self.copies.get(file)?.path)
    }

    /// Each keeps its date, so a workload that calls the build system finds nothing to do.
    pub fn install(&self) -> Result<()> {
        for (file, saved) in &self.copies {
            replace_file(file, |new| fs::copy(&saved.path, new).map(drop))
                .map_err(|error| Error::io(file, "write it", &error))?;
            set_date(file, saved.modified)?;
        }
        Ok(())
    }
}
