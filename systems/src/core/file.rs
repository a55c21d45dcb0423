//! The bytes of an input file.

use std::fs::File;
use std::io::{self, BufWriter, Read};
use std::ops::{Deref, Range};
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use memmap2::{Mmap, MmapOptions, UncheckedAdvice};

use super::stamp::FileStamp;
use super::{Error, Result, archive};

/// Bytes read from a character device. One such as `/dev/zero` never ends, and its first bytes are
/// enough to refuse it.
const DEVICE_READ_LIMIT: u64 = 1 << 16;
const SPOOL_BUFFER_SIZE: usize = 1 << 18;

/// A file to read. With `contents`, as for the demo, the path is only its name.
#[derive(Clone, Debug)]
pub struct Input {
    pub path: PathBuf,
    pub contents: Option<Bytes>,
}

impl<P: Into<PathBuf>> From<P> for Input {
    fn from(path: P) -> Self {
        Self {
            path: path.into(),
            contents: None,
        }
    }
}

/// A whole file, mapped so that only the pages in use take memory. Clones share it.
#[derive(Clone, Debug)]
pub enum Bytes {
    /// Only a file that others can write to has a stamp.
    Mapped(Arc<Mmap>, Option<Arc<FileStamp>>),
    Held(Arc<[u8]>),
}

impl Input {
    /// Maps the file. `-` is standard input; it and other streams are first copied to a temporary
    /// file.
    pub fn open(&self) -> Result<Bytes> {
        if let Some(bytes) = &self.contents {
            return Ok(bytes.clone());
        }
        let unreadable = |error| Error::io(&self.path, "read it", &error);
        if self.is_standard_input() {
            return Bytes::from_stream(io::stdin().lock()).map_err(unreadable);
        }

        if let Some((archive, name)) = archive::split(&self.path) {
            return Bytes::of_member(archive, name).map_err(unreadable);
        }

        let file = File::open(&self.path).map_err(unreadable)?;
        let metadata = file.metadata().map_err(unreadable)?;
        if metadata.is_dir() {
            let cause = "this is a folder";
            return Err(Error::in_file(&self.path, cause, "name a file in it"));
        }

        let bytes = if metadata.is_file() {
            Bytes::map(
                &file,
                &MmapOptions::new(),
                Some(FileStamp::take(&self.path, metadata)),
            )
        } else if metadata.file_type().is_char_device() {
            Bytes::from_stream(file.take(DEVICE_READ_LIMIT))
        } else {
            Bytes::from_stream(file)
        };
        bytes.map_err(unreadable)
    }

    /// The same input, which can be opened more than once even if it is a stream.
    pub fn rereadable(&self) -> Result<Self> {
        let mut input = self.clone();
        if self.is_standard_input() || !(self.path.is_file() || self.path.is_dir()) {
            input.contents = Some(self.open()?);
        }
        Ok(input)
    }

    fn is_standard_input(&self) -> bool {
        self.path == Path::new("-")
    }
}

impl Bytes {
    /// Keeps whatever `write` writes in an unnamed temporary file rather than in memory.
    pub fn spool(write: impl FnOnce(&mut BufWriter<File>) -> io::Result<()>) -> io::Result<Self> {
        let mut out = BufWriter::with_capacity(SPOOL_BUFFER_SIZE, tempfile::tempfile()?);
        write(&mut out)?;
        Self::of_private_file(&out.into_inner()?)
    }

    /// For a file without a name, which nobody else can write to.
    pub fn of_private_file(file: &File) -> io::Result<Self> {
        Self::map(file, &MmapOptions::new(), None)
    }

    fn of_member(archive: &Path, name: &str) -> io::Result<Self> {
        let file = File::open(archive)?;
        let metadata = file.metadata()?;
        let member = archive::find_member(archive, |member| member.name == name);
        let extent = member
            .map(|member| member.in_archive)
            .filter(|extent| extent.end <= metadata.len())
            .ok_or(io::ErrorKind::NotFound)?;
        let mut part = MmapOptions::new();
        part.offset(extent.start)
            .len((extent.end - extent.start) as usize);
        Self::map(&file, &part, Some(FileStamp::take(archive, metadata)))
    }

    fn from_stream(mut stream: impl Read) -> io::Result<Self> {
        Self::spool(|out| {
            io::copy(&mut stream, out)?;
            Ok(())
        })
    }

    #[expect(
        unsafe_code,
        reason = "a binary of hundreds of megabytes is mostly never read"
    )]
    fn map(file: &File, part: &MmapOptions, stamp: Option<Arc<FileStamp>>) -> io::Result<Self> {
        // SAFETY: the map is read-only, and every read of it is checked against its length. If
        // another process writes to the file, `require_unchanged` discards the result.
        let map = unsafe { part.map(file) }?;
        Ok(Self::Mapped(Arc::new(map), stamp))
    }

    /// Fails if the file was written to since it was opened. Call it once the reading is done.
    pub fn require_unchanged(&self) -> Result<()> {
        match self {
            Self::Mapped(_, Some(stamp)) => stamp.require_unchanged(),
            _ => Ok(()),
        }
    }

    /// Whether the file is unchanged, and still the one at its path.
    pub fn is_current(&self) -> bool {
        match self {
            Self::Mapped(_, Some(stamp)) => stamp.is_current(),
            _ => true,
        }
    }

    /// Gives back the memory of a range that has been read. It can be read again.
    #[expect(
        unsafe_code,
        reason = "it keeps memory from growing with the size of a recording"
    )]
    pub fn release(&self, range: Range<usize>) {
        let Self::Mapped(map, _) = self else {
            return;
        };
        if range.is_empty() || range.end > map.len() {
            return;
        }

        // SAFETY: the range is inside a read-only map of a file, so dropped pages come back
        // unchanged.
        let advised = unsafe {
            map.unchecked_advise_range(UncheckedAdvice::DontNeed, range.start, range.len())
        };
        // An error is ignored, since a refusal only costs memory.
        advised.ok();
    }
}

impl Deref for Bytes {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        match self {
            Self::Mapped(map, _) => map,
            Self::Held(bytes) => bytes,
        }
    }
}

impl AsRef<[u8]> for Bytes {
    fn as_ref(&self) -> &[u8] {
        self
    }
}

/// Whether a path names a regular file, or a member of an archive. Anything else could block, or
/// never end.
pub fn is_file_or_member(path: &Path) -> bool {
    path.is_file() || archive::split(path).is_some()
}

/// Lower-case hexadecimal, as build ids are written.
pub fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

/// The part of a stored path after its last slash.
pub fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}
