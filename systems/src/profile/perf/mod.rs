//! Reads a `perf.data` file directly, without running `perf`.
//!
//! The file is a header ([`container`]) followed by records ([`wire`]), which are read in two
//! passes. The first, [`survey`], collects the memory mappings and counts the samples of each
//! event. Once an event is chosen, the second pass, [`samples`], adds up its samples on all cores.

mod branch_entry;
mod choice;
mod container;
mod counters;
mod default_name;
mod event;
mod folder;
mod maps;
mod samples;
mod stacks;
mod survey;
mod threads;
mod totals;
mod unpack;
mod wire;

use std::fs::{self, Metadata};
use std::time::SystemTime;

use dynoscope_schemas::{Basis, ProfileKind};

use self::choice::EventChoice;
use self::container::Container;
use self::event::Event;
pub use self::folder::header_in_folder;
use self::maps::KernelLayout;
use self::samples::SamplePass;
pub use self::stacks::Labels;
use self::stacks::MappedFiles;
use self::survey::Survey;
use self::totals::SampleTotals;
use super::model::paths::RecordedThread;
use super::{ReadOptions, Recording};
use crate::core::diagnostics::some_of;
use crate::core::file::Bytes;
use crate::core::{Diagnostic, Error, Result};
use crate::profile::CUT_SHORT;
use rustc_hash::FxHashMap;
use std::mem;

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
    let maps = survey
        .mappings
        .finish(&container.build_ids, &mut recording.spaces)
        .map_err(|cause| Error::in_file(&path, cause, "record fewer processes at a time"))?;
    let pass = SamplePass {
        bytes,
        container: &container,
        maps: &maps,
        options,
        files: &MappedFiles::new(&recording.spaces, options),
        labels: &labels,
        is_counted: &choice.is_counted,
    };
    let mut totals = pass.sum(&survey.chunks);

    check_totals(&totals, options, recording)?;
    store_paths(&mut totals, survey.thread_names.finish(), recording);
    store_totals(totals, choice.event, recording);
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
    let lost = survey.lost();
    if lost > 0 {
        let kept: u64 = survey.samples_by_event.iter().sum();
        let percent = 100.0 * lost as f64 / (lost as f64 + kept as f64);
        let message = format!(
            "perf lost {lost} samples or other records ({percent:.1}%), which no figure includes; \
             record with a longer period or a larger -m"
        );
        warn(recording, "lost_samples", &message);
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

/// Warns of malformed samples, and fails if `--pid` or `--tid` left no sample.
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

    let is_filtered = !options.pids.is_empty() || !options.tids.is_empty();
    if is_filtered && totals.samples == 0 {
        return Err(Error::in_file(
            path,
            "no sample has that --pid or --tid",
            "`perf script -F pid,tid` lists them",
        ));
    }
    Ok(())
}

fn store_paths(
    totals: &mut SampleTotals,
    names: FxHashMap<u32, String>,
    recording: &mut Recording,
) {
    recording.paths.stacks = mem::take(&mut totals.stacks);
    for ((pid, tid), samples) in totals.threads.drain() {
        let name = names.get(&tid).cloned();
        recording
            .paths
            .threads
            .insert((pid, tid), RecordedThread { name, samples });
    }
}

fn store_totals(totals: SampleTotals, event: &Event, recording: &mut Recording) {
    recording.source.event = Some(event.name.clone());
    recording.source.period = totals.mean_period().or(event.fixed_period());
    recording.source.has_mispredicts = Some(totals.has_predictions);

    if totals.has_branches() {
        recording.source.kind = Some(ProfileKind::BranchSamples);
        recording.records = totals.into_records(Basis::Stacks);
    } else {
        recording.source.kind = Some(ProfileKind::PlainSamples);
        recording.records = totals.into_records(Basis::Samples);
    }
}
