//! Chooses the one event of a recording whose samples are counted.

use std::ptr;

use super::event::Event;
use super::survey::Survey;
use crate::core::diagnostics::some_of;
use crate::core::{Error, Result};
use crate::profile::ReadOptions;
use crate::profile::event_name::{event_family, is_clock, is_instructions, is_same_event};

pub struct EventChoice<'a> {
    pub event: &'a Event,
    /// For each event of the recording, whether it is the chosen one, perhaps on another core type
    /// or in the kernel rather than in user code.
    pub is_counted: Vec<bool>,
    /// The names of the events whose samples go unused. Memory events are never among them.
    pub unused_events: Vec<&'a str>,
}

struct SampledEvent<'a> {
    event: &'a Event,
    samples: u64,
}

impl<'a> EventChoice<'a> {
    /// Chooses the event that `--event` names; else one with branch stacks; else cycles,
    /// instructions or a clock; else the one with most samples.
    pub fn make(
        path: &str,
        events: &'a [Event],
        survey: &Survey,
        options: &ReadOptions,
    ) -> Result<Self> {
        let sampled: Vec<SampledEvent> = events
            .iter()
            .zip(&survey.samples_by_event)
            .map(|(event, &samples)| SampledEvent { event, samples })
            .filter(|sampled| sampled.samples > 0)
            .collect();
        let wanted = options.event.as_deref();
        let Some(chosen) = best_event(&sampled, wanted) else {
            return Err(no_event_error(path, survey, &sampled, wanted));
        };

        let mut counted = vec![chosen];
        for event in events {
            let adds_up = is_same_event(&event.name, &chosen.name)
                && counted
                    .iter()
                    .all(|other| !ptr::eq(event, *other) && event.is_disjoint_from(other));
            if adds_up {
                counted.push(event);
            }
        }

        let is_counted = |event: &Event| counted.iter().any(|other| ptr::eq(event, *other));
        let unused_events = sampled
            .iter()
            .map(|sampled| sampled.event)
            .filter(|event| !is_counted(event) && !event.is_memory())
            .map(|event| event.name.as_str())
            .collect();
        Ok(Self {
            event: chosen,
            is_counted: events.iter().map(is_counted).collect(),
            unused_events,
        })
    }
}

/// The command that turns a recording's hardware trace into samples with branch stacks.
pub fn trace_conversion_command(path: &str) -> String {
    format!("perf inject --itrace=i1000il64 --strip -i {path} -o branches.data")
}

fn best_event<'a>(sampled: &[SampledEvent<'a>], wanted: Option<&str>) -> Option<&'a Event> {
    // `max_by_key` returns the last of equals, so going backwards prefers the first event.
    let best = sampled
        .iter()
        .rev()
        .filter(|sampled| wanted.is_none_or(|name| is_same_event(name, &sampled.event.name)))
        .max_by_key(|sampled| {
            let event = sampled.event;
            EventRank {
                is_named_exactly: wanted == Some(&event.name),
                has_branch_stacks: event.has_all_branches(),
                is_not_memory: !event.is_memory(),
                preference: preference(&event.name),
                samples: sampled.samples,
            }
        })?;
    Some(best.event)
}

/// The event with the highest rank is chosen. Earlier fields matter more.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct EventRank {
    is_named_exactly: bool,
    has_branch_stacks: bool,
    is_not_memory: bool,
    preference: u8,
    samples: u64,
}

/// Higher for the events that best tell where the time goes.
fn preference(name: &str) -> u8 {
    if event_family(name) == "cycles" {
        3
    } else if is_instructions(name) {
        2
    } else {
        is_clock(name).into()
    }
}

fn no_event_error(
    path: &str,
    survey: &Survey,
    sampled: &[SampledEvent],
    wanted: Option<&str>,
) -> Error {
    if survey.has_hardware_trace {
        return Error::in_file(
            path,
            "it holds a hardware trace (Intel PT, Arm ETM or SPE), not samples",
            format_args!("convert it with `{}`", trace_conversion_command(path)),
        );
    }
    if sampled.is_empty() {
        return Error::in_file(
            path,
            "the recording holds no samples",
            "let the program run longer, or sample more often with `perf record -F`",
        );
    }

    let names = some_of(sampled.iter().map(|sampled| &sampled.event.name));
    Error::in_file(
        path,
        format_args!("it has no samples of event {}", wanted.unwrap_or_default()),
        format_args!("choose one of {names}"),
    )
}
