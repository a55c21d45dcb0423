//! The values of flags that name a counter.

use std::ops::Range;
use std::str::FromStr;
use std::time::Duration;

use dynoscope_recorder::sample::nanoseconds;
use dynoscope_schemas::Counter;
use dynoscope_systems::bolt::text::counter_for_key;

use crate::answers::diff::{Gate, Measure};
use crate::answers::stats::SortKey;

/// Takes our name for a counter, or BOLT's.
fn parse_counter(name: &str) -> Result<Counter, String> {
    let counter = Counter::from_label(&name.replace('-', "_")).or_else(|| counter_for_key(name));
    counter.ok_or_else(|| {
        let labels: Vec<_> = Counter::ALL.iter().map(|known| known.label()).collect();
        format!("the counters are {}", labels.join(", "))
    })
}

pub fn parse_measure(name: &str) -> Result<Measure, String> {
    let label = name.replace('-', "_");
    let mut others = Measure::misses().chain(Measure::COSTS);
    if let Some(measure) = others.find(|measure| measure.label() == label) {
        return Ok(measure);
    }
    let counter = parse_counter(name);
    counter
        .map(Measure::Counter)
        .map_err(|known| format!("{known}; the costs are self_cost and inclusive_cost, and --simulate gives l1_misses and cache_misses"))
}

impl FromStr for SortKey {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        if name == "all" {
            Ok(Self::EveryCounter)
        } else {
            parse_counter(name).map(Self::Counter)
        }
    }
}

impl FromStr for Gate {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (name, percent) = text
            .split_once('=')
            .ok_or("expected COUNTER=PERCENT, such as instructions=2")?;
        let measure = parse_measure(name)?;
        match percent.trim_end_matches('%').parse::<f64>() {
            Ok(limit_percent) if limit_percent.is_finite() => Ok(Self {
                measure,
                limit_percent,
            }),
            _ => Err("the part after = must be a number".to_owned()),
        }
    }
}

pub fn parse_percent(text: &str) -> Result<f64, String> {
    let percent = text.trim().trim_end_matches('%').parse().ok();
    percent
        .filter(|percent| (0.0..=100.0).contains(percent))
        .ok_or_else(|| "give a number from 0 to 100".to_owned())
}

pub fn parse_seconds(text: &str) -> Result<Duration, String> {
    let seconds = text.trim().trim_end_matches('s').parse().ok();
    seconds
        .and_then(|seconds| Duration::try_from_secs_f64(seconds).ok())
        .filter(|duration| !duration.is_zero())
        .ok_or_else(|| "give a number of seconds above 0".to_owned())
}

/// `START,END` in seconds, as nanoseconds.
pub fn parse_time(text: &str) -> Result<Range<u64>, String> {
    let bound = |text: &str, default: u64| match text.trim().trim_end_matches('s') {
        "" => Some(default),
        seconds => Duration::try_from_secs_f64(seconds.trim().parse().ok()?)
            .ok()
            .map(nanoseconds),
    };
    let range = text
        .split_once(',')
        .and_then(|(start, end)| Some(bound(start, 0)?..bound(end, u64::MAX)?));
    range.filter(|range| !range.is_empty()).ok_or_else(|| {
        "give START,END in seconds, with START first, such as 0.5,2 or 10,".to_owned()
    })
}

/// Bytes, with `k`, `M` or `G` for powers of a thousand.
pub fn parse_size(text: &str) -> Result<usize, String> {
    let text = text.trim().to_ascii_lowercase();
    // The error for too small a size groups its digits.
    let text = if text.ends_with(|last: char| last.is_ascii_digit()) {
        text.replace(',', "")
    } else {
        text
    };
    let text = text.trim_end_matches('b');
    let units = [('k', 1e3), ('m', 1e6), ('g', 1e9)];
    let scaled = units
        .into_iter()
        .find_map(|(unit, factor)| Some((text.strip_suffix(unit)?, factor)));
    let (digits, factor) = scaled.unwrap_or((text, 1.0));
    match digits.trim().parse::<f64>() {
        Ok(number) if number > 0.0 => Ok((number * factor) as usize),
        _ => Err("give a number of bytes, such as 500k or 20M".to_owned()),
    }
}

/// How many to list. 0 means all.
pub fn parse_top(text: &str) -> Result<usize, String> {
    match text.trim().parse() {
        Ok(0) => Ok(usize::MAX),
        Ok(count) => Ok(count),
        Err(_) => Err("give a whole number, or 0 for all".to_owned()),
    }
}

pub fn parse_label(text: &str) -> Result<(String, String), String> {
    match text.split_once('=') {
        Some((key, value)) if !key.trim().is_empty() => {
            Ok((key.trim().to_owned(), value.to_owned()))
        }
        _ => Err("expected KEY=VALUE, such as commit=4f2a9c1".to_owned()),
    }
}
