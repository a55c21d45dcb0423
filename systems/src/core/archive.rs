//! Libraries that are mapped straight from an archive, as Android does with an APK's.
//!
//! One is named as Android's loader names it: `base.apk!/lib/arm64-v8a/libgame.so`.

use std::fs::File;
use std::io::BufReader;
use std::ops::Range;
use std::path::Path;

use zip::{CompressionMethod, ZipArchive};

const SEPARATOR: &str = "!/";
const EXTENSIONS: [&str; 3] = ["apk", "zip", "jar"];

pub struct Member {
    pub name: String,
    pub in_archive: Range<u64>,
}

pub fn has_archive_name(path: &Path) -> bool {
    let extension = path.extension().unwrap_or_default();
    EXTENSIONS.iter().any(|known| extension == *known)
}

pub fn join(archive: &str, member: &Member) -> String {
    format!("{archive}{SEPARATOR}{}", member.name)
}

/// The archive and the member that a path names, if there is such an archive.
pub fn split(path: &Path) -> Option<(&Path, &str)> {
    let (archive, member) = path.to_str()?.rsplit_once(SEPARATOR)?;
    let archive = Path::new(archive);
    (has_archive_name(archive) && archive.is_file()).then_some((archive, member))
}

/// Only a member that is not compressed can be mapped.
pub fn find_member(archive: &Path, is_wanted: impl Fn(&Member) -> bool) -> Option<Member> {
    let mut archive = ZipArchive::new(BufReader::new(File::open(archive).ok()?)).ok()?;
    (0..archive.len()).find_map(|index| {
        let entry = archive.by_index_raw(index).ok()?;
        let start = entry.data_start()?;
        let member = Member {
            name: String::from_utf8_lossy(entry.name_raw()).into_owned(),
            in_archive: start..start.checked_add(entry.size())?,
        };
        (entry.compression() == CompressionMethod::Stored && is_wanted(&member)).then_some(member)
    })
}
