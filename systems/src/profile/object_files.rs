//! Finds the file behind an object that a profile names.

use std::env;
use std::path::{Path, PathBuf};

use super::ReadOptions;
use super::model::Object;
use crate::binary::Image;
use crate::core::file::{Input, is_file_or_member};
use crate::core::{Error, Result};

/// The hexadecimal digits of the longest build id that perf records.
const PERF_BUILD_ID_DIGITS: usize = 40;
/// The hexadecimal digits of the id that dynoscope makes from a binary's contents.
const CONTENT_HASH_DIGITS: usize = 32;

/// Whether an id from a profile is that of an image.
pub fn has_id(image: &Image, recorded: &str) -> bool {
    let has_build_id = image
        .build_id
        .as_deref()
        .is_some_and(|build_id| is_same_build_id(build_id, recorded));
    has_build_id || (recorded.len() == CONTENT_HASH_DIGITS && recorded == image.id())
}

/// perf cuts a build id to 20 bytes, and older versions pad a shorter one with zeros.
fn is_same_build_id(build_id: &str, recorded: &str) -> bool {
    let is_equal_or_padded = recorded
        .strip_prefix(build_id)
        .is_some_and(|padding| padding.bytes().all(|digit| digit == b'0'));
    let is_cut = recorded.len() == PERF_BUILD_ID_DIGITS && build_id.starts_with(recorded);
    is_equal_or_padded || is_cut
}

/// Opens the first candidate file that has the object's id. If there is none, the error is about
/// the last one tried.
pub fn find_image(object: &Object, options: &ReadOptions) -> Result<Image> {
    const REMEDY: &str = "name the binary, or the folder that holds it with --sysroot";

    let mut failure = Error::in_file(object.label(), "not found", REMEDY);
    for path in candidate_paths(&object.path, object.id.as_deref(), options) {
        if !is_file_or_member(&path) {
            continue;
        }
        match (Image::open(&Input::from(&path)), &object.id) {
            (Ok(image), Some(id)) if !has_id(&image, id) => {
                let cause = format!("this is build {}, but build {id} was recorded", image.id());
                failure = Error::in_file(path, cause, REMEDY);
            }
            (Ok(image), _) => return Ok(image),
            (Err(error), _) => failure = error,
        }
    }
    Err(failure)
}

/// Where an object's file may be: under the sysroot, at the recorded path, or in perf's build-id
/// cache.
pub fn candidate_paths(path: &str, id: Option<&str>, options: &ReadOptions) -> Vec<PathBuf> {
    let path = Path::new(path);
    let mut candidates = Vec::new();
    if let Some(sysroot) = &options.sysroot
        && let Some(file_name) = path.file_name()
    {
        candidates.push(sysroot.join(path.strip_prefix("/").unwrap_or(path)));
        candidates.push(sysroot.join(file_name));
    }
    candidates.push(path.to_owned());
    if let Some(cached) = id.and_then(path_in_build_id_cache) {
        candidates.push(cached);
    }
    candidates
}

fn path_in_build_id_cache(id: &str) -> Option<PathBuf> {
    // The id comes from the profile, and becomes part of a path.
    if !id.bytes().all(|digit| digit.is_ascii_hexdigit()) {
        return None;
    }
    let (first_byte, rest) = id.split_at_checked(2)?;

    let cache = match env::var_os("PERF_BUILDID_DIR") {
        Some(folder) => PathBuf::from(folder),
        None => env::home_dir()?.join(".debug"),
    };
    let folder = cache.join(".build-id").join(first_byte).join(rest);
    Some(folder.join("elf"))
}
