//! The profile of a run: the sum of every input that was given.

use std::collections::BTreeMap;
use std::mem;
use std::path::Path;

use dynoscope_schemas::ProfileKind;

use super::gather::{self, GatheredFiles, GroupedFile, GroupedSource};
use super::model::paths::RecordedPaths;
use super::model::{Record, Recording, Source, Space, Spaces};
use super::notes::{Occasion, RecordingNotes};
use super::{
    CUT_SHORT, Carried, CostUnit, ReadOptions, callgrind, combine, event_name, fingerprint, listing,
};
use crate::core::file::Input;
use crate::core::{Diagnostic, Error, Result};

/// All the inputs of a run.
#[derive(Default)]
pub struct Profile {
    pub sources: Vec<Source>,
    pub(crate) spaces: Spaces,
    pub(crate) records: Vec<Record>,
    pub(crate) paths: RecordedPaths,
    pub diagnostics: Vec<Diagnostic>,
    /// Whether every source records mispredictions. Otherwise their number is unknown.
    pub has_mispredicts: bool,
    /// Present if this run carried it over from another build.
    pub carried: Option<Carried>,
    /// One for each recording that `record` made.
    pub occasions: Vec<Occasion>,
    pub labels: BTreeMap<String, String>,
}

impl Profile {
    /// Reads each file as one source, and each folder as one source for each format and period in
    /// it.
    pub fn read(inputs: &[Input], options: &ReadOptions) -> Result<Self> {
        let sums_across_inputs = false;
        Self::read_grouped(inputs, options, sums_across_inputs)
    }

    /// Summing across inputs keeps memory small when nobody asks how well each input fits the
    /// binary.
    pub(crate) fn read_grouped(
        inputs: &[Input],
        options: &ReadOptions,
        sums_across_inputs: bool,
    ) -> Result<Self> {
        let mut files = Vec::new();
        let mut endings = vec![None; inputs.len()];
        let mut diagnostics = Vec::new();
        let mut notes = RecordingNotes::default();
        for (index, input) in inputs.iter().enumerate() {
            let group = if sums_across_inputs { 0 } else { index };
            let listing = listing::list(input, options)?;
            files.extend(
                listing
                    .files
                    .into_iter()
                    .map(|input| GroupedFile { group, input }),
            );

            endings[group] = endings[group].max(listing.notes.ending);
            notes.add(listing.notes);
            diagnostics.extend(listing.diagnostics);
        }

        let mut gathered = gather::read_files(&files, options)?;
        notes.add(mem::take(&mut gathered.notes));
        gathered.notes = notes;
        for GroupedSource { group, source } in &mut gathered.sources {
            source.path = inputs[*group].path.display().to_string();
            source.ending = source.ending.max(endings[*group]);
        }

        let profile = Self::of_gathered(gathered, diagnostics, options);
        match inputs.first() {
            Some(input) if profile.records.is_empty() && profile.paths.timeline.is_empty() => {
                Err(empty(&input.path))
            }
            _ => Ok(profile),
        }
    }

    pub(super) fn of_recording(recording: Recording, options: &ReadOptions) -> Result<Self> {
        // A program may be too short to be sampled.
        if recording.records.is_empty() && recording.source.kind == Some(ProfileKind::Exact) {
            return Err(empty(recording.source.path.as_ref()));
        }
        let gathered = GatheredFiles {
            sources: vec![GroupedSource {
                group: 0,
                source: recording.source,
            }],
            spaces: recording.spaces,
            records: recording.records,
            paths: recording.paths,
            diagnostics: recording.diagnostics,
            notes: recording.notes,
        };
        Ok(Self::of_gathered(gathered, Vec::new(), options))
    }

    /// `diagnostics` come before those of the files.
    fn of_gathered(
        gathered: GatheredFiles,
        mut diagnostics: Vec<Diagnostic>,
        options: &ReadOptions,
    ) -> Self {
        let mut notes = gathered.notes;
        notes.labels.extend(options.labels.iter().cloned());
        if !options.filter.is_empty() {
            notes.window = options.filter.time.clone().or(notes.window);
            // They are of the whole run.
            for occasion in &mut notes.occasions {
                (
                    occasion.user_time,
                    occasion.system_time,
                    occasion.waiting_time,
                ) = (None, None, None);
            }
        }
        diagnostics.extend(notes.diagnostics());
        diagnostics.extend(gathered.diagnostics);
        let mut profile = Self {
            sources: gathered
                .sources
                .into_iter()
                .map(|grouped| grouped.source)
                .collect(),
            spaces: gathered.spaces,
            records: gathered.records,
            paths: gathered.paths,
            diagnostics,
            has_mispredicts: false,
            carried: None,
            occasions: notes.occasions,
            labels: notes.labels,
        };
        profile.records.retain(|record| record.count > 0);

        let shortest = profile.period().unwrap_or(1);
        let warnings = combine::reconcile_periods(&mut profile.records, &profile.sources, shortest);
        profile.diagnostics.extend(warnings);
        profile.has_mispredicts = profile.shows_mispredicts();
        profile
    }

    /// The records of one source, as a profile.
    pub(crate) fn of_one_source(&self, index: usize) -> Self {
        let own = self
            .records
            .iter()
            .filter(|record| record.source as usize == index);
        Self {
            sources: vec![self.sources[index].clone()],
            spaces: self.spaces.clone(),
            records: own
                .map(|record| Record {
                    source: 0,
                    ..*record
                })
                .collect(),
            ..Self::default()
        }
    }

    /// Notes in each source what it holds, before the records are freed.
    pub(crate) fn tally_sources(&mut self) {
        for record in &self.records {
            let source = &mut self.sources[record.source as usize];
            source.records += 1;
            source.weight = source.weight.saturating_add(record.count);
        }
    }

    /// Where a format cannot say, a profile without a single misprediction did not record them.
    fn shows_mispredicts(&self) -> bool {
        let declared = self
            .sources
            .iter()
            .filter_map(|source| source.has_mispredicts)
            .min();
        declared.unwrap_or_else(|| self.records.iter().any(|record| record.mispredicts > 0))
    }

    pub fn has_plain_samples(&self) -> bool {
        self.declared_kind() == Some(ProfileKind::PlainSamples)
    }

    /// False for plain samples of time, or of any other event that says nothing of how often code
    /// ran.
    pub fn counts_executions(&self) -> bool {
        !self.has_plain_samples() || self.event().is_none_or(event_name::is_instructions)
    }

    pub fn cost_unit(&self) -> CostUnit {
        if !self.has_plain_samples() {
            return CostUnit::Instructions;
        }
        CostUnit::of_samples(self.event(), self.period())
    }

    /// Whether part of the run is known to be missing.
    pub(crate) fn is_incomplete(&self) -> bool {
        let mut codes = self.diagnostics.iter().map(|diagnostic| diagnostic.code);
        codes.any(|code| code == CUT_SHORT || code == callgrind::PARTIAL_COLLECTION)
    }

    /// The sampling period that the counts are in. It is the shortest of the sources' periods.
    pub fn period(&self) -> Option<i64> {
        self.sources.iter().filter_map(|source| source.period).min()
    }

    /// The event, if any source names it.
    pub fn event(&self) -> Option<&str> {
        self.sources
            .iter()
            .find_map(|source| source.event.as_deref())
    }

    /// The kind, if any source's format tells it.
    pub fn declared_kind(&self) -> Option<ProfileKind> {
        self.sources.iter().find_map(|source| source.kind)
    }

    /// Whether any of it was recorded on another build, and carried over by this run or an earlier.
    pub fn is_carried(&self) -> bool {
        self.sources.iter().any(|source| source.is_carried)
    }

    /// Whether a file of this name was mapped, in whatever folder.
    pub(crate) fn names_file(&self, name: &str) -> bool {
        let has_name = |space: &Space| matches!(space, Space::Object(object) if Path::new(&object.path).ends_with(name));
        self.spaces.all().iter().any(has_name)
    }

    pub(crate) fn is_bolted(&self) -> bool {
        self.sources.iter().any(|source| source.is_bolted)
    }

    /// A hash of what the profile says, however it was encoded and ordered.
    pub(crate) fn fingerprint(&self) -> u64 {
        fingerprint::of_records(&self.records, &self.spaces)
    }
}

fn empty(path: &Path) -> Error {
    Error::in_file(
        path,
        "the profile is empty: it holds no record with a count",
        "record it again while the program does some work",
    )
}
