//! The folder that `optimize` leaves: both binaries, the profile, the order and the flags.

use std::ffi::OsString;
use std::fs;
use std::io::Write;
use std::path::{self, Path, PathBuf};

use anyhow::{Context, Result, bail};
use dynoscope_systems::core::Error;
use dynoscope_systems::emit::sample_profile::SampleFormat;

use super::flags::{BuildFlags, GuidancePaths};
use super::recording::Guidance;
use super::target::SavedBuild;
use crate::commands::output_file::write_file;
use crate::console::Console;

/// Every file is named after the binary, so that several can share a folder.
pub struct ResultFolder {
    /// Absolute, as the build may change directory.
    folder: PathBuf,
    stem: OsString,
    scratch: PathBuf,
}

pub struct ResultFiles {
    pub before: PathBuf,
    pub after: PathBuf,
    pub flags: PathBuf,
    pub guidance: GuidancePaths,
}

impl ResultFolder {
    /// Fails now if the folder could not be written later.
    pub fn new(folder: &Path, binary: &Path, scratch: &Path) -> Result<Self> {
        let stem = binary.file_name();
        let stem =
            stem.with_context(|| format!("{}: --binary must name a file", binary.display()))?;
        if folder == Path::new("-") {
            bail!("the results are a folder, which standard output cannot hold; name one with -o");
        }
        let absolute = path::absolute(folder)?;
        let existing = absolute.ancestors().find(|path| path.exists());
        tempfile::tempfile_in(existing.unwrap_or(&absolute))
            .map_err(|error| Error::io(folder, "write there", &error))?;
        Ok(Self {
            folder: absolute,
            stem: stem.to_owned(),
            scratch: scratch.to_owned(),
        })
    }

    pub fn files(&self, guidance: &Guidance) -> ResultFiles {
        let file = |extension| self.folder.join(&self.stem).with_added_extension(extension);
        let profile_extension = match guidance.format {
            SampleFormat::Llvm => "prof",
            SampleFormat::Gcc => "afdo",
        };
        let order_format = guidance.order.as_ref().map(|(format, _)| *format);
        ResultFiles {
            before: file("before"),
            after: file("after"),
            flags: file("flags.sh"),
            guidance: GuidancePaths {
                profile: file(profile_extension),
                order: order_format.map(|format| (format, file("order"))),
            },
        }
    }

    /// Writes all that the optimized build needs or is compared with. Until now, the results of an
    /// earlier run were left as they were.
    pub fn start(&self, plain: &SavedBuild, guidance: &Guidance, flags: &BuildFlags) -> Result<()> {
        let files = self.files(guidance);
        plain.copy_to(&files.before)?;
        if files.after.exists() {
            fs::remove_file(&files.after)
                .map_err(|error| Error::io(&files.after, "replace it", &error))?;
        }
        guidance.write(&files.guidance)?;
        write_file(&files.flags, |file| {
            file.write_all(flags.to_script().as_bytes())
        })
    }

    /// Builds split their flags at blanks and hand them to a shell, and no quoting suits them all.
    /// So files with other characters in their paths are copied to the scratch folder.
    pub fn paths_for_build(&self, guidance: &Guidance, console: &Console) -> Result<GuidancePaths> {
        let paths = self.files(guidance).guidance;
        if is_plain(&paths.profile) {
            return Ok(paths);
        }
        if !is_plain(&self.scratch) {
            bail!(
                "a build cannot take {} as a flag; give -o a path of letters and digits",
                paths.profile.display()
            );
        }
        console.warn(&format!(
            "{}: your own build cannot take this path as a flag; move the files to one without \
             blanks or punctuation",
            paths.profile.display()
        ));
        let copies = GuidancePaths {
            profile: self.scratch.join("profile"),
            order: paths
                .order
                .map(|(format, _)| (format, self.scratch.join("order"))),
        };
        guidance.write(&copies)?;
        Ok(copies)
    }
}

fn is_plain(path: &Path) -> bool {
    let is_plain_byte = |byte: &u8| byte.is_ascii_alphanumeric() || b"/._-+@".contains(byte);
    path.as_os_str()
        .as_encoded_bytes()
        .iter()
        .all(is_plain_byte)
}
