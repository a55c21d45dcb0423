//! Notes what was run, when and where.

use std::fs;
use std::time::{Instant, SystemTime};

use chrono::{DateTime, SecondsFormat, Utc};
use dynoscope_recorder::sample::Times;
use dynoscope_systems::profile::Occasion;

use super::ProfilerOutcome;
use super::profiler::Profiler;
use crate::render::command_line;

pub struct Start {
    date: SystemTime,
    instant: Instant,
}

impl Start {
    pub fn now() -> Self {
        Self {
            date: SystemTime::now(),
            instant: Instant::now(),
        }
    }

    pub fn occasion(&self, profiler: &Profiler, outcome: &ProfilerOutcome) -> Occasion {
        let time = |part: fn(Times) -> u64| outcome.times.map(part)?.try_into().ok();
        let words: Vec<_> = profiler
            .command
            .iter()
            .map(|word| word.to_string_lossy())
            .collect();
        Occasion {
            command: (!words.is_empty()).then(|| command_line(&words)),
            started: DateTime::<Utc>::from(self.date).to_rfc3339_opts(SecondsFormat::Micros, true),
            recorder: outcome.recorder.to_owned(),
            cpu: processor_model(),
            elapsed: time(|times| times.elapsed).or(self
                .instant
                .elapsed()
                .as_nanos()
                .try_into()
                .ok()),
            user_time: time(|times| times.user),
            system_time: time(|times| times.system),
            waiting_time: time(|times| times.waiting),
        }
    }
}

/// AArch64 kernels give none.
fn processor_model() -> Option<String> {
    let processors = fs::read_to_string("/proc/cpuinfo").ok()?;
    let line = processors
        .lines()
        .find(|line| line.starts_with("model name"))?;
    Some(line.split_once(':')?.1.trim().to_owned())
}
