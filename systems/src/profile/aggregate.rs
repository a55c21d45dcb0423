//! The profile of a run: the sum of every input that was given.

use dynoscope_schemas::ProfileKind;

use super::gather::{self, GroupedFile};
use super::model::{Record, Source, Spaces};
use super::{ReadOptions, callgrind, combine, fingerprint, open};
use crate::core::file::Input;
use crate::core::{Diagnostic, Error, Result};
use crate::tables::VIEWS_FILE;
use crate::tables::stored::missing_table;

/// All the inputs of a run.
#[derive(Default)]
pub struct Profile {
    pub sources: Vec<Source>,
    pub(crate) spaces: Spaces,
    pub(crate) records: Vec<Record>,
    pub diagnostics: Vec<Diagnostic>,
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
        for (index, input) in inputs.iter().enumerate() {
            let group = if sums_across_inputs { 0 } else { index };
            for input in files_of(input)? {
                files.push(GroupedFile { group, input });
            }
        }
        let gathered = gather::read_files(&files, options)?;

        let mut profile = Self {
            sources: Vec::new(),
            spaces: gathered.spaces,
            records: gathered.records,
            diagnostics: gathered.diagnostics,
        };
        for grouped in gathered.sources {
            profile.sources.push(Source {
                path: inputs[grouped.group].path.display().to_string(),
                ..grouped.source
            });
        }

        profile.records.retain(|record| record.count > 0);
        if profile.records.is_empty()
            && let Some(input) = inputs.first()
        {
            return Err(Error::in_file(
                &input.path,
                "the profile is empty: it holds no record with a count",
                "record it again while the program does some work",
            ));
        }

        if let Some(shortest) = profile.period() {
            let warnings = combine::rescale(&mut profile.records, &profile.sources, shortest);
            profile.diagnostics.extend(warnings);
        }
        Ok(profile)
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

    /// Whether mispredictions come from callgrind's model rather than from the CPU.
    pub fn simulates_mispredicts(&self) -> bool {
        self.event() == Some(callgrind::EVENT)
    }

    pub(crate) fn is_bolted(&self) -> bool {
        self.sources.iter().any(|source| source.is_bolted)
    }

    /// A hash of what the profile says, however it was encoded and ordered.
    pub(crate) fn fingerprint(&self) -> u64 {
        fingerprint::of_records(&self.records, &self.spaces)
    }
}

/// The input itself, or the profiles in it if it is a folder.
fn files_of(input: &Input) -> Result<Vec<Input>> {
    if !input.path.is_dir() {
        return Ok(vec![input.clone()]);
    }

    let paths = open::list_profiles(&input.path)?;
    if paths.is_empty() && input.path.join(VIEWS_FILE).is_file() {
        return Err(missing_table(&input.path, "branch_records"));
    }
    if paths.is_empty() {
        return Err(Error::in_file(
            &input.path,
            "this folder holds no profiles",
            "check the path",
        ));
    }
    Ok(paths.into_iter().map(Input::from).collect())
}
