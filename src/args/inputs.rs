//! The flags that name a binary and its profiles or an output folder, and say how to read them.

use std::ops::Range;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use clap::Args;
use clap::error::ErrorKind;
use dynoscope_systems::analysis::own_lines::SourceOptions;
use dynoscope_systems::core::file::Input;
use dynoscope_systems::profile::{ReadOptions, SampleFilter};
use dynoscope_systems::run::Request;
use dynoscope_systems::tables::folder::is_output_folder;

use super::values::parse_time;
use crate::render::clean;

pub const PROFILE_HELP: &str =
    "A profile, a folder of them, or - for standard input; several add up";

pub const SOURCE_HELP: &str =
    "A folder of your own code [default: all but system headers, toolchains and dependencies]";

/// What a command answers from.
pub enum Subject<'a> {
    Inputs(Box<Request>),
    Folder(FolderChoice<'a>),
}

pub struct FolderChoice<'a> {
    pub path: &'a Path,
    /// The file name or path of one of its binaries.
    pub binary: Option<&'a str>,
    pub filter: SampleFilter,
}

#[derive(Args)]
#[command(next_help_heading = None)]
pub struct InputArgs {
    /// An ELF program or library; or, without -p, an output folder
    binary: PathBuf,
    #[arg(short, long, help = PROFILE_HELP)]
    profile: Vec<PathBuf>,
    /// Which of an output folder's binaries is meant [default: the costliest]
    #[arg(long = "binary", value_name = "NAME", conflicts_with = "profile")]
    binary_in_folder: Option<String>,
    #[command(flatten)]
    matching: MatchingArgs,
}

// For commands that span the binaries of a run.
#[derive(Args)]
#[command(next_help_heading = None)]
pub struct RunInputArgs {
    /// An ELF program or library; or, without -p, an output folder [default: every binary that the
    /// profile names]
    #[arg(required_unless_present = "profile")]
    binary: Option<PathBuf>,
    #[arg(short, long, help = PROFILE_HELP)]
    profile: Vec<PathBuf>,
    #[command(flatten)]
    matching: MatchingArgs,
}

// For commands that need the inputs themselves.
#[derive(Args)]
#[command(next_help_heading = None)]
pub struct ProfileArgs {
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
    /// The build that the profile was recorded on; its counts are carried over to this one
    #[arg(
        long,
        value_name = "OLD_BINARY",
        requires = "binary",
        requires = "profile"
    )]
    recorded_on: Option<PathBuf>,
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
    #[command(flatten)]
    filter: FilterArgs,
}

#[derive(Args)]
pub struct FilterArgs {
    /// Use only the samples from START to END, in seconds; either may be left out
    #[arg(long, value_name = "START,END", value_parser = parse_time)]
    time: Option<Range<u64>>,
    /// Use only the samples of these processes
    #[arg(long, value_delimiter = ',')]
    pid: Vec<u32>,
    /// Use only the samples of these threads
    #[arg(long, value_delimiter = ',')]
    tid: Vec<u32>,
}

impl InputArgs {
    pub fn subject(&self) -> Result<Subject<'_>> {
        let mut subject = self.matching.subject(Some(&self.binary), &self.profile)?;
        if let Subject::Folder(folder) = &mut subject {
            folder.binary = self.binary_in_folder.as_deref();
        }
        Ok(subject)
    }

    /// The flags that another command needs to read the profiles in the same way.
    pub fn reading_flags(&self) -> Vec<String> {
        let MatchingArgs {
            debug_file,
            sysroot,
            recorded_as,
            force,
            reading,
            ..
        } = &self.matching;
        let text_of = |path: &Option<PathBuf>| Some(path.as_ref()?.to_string_lossy().into_owned());
        let list_of = |ids: &[u32]| {
            ids.iter()
                .map(u32::to_string)
                .reduce(|list, id| format!("{list},{id}"))
        };
        let seconds_of = |time: &Range<u64>| {
            let seconds = |time: u64| {
                Some(time)
                    .filter(|time| *time < u64::MAX)
                    .map(|time| (time as f64 / 1e9).to_string())
            };
            [time.start, time.end]
                .map(|time| seconds(time).unwrap_or_default())
                .join(",")
        };
        let values = [
            ("--debug-file", text_of(debug_file)),
            ("--sysroot", text_of(sysroot)),
            ("--recorded-as", recorded_as.clone()),
            ("--event", reading.event.clone()),
            ("--pid", list_of(&reading.filter.pid)),
            ("--tid", list_of(&reading.filter.tid)),
            ("--time", reading.filter.time.as_ref().map(seconds_of)),
        ];
        let given = values
            .into_iter()
            .filter_map(|(flag, value)| Some(format!("{flag}={}", value?)));
        given.chain(force.then(|| "--force".to_owned())).collect()
    }
}

impl RunInputArgs {
    pub fn subject(&self) -> Result<Subject<'_>> {
        self.matching.subject(self.binary.as_ref(), &self.profile)
    }
}

impl ProfileArgs {
    pub fn request(&self) -> Request {
        self.matching.request(self.binary.as_ref(), &self.profile)
    }
}

impl Subject<'_> {
    /// What `--binary` says.
    pub fn binary_name(&self) -> Option<&str> {
        match self {
            Self::Folder(folder) => folder.binary,
            Self::Inputs(_) => None,
        }
    }

    /// Fails if it is a folder, and one of these flags was given.
    pub fn refuse_for_folder(&self, flags: &[(&str, bool)]) -> Result<()> {
        match self {
            Self::Folder(folder) => folder.refuse(flags),
            Self::Inputs(_) => Ok(()),
        }
    }
}

impl FolderChoice<'_> {
    /// Fails if one of these flags, which no table can answer, was given.
    fn refuse(&self, flags: &[(&str, bool)]) -> Result<()> {
        match flags.iter().find(|(_, is_given)| *is_given) {
            Some((flag, _)) => bail!(
                "{}: {flag} needs the binary and its profile, which an output folder does not \
                 hold; give BINARY -p PROFILE in its place",
                self.path.display()
            ),
            None => Ok(()),
        }
    }
}

impl MatchingArgs {
    pub fn subject<'a>(
        &self,
        named: Option<&'a PathBuf>,
        profiles: &[PathBuf],
    ) -> Result<Subject<'a>> {
        let Some(path) = named.filter(|path| profiles.is_empty() || is_output_folder(path)) else {
            return Ok(Subject::Inputs(Box::new(self.request(named, profiles))));
        };
        if !profiles.is_empty() {
            let path = path.display();
            bail!("{path}: an output folder has its profile in it; drop -p, or name the binary");
        }
        if !path.exists() {
            let path = path.display();
            bail!("{path}: there is no such folder or file; name the folder that `record` wrote");
        }
        if !path.is_dir() {
            let message = format!(
                "{} is no output folder, so --profile <PROFILE> is required\n",
                clean(&path.to_string_lossy())
            );
            return Err(clap::Error::raw(ErrorKind::MissingRequiredArgument, message).into());
        }

        let folder = FolderChoice {
            path,
            binary: None,
            filter: self.reading.filter.filter(),
        };
        folder.refuse(&[
            ("--debug-file", self.debug_file.is_some()),
            ("--sysroot", self.sysroot.is_some()),
            ("--recorded-as", self.recorded_as.is_some()),
            ("--force", self.force),
            ("--event", self.reading.event.is_some()),
        ])?;
        Ok(Subject::Folder(folder))
    }

    pub fn request(&self, binary: Option<&PathBuf>, profiles: &[PathBuf]) -> Request {
        Request {
            binary: binary.map(Input::from),
            profiles: profiles.iter().map(Input::from).collect(),
            recorded: None,
            options: ReadOptions {
                sysroot: self.sysroot.clone(),
                recorded_as: self.recorded_as.clone(),
                ..self.reading.options()
            },
            debug_file: self.debug_file.clone(),
            recorded_on: self.recorded_on.as_ref().map(Input::from),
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
            filter: self.filter.filter(),
            ..ReadOptions::default()
        }
    }
}

impl FilterArgs {
    pub fn filter(&self) -> SampleFilter {
        SampleFilter {
            pids: self.pid.clone(),
            tids: self.tid.clone(),
            time: self.time.clone(),
        }
    }
}
