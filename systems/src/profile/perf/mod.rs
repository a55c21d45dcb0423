//! perf.data, read directly. One pass collects the mappings; a second, on all cores, sums the samples.

mod container;
mod event;
mod maps;
mod samples;
mod wire;

use std::ops::Range;

use dynoscope_schemas::{Basis, ProfileKind};

use self::container::Container;
use self::event::Event;
use self::maps::MapBuilder;
use self::wire::{Cursor, kind};
use super::combine::event_family;
use super::{ReadOptions, Recording};
use crate::core::diagnostics::some_of;
use crate::core::file::Bytes;
use crate::core::{Diagnostic, Error, Result};

/// Each is read by one core and then given back, so memory does not grow with the file.
const STRETCH: usize = 2 << 20;

pub fn recognizes(bytes: &[u8]) -> bool {
    bytes.starts_with(b"PERFILE2") || bytes.starts_with(b"2ELIFREP")
}

pub fn read(file: &Bytes, options: &ReadOptions, recording: &mut Recording) -> Result<()> {
    let path = recording.source.path.clone();
    let mut container = Container::open(&path, file)?;
    let expanded = container.expand(&path, file)?;
    let bytes = expanded.as_ref().unwrap_or(file);
    let survey = survey(bytes, &mut container);
    let mut warn = |code, message: String| {
        recording
            .diagnostics
            .push(Diagnostic::warning(code, format!("{path}: {message}")))
    };
    if container.is_cut || survey.is_cut {
        warn(
            "cut_short",
            "the recording is cut off, as when perf is killed; what it holds was read".to_owned(),
        );
    }
    if survey.lost > 0 {
        warn(
            "lost_samples",
            format!(
                "perf lost {} records; record with a longer period or a larger -m",
                survey.lost
            ),
        );
    }
    let convert_trace =
        format!("perf inject --itrace=i1000il64 --strip -i {path} -o branches.data");
    let events = &container.events;
    let chosen = match choose(events, &survey.samples, options) {
        Ok(chosen) => chosen,
        Err(_) if survey.has_trace => {
            let cause = "it holds a hardware trace (Intel PT, Arm ETM or SPE), not samples";
            return Err(Error::in_file(
                &path,
                cause,
                format_args!("convert it with `{convert_trace}`"),
            ));
        }
        Err((cause, remedy)) => return Err(Error::in_file(&path, cause, remedy)),
    };
    if survey.has_trace {
        warn(
            "hardware_trace",
            format!("only its samples were read; `{convert_trace}` converts its hardware trace"),
        );
    }
    let is_chosen = |event: &Event| event_family(&event.name) == event_family(&chosen.name);
    let sampled = events
        .iter()
        .zip(&survey.samples)
        .filter(|(_, count)| **count > 0)
        .map(|(event, _)| event);
    let others: Vec<&str> = sampled
        .filter(|event| !is_chosen(event) && !event.is_memory())
        .map(|it| &*it.name)
        .collect();
    if !others.is_empty() && options.event.is_none() {
        warn(
            "other_events",
            format!(
                "using event {}; --event chooses among the others: {}",
                chosen.name,
                some_of(others.iter())
            ),
        );
    }
    if let Some(filter) = chosen.partial_branch_filter() {
        warn(
            "branch_stacks_unused",
            format!(
                "its branch stacks are {filter}, so its plain samples were used; record with `perf record -b`"
            ),
        );
    }
    let maps = survey
        .maps
        .finish(&container.build_ids, &mut recording.spaces)
        .map_err(|cause| Error::in_file(&path, cause, "record fewer processes at a time"))?;
    let counted: Vec<bool> = events.iter().map(is_chosen).collect();
    let job = samples::Job {
        bytes,
        container: &container,
        maps: &maps,
        options,
        counted: &counted,
    };
    let totals = job.sum(&survey.stretches);
    if totals.malformed > 0 {
        let message = format!(
            "{path}: {} samples are malformed and were left out",
            totals.malformed
        );
        recording
            .diagnostics
            .push(Diagnostic::warning("malformed_samples", message).about(totals.malformed, None));
    }
    if totals.samples == 0 && !(options.pids.is_empty() && options.tids.is_empty()) {
        return Err(Error::in_file(
            &path,
            "no sample has that --pid or --tid",
            "`perf script -F pid,tid` lists them",
        ));
    }
    recording.source.event = Some(chosen.name.clone());
    recording.source.period = chosen.fixed_period().or_else(|| totals.mean_period());
    let (kind, basis) = match totals.has_branches() {
        true => (ProfileKind::BranchSamples, Basis::Stacks),
        false => (ProfileKind::PlainSamples, Basis::Samples),
    };
    (recording.source.kind, recording.records) = (Some(kind), totals.into_records(basis));
    Ok(())
}

#[derive(Default)]
struct Survey {
    maps: MapBuilder,
    /// By event.
    samples: Vec<u64>,
    stretches: Vec<Range<usize>>,
    lost: u64,
    has_trace: bool,
    is_cut: bool,
}

fn survey(bytes: &Bytes, container: &mut Container) -> Survey {
    let mut survey = Survey::default();
    let (mut start, mut end) = (container.data.start, container.data.start);
    for record in wire::records(bytes, container.data.clone()) {
        match record.kind {
            kind::SAMPLE => {
                survey.samples.resize(container.events.len(), 0);
                container
                    .event_of_sample(record.body)
                    .into_iter()
                    .for_each(|event| survey.samples[event] += 1);
            }
            kind::MMAP | kind::MMAP2 | kind::COMM | kind::FORK => {
                survey.maps.add(&record, container.time_of(&record))
            }
            kind::LOST => {
                survey.lost = survey
                    .lost
                    .saturating_add(Cursor(record.body).u64_at(8).unwrap_or(0))
            }
            kind::AUXTRACE => survey.has_trace = true,
            _ => container.absorb(&record),
        }
        end = record.range.end;
        // Each header says where the next is, so each would wait for memory. Samples are mostly of one size.
        std::hint::black_box(
            bytes
                .get(end + 8 * record.range.len().min(1 << 12))
                .copied(),
        );
        if end - start >= STRETCH {
            survey.stretches.push(start..end);
            bytes.release(std::mem::replace(&mut start, end)..end);
        }
    }
    survey.stretches.push(start..end);
    survey.is_cut = end < container.data.end;
    survey
}

/// The event that `--event` names; else one with branch stacks; else the one with most samples.
fn choose<'a>(
    events: &'a [Event],
    samples: &[u64],
    options: &ReadOptions,
) -> Result<&'a Event, (String, String)> {
    let sampled: Vec<_> = events
        .iter()
        .zip(samples)
        .filter(|(_, count)| **count > 0)
        .collect();
    if sampled.is_empty() {
        let remedy = "let the program run longer, or sample more often with `perf record -F`";
        return Err((
            "the recording holds no samples".to_owned(),
            remedy.to_owned(),
        ));
    }
    let is_wanted = |event: &Event| {
        options
            .event
            .as_ref()
            .is_none_or(|name| event_family(name) == event_family(&event.name))
    };
    let best = sampled.iter().rev().filter(|(event, _)| is_wanted(event));
    let best =
        best.max_by_key(|(event, count)| (event.has_all_branches(), !event.is_memory(), **count));
    best.map(|(event, _)| *event).ok_or_else(|| {
        let cause = format!(
            "it has no samples of event {}",
            options.event.as_deref().unwrap_or_default()
        );
        (
            cause,
            format!(
                "choose one of {}",
                some_of(sampled.iter().map(|(event, _)| &event.name))
            ),
        )
    })
}
