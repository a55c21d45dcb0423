//! The file that holds the originals: a title, and for each a line of JSON and then its contents.
//!
//! It stays open, so it serves even if the build cleans it away.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs::{self, DirBuilder, File};
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom, Write};
use std::os::unix::fs::{DirBuilderExt, FileExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};
use std::{env, thread};

use dynoscope_systems::core::{Error, Result};

use super::Original;
use super::state::State;

const FOLDER: &str = ".dynoscope-undo";
const TITLE: &[u8] = b"dynoscope optimize: files to put back\n";
/// The journal is touched this often, so that its date tells when a killed run ended.
const HEARTBEAT: Duration = Duration::from_millis(50);
const MISSED_HEARTBEATS: u32 = 5;

pub struct Journal {
    file: Arc<File>,
    /// Paths under it are kept relative, in case the project is moved before it is repaired.
    working_folder: PathBuf,
    folder: PathBuf,
}

/// What an earlier run did not put back.
pub struct Leftovers {
    pub originals: BTreeMap<PathBuf, Original>,
    /// That run changed nothing after this.
    pub last_alive: SystemTime,
}

impl Journal {
    pub fn open() -> Result<(Self, Leftovers)> {
        let failed = |error| Error::io(FOLDER, "keep copies of the build's files there", &error);
        let working_folder = env::current_dir().map_err(failed)?;
        let folder = working_folder.join(FOLDER);
        let file = open_in(&folder).map_err(failed)?;
        if let Err(fs::TryLockError::WouldBlock) = file.try_lock() {
            let cause = "another `dynoscope optimize` is running in this folder";
            return Err(Error::in_file(&working_folder, cause, "wait for it to end"));
        }

        let journal = Self {
            file: Arc::new(file),
            working_folder,
            folder,
        };
        let leftovers = journal.read().map_err(failed)?;
        Ok((journal, leftovers))
    }

    /// A last record that is cut short is left out. The change that it was for never happened.
    fn read(&self) -> io::Result<Leftovers> {
        let metadata = self.file.metadata()?;
        let mut originals = BTreeMap::new();
        let mut offset = TITLE.len() as u64;
        loop {
            let mut line = Vec::new();
            offset +=
                BufReader::new(self.contents_at(offset)?).read_until(b'\n', &mut line)? as u64;
            let Ok((path, state)) = serde_json::from_slice::<(OsString, State)>(&line) else {
                break;
            };
            let end = offset.saturating_add(state.size());
            if end > metadata.len() {
                break;
            }
            originals.insert(self.working_folder.join(path), Original { state, offset });
            offset = end;
        }
        Ok(Leftovers {
            originals,
            last_alive: metadata.modified()? + HEARTBEAT * MISSED_HEARTBEATS,
        })
    }

    pub fn start_heartbeat(&self) -> Result<()> {
        let file = Arc::downgrade(&self.file);
        let beat = move || {
            while let Some(file) = file.upgrade() {
                file.write_all_at(TITLE, 0).ok();
                drop(file);
                thread::sleep(HEARTBEAT);
            }
        };
        thread::Builder::new()
            .spawn(beat)
            .map(drop)
            .map_err(Error::new)
    }

    /// Returns where the contents start.
    pub fn append(&self, path: &Path, state: &State) -> Result<u64> {
        let append = || {
            let relative = path.strip_prefix(&self.working_folder).unwrap_or(path);
            let mut line = serde_json::to_vec(&(relative.as_os_str(), state))?;
            line.push(b'\n');

            let mut file = &*self.file;
            let offset = file.seek(SeekFrom::End(0))? + line.len() as u64;
            file.write_all(&line)?;
            if state.size() > 0 {
                io::copy(&mut File::open(path)?.take(state.size()), &mut file)?;
                // In case it shrank meanwhile.
                file.set_len(offset + state.size())?;
            }
            Ok(offset)
        };
        append().map_err(|error| Error::io(path, &format!("keep a copy in {FOLDER}"), &error))
    }

    pub fn contents_at(&self, offset: u64) -> io::Result<&File> {
        let mut file = &*self.file;
        file.seek(SeekFrom::Start(offset))?;
        Ok(file)
    }

    pub fn lies_in(&self, path: &Path) -> bool {
        path.starts_with(&self.folder)
    }

    pub fn clear(&self) -> Result<()> {
        let cleared = self.file.set_len(TITLE.len() as u64);
        cleared.map_err(|error| Error::io(&self.folder, "write there", &error))
    }
}

/// One that still holds originals stays, for the next run.
impl Drop for Journal {
    fn drop(&mut self) {
        let length = self.file.metadata().map(|metadata| metadata.len());
        if length.is_ok_and(|length| length <= TITLE.len() as u64) {
            fs::remove_dir_all(&self.folder).ok();
        }
    }
}

fn open_in(folder: &Path) -> io::Result<File> {
    DirBuilder::new()
        .recursive(true)
        .mode(0o700)
        .create(folder)?;
    // A build that asks git whether the tree is clean must get the usual answer.
    fs::write(folder.join(".gitignore"), "*\n")?;
    let mut options = File::options();
    options.read(true).write(true).create(true).truncate(false);
    options.open(folder.join("journal"))
}
