//! One name for one file, however a compiler spelled its path.

use std::ffi::OsString;
use std::fmt::Write;
use std::os::unix::ffi::OsStringExt;
use std::path::{Component, Path, PathBuf};

/// Without `.`, `..` and, as far as the path is on this machine, links. A relative path stays relative,
/// so that its name does not depend on the working folder.
pub fn resolved(path: &Path) -> PathBuf {
    let existing = path.ancestors().take_while(|start| start.is_absolute());
    let mut real_starts = existing
        .filter_map(|start| Some((start.canonicalize().ok()?, path.strip_prefix(start).ok()?)));
    let (mut resolved, rest) = real_starts.next().unwrap_or((PathBuf::new(), path));

    for part in rest.components() {
        match part {
            Component::CurDir => {}
            Component::ParentDir if resolved.has_root() || resolved.file_name().is_some() => {
                resolved.pop();
            }
            _ => resolved.push(part),
        }
    }
    resolved
}

/// A byte that is not UTF-8 is written as `\xE9`.
pub fn name_of_path(path: &Path) -> String {
    let mut name = String::new();
    for chunk in path.as_os_str().as_encoded_bytes().utf8_chunks() {
        name += chunk.valid();
        for byte in chunk.invalid() {
            _ = write!(name, "\\x{byte:02X}");
        }
    }
    name
}

/// The reverse of [`name_of_path`].
pub fn path_of_name(name: &str) -> PathBuf {
    let mut pieces = name.split("\\x");
    let mut path = Vec::from(pieces.next().unwrap_or_default());
    for piece in pieces {
        let byte = piece
            .get(..2)
            .and_then(|hex| u8::from_str_radix(hex, 16).ok());
        match byte.filter(|byte| !byte.is_ascii()) {
            Some(byte) => path.extend([byte].into_iter().chain(piece[2..].bytes())),
            None => path.extend("\\x".bytes().chain(piece.bytes())),
        }
    }
    OsString::from_vec(path).into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_that_is_not_here_loses_its_dots() {
        for (spelled, name) in [
            ("/no/such/a/../inc/./spin.h", "/no/such/inc/spin.h"),
            ("/no/../../such//a.c", "/such/a.c"),
            ("./a/../b.c", "b.c"),
            ("../../a/../b.c", "../../b.c"),
        ] {
            assert_eq!(resolved(Path::new(spelled)), Path::new(name));
        }
    }

    #[test]
    fn a_name_leads_back_to_its_path() {
        for (bytes, name) in [
            (&b"caf\xe9/a.c"[..], r"caf\xE9/a.c"),
            ("café/a.c".as_bytes(), "café/a.c"),
            (br"src\x64\xyz.c", r"src\x64\xyz.c"),
        ] {
            let path = PathBuf::from(OsString::from_vec(bytes.into()));
            assert_eq!(name_of_path(&path), name);
            assert_eq!(path_of_name(name), path);
        }
    }
}
