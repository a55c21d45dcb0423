//! Reads a `perf.data` file directly, without running `perf`.
//!
//! The file is a header ([`container`]) followed by records ([`wire`]), which are read in two
//! passes. The first, [`survey`], collects the memory mappings and counts the samples of each
//! event. Once an event is chosen, the second pass, [`samples`], adds up its samples on all cores.
//!
//! [`live`] reads the same records from our own sampler, as they come.

mod branch_entry;
mod choice;
mod container;
mod counters;
mod default_name;
mod event;
mod folder;
mod live;
mod losses;
mod maps;
mod samples;
mod stacks;
mod survey;
mod threads;
mod totals;
mod unpack;
mod wire;

use std::fs::{self, Metadata};
use std::mem;
use std::sync::Arc;
use std::time::SystemTime;

use self::choice::EventChoice;
use self::container::Container;
pub use self::folder::header_in_folder;
pub use self::live::LiveReader;
use self::maps::KernelLayout;
use self::samples::SamplePass;
use self::stacks::MappedFiles;
pub use self::stacks::{Labels, PerfMap};
use self::survey::Survey;
use self::totals::SampleTotals;
use super::{ReadOptions, Recording};
use crate::core::diagnostics::some_of;
use crate::core::file::Bytes;
use crate::core::{Diagnostic, Error, Result};
use crate::profile::CUT_SHORT;

/// Records are read in chunks of about this many bytes. Each chunk's pages are given back once it
/// is read, so that memory does not grow with the file.
const CHUNK_SIZE: usize = 2 << 20;

pub fn recognizes(bytes: &[u8]) -> bool {
    bytes.starts_with(container::MAGIC) || bytes.starts_with(container::BIG_ENDIAN_MAGIC)
}

pub fn read(file: &Bytes, options: &ReadOptions, recording: &mut Recording) -> Result<()> {
    let path = recording.source.path.clone();
    let mut container = Container::open(&path, file)?;
    let gathered = unpack::gather_records(&path, file, &mut container)?;
    let bytes = gathered.as_ref().unwrap_or(file);

    let mut survey = Survey::take(bytes, &mut container);
    warn_of_missing_records(&container, &survey, recording);

    let choice = EventChoice::make(&path, &container.events, &survey, options)?;
    warn_of_unused_data(&choice, &survey, options, recording);

    recording.source.mapped_files = survey.mappings.mapped_files(modification_time(&path));
    let labels = Labels::new(
        options.sysroot.as_deref(),
        kernel_of(&mut survey, &container),
    );
    let maps = mem::take(&mut survey.mappings)
        .finish(&container.build_ids, options, &mut recording.spaces)
        .map_err(|cause| Error::in_file(&path, cause, "record fewer processes at a time"))?;
    let pass = SamplePass {
        bytes,
        container: &container,
        maps: &maps,
        options,
        survey: &survey,
        files: Arc::new(MappedFiles::new(&recording.spaces, options)),
        labels: &labels,
        is_counted: &choice.is_counted,
    };
    let totals = pass.sum();

    check_totals(&totals, options, recording)?;
    recording.source.event = Some(choice.event.name.clone());
    recording.source.period = totals.mean_period().or(choice.event.fixed_period());
    totals.store_in(recording, &survey.thread_names.finish());
    Ok(())
}

fn kernel_of(survey: &mut Survey, container: &Container) -> Option<KernelLayout> {
    let mut kernel = survey.mappings.kernel.take()?;
    let in_header = container.build_ids.get(KernelLayout::PATH).cloned();
    kernel.build_id = kernel.build_id.or(in_header);
    Some(kernel)
}

/// A pipe has none that says when the recording was made.
fn modification_time(path: &str) -> Option<SystemTime> {
    let metadata = fs::metadata(path).ok().filter(Metadata::is_file)?;
    metadata.modified().ok()
}

fn warn_of_missing_records(container: &Container, survey: &Survey, recording: &mut Recording) {
    if container.is_cut || survey.is_cut {
        let message = "the recording is cut off, as when perf is killed; what it holds was read";
        warn(recording, CUT_SHORT, message);
    }
    for (code, cause) in survey.losses.describe(survey.samples_by_event.iter().sum()) {
        let remedy = match code {
            "lost_samples" => "record with a longer period or a larger -m",
            _ => "record with a longer period",
        };
        warn(
            recording,
            code,
            &format!("{cause}, which no figure includes; {remedy}"),
        );
    }
}

fn warn_of_unused_data(
    choice: &EventChoice,
    survey: &Survey,
    options: &ReadOptions,
    recording: &mut Recording,
) {
    if survey.has_hardware_trace {
        let command = choice::trace_conversion_command(&recording.source.path);
        let message =
            format!("only its samples were read; `{command}` converts its hardware trace");
        warn(recording, "hardware_trace", &message);
    }
    if options.event.is_none() && !choice.unused_events.is_empty() {
        let message = format!(
            "using event {}; --event chooses among the others: {}",
            choice.event.name,
            some_of(choice.unused_events.iter())
        );
        warn(recording, "other_events", &message);
    }
    if let Some(filter) = choice.event.partial_branch_filter()
        && !choice.event.has_hardware_call_stack()
    {
        let message = format!(
            "its branch stacks are {filter}, so its plain samples were used; record with `perf record -b`"
        );
        warn(recording, "branch_stacks_unused", &message);
    }
}

fn warn(recording: &mut Recording, code: &'static str, message: &str) {
    let message = format!("{}: {message}", recording.source.path);
    recording
        .diagnostics
        .push(Diagnostic::warning(code, message));
}

/// Warns of malformed samples, and fails if the filter left no sample.
fn check_totals(
    totals: &SampleTotals,
    options: &ReadOptions,
    recording: &mut Recording,
) -> Result<()> {
    let path = &recording.source.path;
    let malformed = totals.malformed_samples;
    if malformed > 0 {
        let message = format!("{path}: {malformed} samples are malformed and were left out");
        let warning = Diagnostic::warning("malformed_samples", message).about(malformed, None);
        recording.diagnostics.push(warning);
    }

    if !options.filter.is_empty() && totals.samples == 0 {
        let remedy = "`perf script -F pid,tid,time --reltime` lists them";
        return Err(options.filter.nothing_left(path, remedy));
    }
    Ok(())
}
