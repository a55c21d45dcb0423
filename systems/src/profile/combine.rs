//! Adds recordings up into one profile, if they are alike.

use std::hash::{Hash, Hasher};

use dynoscope_schemas::ProfileKind;
use rayon::prelude::*;
use xxhash_rust::xxh3::{Xxh3Default, xxh3_64};

use super::gather::gather;
use super::model::{Record, Source, Spaces};
use super::{ReadOptions, open};
use crate::core::file::Input;
use crate::core::{Diagnostic, Error, Result};

/// All the inputs of a run.
#[derive(Default)]
pub struct Profile {
    pub sources: Vec<Source>,
    pub(crate) spaces: Spaces,
    pub(crate) records: Vec<Record>,
    pub diagnostics: Vec<Diagnostic>,
}

impl Profile {
    /// Each input is one source; a folder is one for each format and period in it.
    pub fn read(inputs: &[Input], options: &ReadOptions) -> Result<Self> {
        Self::read_grouped(inputs, options, false)
    }

    pub(crate) fn is_bolted(&self) -> bool {
        self.sources.iter().any(|source| source.is_bolted)
    }

    /// `as_one` sums across inputs too, which keeps memory small when nobody asks how each one fits.
    pub(crate) fn read_grouped(
        inputs: &[Input],
        options: &ReadOptions,
        as_one: bool,
    ) -> Result<Self> {
        let mut files: Vec<(usize, Input)> = Vec::new();
        for (number, input) in inputs.iter().enumerate() {
            let (group, mut paths) = (if as_one { 0 } else { number }, Vec::new());
            if !input.path.is_dir() {
                files.push((group, input.clone()));
                continue;
            }
            open::files_in(&input.path, 0, &mut paths)?;
            if paths.is_empty() {
                return Err(Error::in_file(
                    &input.path,
                    "this folder holds no profiles",
                    "check the path",
                ));
            }
            files.extend(paths.into_iter().map(|path| (group, path.into())));
        }
        let (mut profile, groups) = gather(&files, options)?;
        for (source, group) in profile.sources.iter_mut().zip(groups) {
            source.path = inputs[group].path.display().to_string();
        }
        profile.records.retain(|record| record.count > 0);
        if let Some(input) = inputs.first().filter(|_| profile.records.is_empty()) {
            let remedy = "record it again while the program does some work";
            return Err(Error::in_file(
                &input.path,
                "the profile is empty: it holds no record with a count",
                remedy,
            ));
        }
        profile.rescale();
        Ok(profile)
    }

    /// Brings unlike periods to the shortest.
    fn rescale(&mut self) {
        let Some(shortest) = self.period() else {
            return;
        };
        for source in self
            .sources
            .iter()
            .filter(|source| source.period > Some(shortest))
        {
            let factor = source.period.unwrap_or(shortest) as f64 / shortest as f64;
            let message = format!(
                "{}: counts were multiplied by {factor:.3}, to match the shortest period, {shortest}",
                source.path
            );
            self.diagnostics
                .push(Diagnostic::warning("rescaled", message));
        }
        for record in &mut self.records {
            if let Some(period) = self.sources[record.source as usize]
                .period
                .filter(|period| *period > shortest)
            {
                let scale = |count: i64| {
                    let scaled = (i128::from(count) * i128::from(period)
                        + i128::from(shortest / 2))
                        / i128::from(shortest);
                    scaled.try_into().unwrap_or(i64::MAX)
                };
                (record.count, record.mispredicts) =
                    (scale(record.count), scale(record.mispredicts));
            }
        }
    }

    /// What the counts are in, after rescaling.
    pub fn period(&self) -> Option<i64> {
        self.sources.iter().filter_map(|source| source.period).min()
    }

    pub fn event(&self) -> Option<&str> {
        self.sources
            .iter()
            .find_map(|source| source.event.as_deref())
    }

    /// The kind, if any source's format tells it.
    pub fn declared_kind(&self) -> Option<ProfileKind> {
        self.sources.iter().find_map(|source| source.kind)
    }

    /// Whether mispredictions come from callgrind's model rather than from the CPU.
    pub fn simulates_mispredicts(&self) -> bool {
        self.event() == Some(super::callgrind::EVENT)
    }

    /// A hash of what the profile says, however it was encoded and ordered.
    pub(crate) fn fingerprint(&self) -> u64 {
        let hash_space = |space| {
            let mut hasher = Xxh3Default::new();
            Hash::hash(space, &mut hasher);
            hasher.finish()
        };
        let spaces: Vec<u64> = self.spaces.all().par_iter().map(hash_space).collect();
        let hash_record = |record: &Record| {
            let [from, to] =
                [record.from, record.to].map(|end| spaces[end.space as usize] ^ end.offset);
            let key = xxh3_64(
                [from, to, record.kind as u64]
                    .map(u64::to_le_bytes)
                    .as_flattened(),
            ) | 1;
            key.wrapping_mul(record.count as u64)
                .wrapping_add(key.rotate_left(32).wrapping_mul(record.mispredicts as u64))
        };
        self.records
            .par_iter()
            .map(hash_record)
            .reduce(|| 0, u64::wrapping_add)
    }
}

pub(super) fn require_alike(earlier: &Source, later: &Source) -> Result<()> {
    let is_plain = |source: &Source| source.kind == Some(ProfileKind::PlainSamples);
    let kind = |source: &Source| {
        source.kind.map_or("branch records".to_owned(), |kind| {
            kind.label().replace('_', " ")
        })
    };
    let events = earlier.event.as_deref().zip(later.event.as_deref());
    let cause = if is_plain(earlier) != is_plain(later)
        || earlier.kind.zip(later.kind).is_some_and(|(a, b)| a != b)
    {
        format!(
            "its kind is {}, but that of {} is {}",
            kind(later),
            earlier.path,
            kind(earlier)
        )
    } else if let Some((first, second)) = events.filter(|(a, b)| event_family(a) != event_family(b))
    {
        format!(
            "its event is {second}, but that of {} is {first}",
            earlier.path
        )
    } else if earlier.is_bolted != later.is_bolted {
        format!(
            "only one of it and {} is marked boltedcollection",
            earlier.path
        )
    } else {
        return Ok(());
    };
    Err(Error::in_file(
        &later.path,
        cause,
        "unlike profiles cannot be added up, so analyse them separately",
    ))
}

/// `cycles` for `cycles:ppp`, `cpu-cycles` and `cpu_atom/cycles/u`: modifiers and core types make no other event.
pub(super) fn event_family(name: &str) -> &str {
    let name = name
        .split('/')
        .nth(1)
        .filter(|inner| !inner.is_empty())
        .unwrap_or(name);
    let name = if name.contains('=') && name.starts_with("event") {
        name
    } else {
        name.split(',').next().unwrap_or(name)
    };
    let is_modifier = |suffix: &str| {
        suffix
            .chars()
            .all(|letter| "ukhIGHpPSDWeb".contains(letter))
    };
    match name
        .rsplit_once(':')
        .filter(|(_, suffix)| is_modifier(suffix))
        .map_or(name, |(stem, _)| stem)
    {
        "cpu-cycles" => "cycles",
        "branch-instructions" => "branches",
        family => family,
    }
}
