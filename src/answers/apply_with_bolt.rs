//! The command lines that have llvm-bolt rewrite a binary.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use dynoscope_schemas::tables::{BranchRecordRow, ProfileRow};
use dynoscope_systems::core::file::file_name;
use dynoscope_systems::profile::Carried;
use rustix::fs::{Access, access};

use crate::render::command_line;
use crate::results::{AnalyzedBinary, Results, RunFacts};

/// How much of a profile is looked at, to tell whether llvm-bolt can read it.
const SNIFFED_BYTES: u64 = 4096;

const SYSTEM_FOLDERS: [&str; 6] = [
    "/bin/",
    "/sbin/",
    "/lib",
    "/usr/bin/",
    "/usr/sbin/",
    "/usr/lib",
];

pub struct BoltCommands {
    binary: String,
    /// Whether the file itself has no symbol table.
    is_stripped: bool,
    /// The command that writes `fdata`, unless it is there.
    conversion: Option<String>,
    fdata: String,
}

impl BoltCommands {
    /// `reading_flags` are those that the profiles of a fresh run were read with.
    pub fn new(
        results: &Results,
        facts: &RunFacts,
        binary: &AnalyzedBinary,
        reading_flags: &[String],
    ) -> Self {
        let profiles: Vec<&ProfileRow> = facts.profiles_of(binary).collect();
        let row = facts.binary(binary);
        let is_stripped = row.stripped == Some(true) || row.debug_file.is_some();
        let binary = binary.path.clone();
        if let [only] = profiles[..]
            && is_readable_by_bolt(only)
        {
            return Self {
                binary,
                is_stripped,
                conversion: None,
                fdata: only.path.to_owned(),
            };
        }

        let fdata = unused_fdata_path(output_stem(&binary));
        // A folder outlasts its profiles, and holds the records as they were chosen and read.
        let folder = results
            .folder()
            .filter(|_| results.has::<BranchRecordRow>());
        let folder = folder.map(Path::to_string_lossy);
        let mut words = vec!["dynoscope", "convert", &binary];
        match (
            &folder,
            profiles.first().and_then(|profile| profile.recorded_on),
        ) {
            (Some(folder), _) => words.extend(["-p", folder]),
            (None, Some(recorded_on)) => {
                let paths = profiles[0].path.split(Carried::PATH_SEPARATOR);
                words.extend(paths.flat_map(|path| ["-p", path]));
                words.extend(["--recorded-on", recorded_on]);
            }
            (None, None) => {
                let mut paths: Vec<&str> = profiles.iter().map(|profile| profile.path).collect();
                paths.dedup();
                words.extend(paths.into_iter().flat_map(|path| ["-p", path]));
            }
        }
        words.extend(reading_flags.iter().map(String::as_str));
        words.extend(["--to", "fdata", "-o", &fdata]);
        Self {
            conversion: Some(command_line(&words)),
            is_stripped,
            binary,
            fdata,
        }
    }

    pub fn with_arguments(&self, arguments: &[String]) -> Vec<String> {
        let rewritten = format!("{}.bolt", output_stem(&self.binary));
        let mut rewrite = vec![
            "llvm-bolt",
            &self.binary,
            "-o",
            &rewritten,
            "-data",
            &self.fdata,
        ];
        rewrite.extend(self.is_stripped.then_some("--allow-stripped"));
        rewrite.extend(arguments.iter().map(String::as_str));
        self.conversion
            .iter()
            .cloned()
            .chain([command_line(&rewrite)])
            .collect()
    }
}

/// llvm-bolt reads one fdata file, which must not be compressed or have Windows line ends.
fn is_readable_by_bolt(profile: &ProfileRow) -> bool {
    let mut start = Vec::new();
    let is_plain = |byte: &u8| *byte == b'\n' || !byte.is_ascii_control();
    profile.format == "fdata"
        && !profile.is_carried
        && Path::new(profile.path).is_file()
        && File::open(profile.path)
            .and_then(|file| file.take(SNIFFED_BYTES).read_to_end(&mut start))
            .is_ok()
        && start.first().is_some_and(u8::is_ascii_alphanumeric)
        && start.iter().all(is_plain)
}

/// Outputs go beside the binary or, if that place is the system's or is closed to the user, into the
/// working folder.
fn output_stem(binary: &str) -> &str {
    let folder = Path::new(binary).parent().filter(|folder| folder.is_dir());
    let is_closed = folder.is_some_and(|folder| access(folder, Access::WRITE_OK).is_err());
    let is_systems = SYSTEM_FOLDERS
        .iter()
        .any(|folder| binary.starts_with(folder));
    if is_closed || is_systems {
        file_name(binary)
    } else {
        binary
    }
}

/// The commands must overwrite nothing, least of all one of their inputs.
fn unused_fdata_path(binary: &str) -> String {
    let mut path = format!("{binary}.fdata");
    let mut number = 1;
    while Path::new(&path).exists() {
        number += 1;
        path = format!("{binary}.{number}.fdata");
    }
    path
}
