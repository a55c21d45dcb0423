//! The memory of a traced process.

use std::ffi::OsString;
use std::fs::File;
use std::io;
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::FileExt;

use super::Task;

/// Divides every page size, so an aligned read of this much stays within one mapping.
const CHUNK: u64 = 512;

/// It stays open if the process later forbids debuggers, and ignores the protection of pages.
pub struct Memory(File);

impl Memory {
    pub fn of(task: Task) -> io::Result<Self> {
        let file = File::options()
            .read(true)
            .write(true)
            .open(task.file("mem"));
        file.map(Self)
    }

    pub fn read(&self, address: u64, bytes: &mut [u8]) -> io::Result<()> {
        self.0.read_exact_at(bytes, address)
    }

    /// Returns how many bytes could be read.
    pub fn read_some(&self, address: u64, bytes: &mut [u8]) -> usize {
        self.0.read_at(bytes, address).unwrap_or(0)
    }

    pub fn word(&self, address: u64) -> io::Result<u64> {
        let mut bytes = [0; 8];
        self.read(address, &mut bytes)?;
        Ok(u64::from_le_bytes(bytes))
    }

    /// Up to its NUL.
    pub fn text(&self, mut address: u64) -> io::Result<OsString> {
        let mut text = Vec::new();
        loop {
            let mut buffer = [0; CHUNK as usize];
            let chunk = &mut buffer[(address % CHUNK) as usize..];
            self.read(address, chunk)?;
            let length = chunk.iter().position(|byte| *byte == 0);
            text.extend(&chunk[..length.unwrap_or(chunk.len())]);
            if length.is_some() {
                return Ok(OsString::from_vec(text));
            }
            address += chunk.len() as u64;
        }
    }

    pub fn write(&self, address: u64, bytes: &[u8]) -> io::Result<()> {
        self.0.write_all_at(bytes, address)
    }
}
