//! The folder that `optimize` leaves: both binaries, the profile, the order and the flags.
//!
//! It is written last, since the user's build may be reading the files of an earlier run.

use std::ffi::OsString;
use std::fs::{self, Permissions};
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::{self, Path, PathBuf};

use anyhow::{Context, Result, bail};
use dynoscope_systems::core::Error;
use dynoscope_systems::emit::sample_profile::SampleFormat;

use super::flags::{Guide, ORDER_EXTENSION, is_own_wrapper};
use super::keep::Keeping;
use super::undo::replace_file;
use crate::output_file::write_file;

/// Every file is named after a binary, so that several can share a folder.
pub struct ResultFolder {
    /// Absolute, as the build may change directory.
    pub folder: PathBuf,
    stem: OsString,
}

impl ResultFolder {
    /// Fails now if the folder could not be written later.
    pub fn new(folder: &Path, binary: &Path) -> Result<Self> {
        let stem = binary.file_name();
        let stem =
            stem.with_context(|| format!("{}: --binary must name a file", binary.display()))?;
        if folder == Path::new("-") {
            bail!("the results are a folder, which standard output cannot hold; name one with -o");
        }
        let absolute = path::absolute(folder)?;
        if absolute
            .to_str()
            .is_none_or(|text| text.contains([',', ':']))
        {
            let cause =
                "a build cannot be given a path with a comma, a colon or bytes outside UTF-8";
            return Err(Error::in_file(absolute, cause, "name another folder with -o").into());
        }
        let existing = absolute.ancestors().find(|path| path.exists());
        tempfile::tempfile_in(existing.unwrap_or(&absolute))
            .map_err(|error| Error::io(folder, "write there", &error))?;
        Ok(Self {
            folder: absolute,
            stem: stem.to_owned(),
        })
    }

    pub fn file(&self, extension: &str) -> PathBuf {
        self.folder.join(&self.stem).with_added_extension(extension)
    }

    pub fn file_for(&self, binary: &Path, extension: &str) -> PathBuf {
        let name = binary.file_name().unwrap_or_default();
        self.folder.join(name).with_added_extension(extension)
    }

    /// The same guide, with the paths that its files will have here.
    pub fn guide_like(&self, guide: &Guide) -> Guide {
        let extension = match SampleFormat::of(guide.compiler) {
            SampleFormat::Llvm => "prof",
            SampleFormat::Gcc => "afdo",
        };
        let order = guide.order.as_ref();
        Guide {
            profile: self.file(extension),
            order: order.map(|(format, _)| (*format, self.file(ORDER_EXTENSION))),
            ..guide.clone()
        }
    }

    pub fn write_guide(&self, guide: &Guide, keeping: &Keeping) -> Result<()> {
        let kept = self.guide_like(guide);
        copy(&guide.profile, &kept.profile)?;
        if let Some(((_, from), (_, to))) = guide.order.as_ref().zip(kept.order.as_ref()) {
            copy(from, to)?;
        }
        for (path, text) in &keeping.files {
            write_file(path, |file| file.write_all(text.as_bytes()))?;
            if is_own_wrapper(path) {
                fs::set_permissions(path, Permissions::from_mode(0o755))
                    .map_err(|error| Error::io(path, "make it executable", &error))?;
            }
        }
        Ok(())
    }
}

pub fn copy(from: &Path, to: &Path) -> Result<(), Error> {
    replace_file(to, |new| fs::copy(from, new).map(drop))
        .map_err(|error| Error::io(to, "write it", &error))
}
