//! Puts flags into a CMake build. CMake reads the environment once, and then keeps it in its cache.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;
use dynoscope_systems::core::Error;

use super::flags::BuildFlags;

const CACHE_FILE: &str = "CMakeCache.txt";

/// Each cached variable, and the one of the environment that it starts from.
const FLAG_VARIABLES: [(&str, &str); 5] = [
    ("CMAKE_C_FLAGS", "CFLAGS"),
    ("CMAKE_CXX_FLAGS", "CXXFLAGS"),
    ("CMAKE_EXE_LINKER_FLAGS", "LDFLAGS"),
    ("CMAKE_SHARED_LINKER_FLAGS", "LDFLAGS"),
    ("CMAKE_MODULE_LINKER_FLAGS", "LDFLAGS"),
];

pub struct CmakeCache {
    folder: PathBuf,
    /// The cache as the plain build left it.
    original: String,
}

impl CmakeCache {
    /// Looks in the folders around the binary, and then in those that the build command names.
    pub fn find(binary: &Path, command: &str) -> Result<Option<Self>> {
        let binary = binary.canonicalize()?;
        let words = shlex::split(command).unwrap_or_default();
        let named = words.iter().map(|word| {
            let word = word.trim_end_matches(';');
            let joined = word.strip_prefix("-B").or(word.strip_prefix("-C"));
            Path::new(joined.unwrap_or(word))
        });
        let mut folders = binary.ancestors().chain(named);
        let Some(folder) = folders.find(|folder| folder.join(CACHE_FILE).is_file()) else {
            return Ok(None);
        };

        let path = folder.join(CACHE_FILE);
        let bytes = fs::read(&path).map_err(|error| Error::io(&path, "read it", &error))?;
        Ok(Some(Self {
            folder: Path::new(".").join(folder),
            original: String::from_utf8_lossy(&bytes).into_owned(),
        }))
    }

    /// The command that adds flags to the original ones; `None` if the cache is gone.
    pub fn adding(&self, flags: &BuildFlags) -> Option<Command> {
        self.configuring(&flags.additions())
    }

    pub fn restoring(&self) -> Option<Command> {
        self.configuring(&[])
    }

    fn configuring(&self, additions: &[(&str, String)]) -> Option<Command> {
        if !self.folder.join(CACHE_FILE).is_file() {
            return None;
        }
        let mut command = Command::new(self.original_value("CMAKE_COMMAND")?);
        for (cached, source) in FLAG_VARIABLES {
            let Some(original) = self.original_value(cached) else {
                continue;
            };
            let value = match additions.iter().find(|(name, _)| *name == source) {
                Some((_, added)) => format!("{original} {added}"),
                None => original.to_owned(),
            };
            command.arg(format!("-D{cached}:STRING={}", value.trim()));
        }
        command.arg(&self.folder);
        Some(command)
    }

    /// An entry is `NAME:TYPE=VALUE`. A value that ends in a blank is in single quotes.
    fn original_value(&self, name: &str) -> Option<&str> {
        let mut lines = self.original.lines();
        let entry = lines.find_map(|line| line.strip_prefix(name)?.strip_prefix(':'))?;
        let (_, value) = entry.split_once('=')?;
        let unquoted = value
            .strip_prefix('\'')
            .and_then(|rest| rest.strip_suffix('\''));
        Some(unquoted.unwrap_or(value))
    }
}
