//! A recording that is a folder. Its file `data` has the header, and `data.0` and so on have the
//! records of each of perf's threads.

use std::path::{Path, PathBuf};

use crate::core::file::Input;

const HEADER_FILE: &str = "data";

/// `perf record --kcore` makes a folder too, with a copy of the kernel here.
const KERNEL_FOLDER: &str = "kcore_dir";

/// The file to read, if a folder is one recording.
pub fn header_in_folder(folder: &Path) -> Option<PathBuf> {
    let header = folder.join(HEADER_FILE);
    let has_parts = !parts_beside(&header).is_empty() || folder.join(KERNEL_FOLDER).is_dir();
    let is_recording = || {
        Input::from(&header)
            .open()
            .is_ok_and(|bytes| super::recognizes(&bytes))
    };
    (has_parts && header.is_file() && is_recording()).then_some(header)
}

pub fn parts_beside(header: &Path) -> Vec<PathBuf> {
    (0..)
        .map(|number| header.with_file_name(format!("{HEADER_FILE}.{number}")))
        .take_while(|part| part.is_file())
        .collect()
}
