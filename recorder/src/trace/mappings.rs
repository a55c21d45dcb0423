//! What a process has mapped.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Seek};
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use super::Task;

/// `/proc/PID/maps`. It stays open if the process later forbids debuggers.
pub struct Mappings(File);

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Mapping {
    pub extent: Range<u64>,
    pub is_writable: bool,
    pub is_executable: bool,
    pub is_shared: bool,
    pub file_offset: u64,
    /// 0 unless a file backs it.
    pub inode: u64,
    /// A path, a name in brackets, or empty.
    pub name: PathBuf,
}

impl Mappings {
    pub fn of(task: Task) -> io::Result<Self> {
        File::open(task.file("maps")).map(Self)
    }

    pub fn at(&self, address: u64) -> io::Result<Option<Mapping>> {
        for mapping in self.all()? {
            let mapping = mapping?;
            if address < mapping.extent.end {
                return Ok((mapping.extent.start <= address).then_some(mapping));
            }
        }
        Ok(None)
    }

    /// In address order.
    pub fn all(&self) -> io::Result<impl Iterator<Item = io::Result<Mapping>>> {
        (&self.0).rewind()?;
        let lines = BufReader::new(&self.0).split(b'\n');
        Ok(lines.map(|line| Ok(parse(&line?).ok_or(io::ErrorKind::InvalidData)?)))
    }
}

/// `START-END PERMISSIONS OFFSET DEVICE INODE NAME`
fn parse(line: &[u8]) -> Option<Mapping> {
    let hexadecimal = |digits: &[u8]| u64::from_str_radix(str::from_utf8(digits).ok()?, 16).ok();
    let mut fields = line.splitn(6, |byte| *byte == b' ');
    let mut ends = fields.next()?.split(|byte| *byte == b'-');
    let permissions = fields.next()?;
    Some(Mapping {
        extent: hexadecimal(ends.next()?)?..hexadecimal(ends.next()?)?,
        is_writable: permissions.contains(&b'w'),
        is_executable: permissions.contains(&b'x'),
        is_shared: permissions.contains(&b's'),
        file_offset: hexadecimal(fields.next()?)?,
        inode: str::from_utf8(fields.nth(1)?).ok()?.parse().ok()?,
        name: OsStr::from_bytes(fields.next().unwrap_or_default().trim_ascii_start()).into(),
    })
}
