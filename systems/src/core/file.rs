//! The bytes of an input file.

use std::fs::File;
use std::io::{self, BufWriter, Read};
use std::ops::{Deref, Range};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use memmap2::{Mmap, UncheckedAdvice};

use super::{Error, Result};

/// A file to read. With `contents`, as for the demo, the path is only its name.
#[derive(Clone, Debug)]
pub struct Input {
    pub path: PathBuf,
    pub contents: Option<Arc<[u8]>>,
}

impl<P: Into<PathBuf>> From<P> for Input {
    fn from(path: P) -> Self {
        Self {
            path: path.into(),
            contents: None,
        }
    }
}

/// A whole file, mapped so that only the pages in use take memory.
pub enum Bytes {
    Mapped(Mmap),
    Held(Arc<[u8]>),
}

impl Input {
    /// Maps the file. `-` is standard input; it and other streams are first copied to a temporary file.
    pub fn open(&self) -> Result<Bytes> {
        let failed = |error| Error::io(&self.path, "read it", &error);
        if let Some(bytes) = &self.contents {
            return Ok(Bytes::Held(bytes.clone()));
        }
        if self.path == Path::new("-") {
            return Bytes::spool(|out| io::copy(&mut io::stdin().lock(), out).map(drop))
                .map_err(failed);
        }
        let file = File::open(&self.path).map_err(failed)?;
        let kind = file.metadata().map_err(failed)?.file_type();
        if kind.is_file() {
            Bytes::map(&file).map_err(failed)
        } else if kind.is_dir() {
            Err(Error::in_file(
                &self.path,
                "this is a folder",
                "name a file in it",
            ))
        } else if std::os::unix::fs::FileTypeExt::is_char_device(&kind) {
            // A device such as /dev/zero never ends, and its first bytes are enough to refuse it.
            Bytes::spool(|out| io::copy(&mut (&file).take(1 << 16), out).map(drop)).map_err(failed)
        } else {
            Bytes::spool(|out| io::copy(&mut &file, out).map(drop)).map_err(failed)
        }
    }
}

impl Bytes {
    /// Whatever `write` writes, kept in an unnamed temporary file rather than in memory.
    pub fn spool(write: impl FnOnce(&mut BufWriter<File>) -> io::Result<()>) -> io::Result<Self> {
        let mut out = BufWriter::with_capacity(1 << 18, tempfile::tempfile()?);
        write(&mut out)?;
        Self::map(&out.into_inner()?)
    }

    #[expect(
        unsafe_code,
        reason = "a binary of hundreds of megabytes is mostly never read"
    )]
    fn map(file: &File) -> io::Result<Self> {
        // SAFETY: the map is read-only. Like a linker, we rely on nobody truncating an input during the run.
        unsafe { Mmap::map(file) }.map(Self::Mapped)
    }

    /// Gives back the memory of a range that has been read. It can be read again.
    #[expect(
        unsafe_code,
        reason = "it keeps memory from growing with the size of a recording"
    )]
    pub fn release(&self, range: Range<usize>) {
        if let Self::Mapped(map) = self
            && range.start < range.end
            && range.end <= map.len()
        {
            // SAFETY: the range is inside a read-only map of a file, so dropped pages come back unchanged.
            // A refusal only costs memory.
            let _ = unsafe {
                map.unchecked_advise_range(UncheckedAdvice::DontNeed, range.start, range.len())
            };
        }
    }
}

impl Deref for Bytes {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        match self {
            Self::Mapped(map) => map,
            Self::Held(bytes) => bytes,
        }
    }
}

impl AsRef<[u8]> for Bytes {
    fn as_ref(&self) -> &[u8] {
        self
    }
}

/// Lower-case hexadecimal, as build ids are written.
pub fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}
