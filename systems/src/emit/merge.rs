//! Adds profiles up into one file, with no binary at hand.

use std::borrow::Cow;
use std::mem;
use std::path::Path;

use dynoscope_schemas::RecordKind;
use rayon::prelude::*;

use super::fdata::{self, FdataLine, Side};
use super::{PendingFile, branch_records, preagg, summed_source, verbatim};
use crate::core::counts::saturated;
use crate::core::file::Input;
use crate::core::{Diagnostic, Error, Result};
use crate::profile::model::{Location, Record, Space, Spaces, sum};
use crate::profile::{Profile, ReadOptions, Source, callgrind, compression, listing, text, yaml};
use crate::tables::Format;

pub struct Merged {
    pub contents: PendingFile<'static>,
    /// The name of the format that `contents` writes.
    pub format: &'static str,
    pub diagnostics: Vec<Diagnostic>,
}

/// Adds up the inputs. `output` is the file that the sum is meant for, and is not written here.
pub fn merge(inputs: &[Input], options: &ReadOptions, output: &Path) -> Result<Merged> {
    // YAML is read twice.
    let inputs: Vec<Input> = inputs
        .iter()
        .map(Input::rereadable)
        .collect::<Result<_>>()?;
    let sums_across_inputs = true;
    let mut profile = Profile::read_grouped(&inputs, options, sums_across_inputs)?;
    let source = summed_source(&profile);
    let format = MergedFormat::of(&source.format);
    check_same_format(&source, &profile.sources, output)?;
    check_file_name(&source, output)?;
    check_needs_no_binary(&source, output)?;

    if format == MergedFormat::Fdata {
        number_spaces_by_name(&mut profile);
    }
    sum_across_sources(&mut profile.records);
    let mut diagnostics = profile.diagnostics.clone();
    if profile.records.iter().any(is_saturated) {
        diagnostics.push(saturated());
    }

    let contents = match format {
        MergedFormat::Fdata => to_fdata(source, profile),
        MergedFormat::Preagg => {
            let event = source.event.as_deref();
            verbatim(preagg::to_text(event, &profile.spaces, &profile.records))
        }
        MergedFormat::Yaml => verbatim(merge_yaml(&inputs, options)?),
        MergedFormat::BranchRecords => branch_records::encode(profile, table_format(output))?,
    };
    Ok(Merged {
        contents,
        format: format.name(),
        diagnostics,
    })
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum MergedFormat {
    Fdata,
    Preagg,
    Yaml,
    BranchRecords,
}

impl MergedFormat {
    /// BOLT's text formats merge to themselves. The others describe whole processes, which only a
    /// table can hold.
    fn of(input_format: &str) -> Self {
        Self::text_format_named(input_format).unwrap_or(Self::BranchRecords)
    }

    /// The format that a file's name suggests, if any.
    fn suggested_by(path: &Path) -> Option<Self> {
        match path.extension()?.to_str()? {
            "parquet" | "arrow" => Some(Self::BranchRecords),
            extension => Self::text_format_named(extension),
        }
    }

    fn text_format_named(name: &str) -> Option<Self> {
        [Self::Fdata, Self::Preagg, Self::Yaml]
            .into_iter()
            .find(|format| format.name() == name)
    }

    fn name(self) -> &'static str {
        match self {
            Self::Fdata => "fdata",
            Self::Preagg => "preagg",
            Self::Yaml => "yaml",
            Self::BranchRecords => "branch_records",
        }
    }
}

fn check_same_format(first: &Source, sources: &[Source], output: &Path) -> Result<()> {
    let format = MergedFormat::of(&first.format);
    let Some(other) = sources
        .iter()
        .find(|source| MergedFormat::of(&source.format) != format)
    else {
        return Ok(());
    };
    let cause = format!(
        "cannot merge {} with {} without the binary",
        first.format, other.format
    );
    let remedy = "use `dynoscope convert BINARY -p A -p B`, which adds them up";
    Err(Error::in_file(output, cause, remedy))
}

fn check_file_name(source: &Source, output: &Path) -> Result<()> {
    let format = MergedFormat::of(&source.format);
    if MergedFormat::suggested_by(output).is_none_or(|suggested| suggested == format) {
        return Ok(());
    }
    let cause = format!(
        "{} profiles merge to {}, not to what this name suggests",
        source.format,
        format.name()
    );
    let remedy = "name it to match (.parquet for branch_records), \
                  or use `dynoscope convert BINARY -p ... --to ...`";
    Err(Error::in_file(output, cause, remedy))
}

fn check_needs_no_binary(source: &Source, output: &Path) -> Result<()> {
    if source.format != callgrind::FORMAT {
        return Ok(());
    }
    let cause = "callgrind profiles can only be added up with their binaries";
    let remedy = "use `dynoscope analyze -p ... -o DIR`, whose branch_records table is the sum";
    Err(Error::in_file(output, cause, remedy))
}

/// Records sort by the numbers of their spaces, so this makes the output the same whatever the
/// order of the inputs.
fn number_spaces_by_name(profile: &mut Profile) {
    let unsorted = mem::take(&mut profile.spaces);
    let mut sorted = unsorted.all().to_vec();
    sorted.par_sort_unstable();
    for space in sorted {
        profile.spaces.intern(space);
    }
    profile
        .spaces
        .adopt(unsorted, &mut profile.records, &mut profile.paths);
}

fn sum_across_sources(records: &mut Vec<Record>) {
    for record in records.iter_mut() {
        record.source = 0;
    }
    sum(records);
}

fn is_saturated(record: &Record) -> bool {
    record.count == i64::MAX
}

fn table_format(output: &Path) -> Format {
    match output.extension() {
        Some(extension) if extension == "arrow" => Format::Arrow,
        _ => Format::Parquet,
    }
}

fn to_fdata(source: Source, mut profile: Profile) -> PendingFile<'static> {
    // Memory lines must come last.
    let memory: Vec<Record> = profile
        .records
        .extract_if(.., |record| record.kind == RecordKind::Memory)
        .collect();
    profile.records.extend(memory);

    Box::new(move |out| {
        let line_of = |record| fdata_line(&profile.spaces, record);
        fdata::write(&source, &profile.records, line_of, out)
    })
}

fn fdata_line<'a>(spaces: &'a Spaces, record: &Record) -> FdataLine<'a> {
    FdataLine {
        kind: record.kind,
        from: fdata_side(spaces, record.from),
        to: fdata_side(spaces, record.to),
        count: record.count,
        mispredicts: record.mispredicts,
    }
}

fn fdata_side(spaces: &Spaces, location: Location) -> Side<'_> {
    let symbol = match spaces.get(location.space) {
        Space::Symbol(name) => Some(Cow::Borrowed(&**name)),
        _ => None,
    };
    Side {
        symbol,
        offset: location.offset,
    }
}

/// Reads the files again, because YAML has hashes and instruction counts that records do not keep.
fn merge_yaml(inputs: &[Input], options: &ReadOptions) -> Result<String> {
    let mut total: Option<yaml::Document> = None;
    for input in inputs {
        for file in listing::list(input, options)?.files {
            let bytes = compression::decompressed(&file.path, file.open()?)?;
            let document = yaml::parse(&file.path, text::trim_start(&bytes))?;
            match &mut total {
                Some(total) => total.add(document, &file.path)?,
                None => total = Some(document),
            }
        }
    }
    match total {
        Some(total) => total.to_text().map_err(Error::new),
        None => Ok(String::new()),
    }
}
