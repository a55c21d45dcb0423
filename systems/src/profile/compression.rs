//! Reads through the compression of a profile.

use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use flate2::read::MultiGzDecoder;

use crate::core::file::{Bytes, Input};
use crate::core::{Error, Result, limits};

const GZIP_MAGIC: &[u8] = b"\x1f\x8b";
const ZSTD_MAGIC: &[u8] = b"\x28\xb5\x2f\xfd";

/// The contents of an input, decompressed if they are compressed.
pub fn decompressed(path: &Path, bytes: Bytes) -> Result<Bytes> {
    let limit = limits::expansion(bytes.len());
    let expanded = if is_zstd(&bytes) {
        Bytes::spool(|out| copy_up_to(limit, zstd::Decoder::new(&*bytes)?, out))
    } else if bytes.starts_with(GZIP_MAGIC) {
        Bytes::spool(|out| copy_up_to(limit, MultiGzDecoder::new(&*bytes), out))
    } else {
        return Ok(bytes);
    };

    expanded.map_err(|error| {
        let cause = format!("cannot decompress it: {error}");
        let remedy =
            "check that the file is whole and that $TMPDIR has room, or decompress it first";
        Error::in_file(path, cause, remedy)
    })
}

/// The file beside this one that it is a compressed copy of, as `gzip -k` and `zstd` leave it.
pub fn original_of(path: &Path) -> Option<PathBuf> {
    let extension = path.extension()?;
    let original = path.with_extension("");
    if (extension != "gz" && extension != "zst") || !original.is_file() {
        return None;
    }
    let contents_of = |path: &Path| decompressed(path, Input::from(path).open().ok()?).ok();
    (*contents_of(path)? == *contents_of(&original)?).then_some(original)
}

fn is_zstd(bytes: &[u8]) -> bool {
    let is_skippable_frame = matches!(bytes, [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..]);
    bytes.starts_with(ZSTD_MAGIC) || is_skippable_frame
}

/// Copies everything from `decoder`, and fails if that is more than `limit` bytes.
fn copy_up_to(limit: u64, decoder: impl Read, out: &mut impl Write) -> io::Result<()> {
    let size = io::copy(&mut decoder.take(limit + 1), out)?;
    if size > limit {
        let cause = format!("it expands past the limit of {limit} bytes");
        return Err(io::Error::other(cause));
    }
    Ok(())
}
