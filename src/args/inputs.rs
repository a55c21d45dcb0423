//! The flags that name a binary and its profiles, and say how to read them.

use std::path::PathBuf;

use clap::Args;
use dynoscope_systems::analysis::own_lines::SourceOptions;
use dynoscope_systems::core::file::Input;
use dynoscope_systems::profile::ReadOptions;
use dynoscope_systems::run::Request;

pub const PROFILE_HELP: &str =
    "A profile, a folder of them, or - for standard input; several add up";

pub const SOURCE_HELP: &str =
    "A folder of your own code [default: all but system headers, toolchains and dependencies]";

#[derive(Args)]
#[command(next_help_heading = None)]
pub struct InputArgs {
    /// An ELF program or library
    binary: PathBuf,
    #[arg(short, long, required = true, help = PROFILE_HELP)]
    profile: Vec<PathBuf>,
    #[command(flatten)]
    matching: MatchingArgs,
}

// For commands that span the binaries of a run.
#[derive(Args)]
#[command(next_help_heading = None)]
pub struct RunInputArgs {
    /// An ELF program or library [default: every binary that the profile names]
    binary: Option<PathBuf>,
    #[arg(short, long, required = true, help = PROFILE_HELP)]
    profile: Vec<PathBuf>,
    #[command(flatten)]
    matching: MatchingArgs,
}

#[derive(Args)]
#[command(next_help_heading = "Matching the binary")]
pub struct MatchingArgs {
    /// The binary's separate debug file
    #[arg(long, value_name = "FILE", requires = "binary")]
    debug_file: Option<PathBuf>,
    /// A folder that holds the recorded binaries and their debug files
    #[arg(long, value_name = "DIR")]
    sysroot: Option<PathBuf>,
    /// The binary's file name when it was recorded, if the recording has no build id
    #[arg(long, value_name = "NAME", requires = "binary")]
    recorded_as: Option<String>,
    /// Go on even if the profile seems to be of another build
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    reading: ReadingArgs,
}

#[derive(Args)]
#[command(next_help_heading = "Reading profiles")]
pub struct ReadingArgs {
    /// The event to use, of a recording with several
    #[arg(long, value_name = "NAME")]
    event: Option<String>,
    /// Use only the samples of these processes
    #[arg(long, value_delimiter = ',')]
    pid: Vec<u32>,
    /// Use only the samples of these threads
    #[arg(long, value_delimiter = ',')]
    tid: Vec<u32>,
}

impl InputArgs {
    pub fn request(&self) -> Request {
        self.matching.request(Some(&self.binary), &self.profile)
    }
}

impl RunInputArgs {
    pub fn request(&self) -> Request {
        self.matching.request(self.binary.as_ref(), &self.profile)
    }
}

impl MatchingArgs {
    pub fn request(&self, binary: Option<&PathBuf>, profiles: &[PathBuf]) -> Request {
        Request {
            binary: binary.map(Input::from),
            profiles: profiles.iter().map(Input::from).collect(),
            options: ReadOptions {
                sysroot: self.sysroot.clone(),
                recorded_as: self.recorded_as.clone(),
                ..self.reading.options()
            },
            debug_file: self.debug_file.clone(),
            all: false,
            force: self.force,
            sources: SourceOptions::default(),
        }
    }
}

impl ReadingArgs {
    pub fn options(&self) -> ReadOptions {
        ReadOptions {
            event: self.event.clone(),
            pids: self.pid.clone(),
            tids: self.tid.clone(),
            ..ReadOptions::default()
        }
    }
}
