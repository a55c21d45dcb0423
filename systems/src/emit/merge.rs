//! Adds profiles up into one file, with no binary at hand.

use std::borrow::Cow;
use std::path::Path;

use dynoscope_schemas::RecordKind;
use rayon::prelude::*;

use super::fdata::{FdataLine, Side};
use super::{PendingFile, verbatim};
use super::{fdata, preagg};
use crate::core::file::Input;
use crate::core::{Diagnostic, Error, Result};
use crate::profile::model::{Location, Record, Space, sum};
use crate::profile::{Profile, ReadOptions, open, text, yaml};
use crate::tables::Format;

pub struct Merged {
    pub contents: PendingFile<'static>,
    pub format: &'static str,
    pub diagnostics: Vec<Diagnostic>,
}

/// Text formats merge to themselves. The others name whole processes, and merge to a `branch_records` table.
pub fn merge(inputs: &[Input], options: &ReadOptions, output: &Path) -> Result<Merged> {
    let mut profile = Profile::read_grouped(inputs, options, true)?;
    let mut diagnostics = std::mem::take(&mut profile.diagnostics);
    let mut source = profile.sources.first().cloned().unwrap_or_default();
    source.event = profile.event().map(str::to_owned);
    let is_text = |format: &str| matches!(format, "fdata" | "preagg" | "yaml");
    if let Some(other) = profile
        .sources
        .iter()
        .find(|it| it.format != source.format && (is_text(&it.format) || is_text(&source.format)))
    {
        let cause = format!(
            "cannot merge {} with {} without the binary",
            source.format, other.format
        );
        return Err(Error::in_file(
            output,
            cause,
            "use `dynoscope convert BINARY -p A -p B`, which adds them up",
        ));
    }
    let extension = output
        .extension()
        .and_then(|extension| extension.to_str())
        .unwrap_or_default();
    let format = ["fdata", "preagg", "yaml"]
        .into_iter()
        .find(|it| *it == source.format)
        .unwrap_or("branch_records");
    let is_table_name = matches!(extension, "parquet" | "arrow");
    if extension != format && (is_text(extension) || (is_table_name && is_text(format))) {
        let cause = format!(
            "{} profiles merge to {format}, not to what this name suggests",
            source.format
        );
        let remedy = "name it to match (.parquet for branch_records), or use `dynoscope convert BINARY -p ... --to ...`";
        return Err(Error::in_file(output, cause, remedy));
    }
    profile
        .records
        .iter_mut()
        .for_each(|record| record.source = 0);
    if format == "fdata" {
        number_by_name(&mut profile);
    }
    sum(&mut profile.records);
    if profile
        .records
        .iter()
        .any(|record| record.count == i64::MAX)
    {
        diagnostics.push(crate::core::counts::saturated());
    }
    let contents: PendingFile = match format {
        "fdata" => {
            let memory: Vec<Record> = profile
                .records
                .extract_if(.., |it| it.kind == RecordKind::Memory)
                .collect();
            profile.records.extend(memory);
            Box::new(move |out| {
                fdata::write(
                    &source,
                    &profile.records,
                    |record| fdata_line(&profile, record),
                    out,
                )
            })
        }
        "preagg" => verbatim(preagg::write(
            source.event.as_deref(),
            &profile.spaces,
            &profile.records,
        )),
        "yaml" => verbatim(merge_yaml(inputs)?),
        _ if source.format == crate::profile::callgrind::FORMAT => {
            let remedy =
                "use `dynoscope analyze -p ... -o DIR`, whose branch_records table is the sum";
            return Err(Error::in_file(
                output,
                "callgrind profiles can only be added up with their binaries",
                remedy,
            ));
        }
        _ => {
            let format = if extension == "arrow" {
                Format::Arrow
            } else {
                Format::Parquet
            };
            super::branch_records::encode(profile, format)?
        }
    };
    Ok(Merged {
        contents,
        format,
        diagnostics,
    })
}

/// The same output whatever the order of the inputs.
fn number_by_name(profile: &mut Profile) {
    let (mut sorted, spaces) = (
        profile.spaces.all().to_vec(),
        std::mem::take(&mut profile.spaces),
    );
    sorted.par_sort_unstable();
    sorted
        .into_iter()
        .for_each(|space| _ = profile.spaces.intern(space));
    profile.spaces.adopt(spaces, &mut profile.records);
}

fn fdata_line<'a>(profile: &'a Profile, record: &Record) -> FdataLine<'a> {
    let side = |location: Location| Side {
        symbol: if let Space::Symbol(name) = profile.spaces.get(location.space) {
            Some(Cow::Borrowed(name))
        } else {
            None
        },
        offset: location.offset,
    };
    FdataLine {
        kind: record.kind,
        from: side(record.from),
        to: side(record.to),
        count: record.count,
        mispredicts: record.mispredicts,
    }
}

/// YAML carries hashes and instruction counts that the neutral form drops, so it is merged as it stands.
fn merge_yaml(inputs: &[Input]) -> Result<String> {
    let mut files = Vec::new();
    for input in inputs {
        if input.path.is_dir() {
            open::files_in(&input.path, 0, &mut files)?
        } else {
            files.push(input.path.clone())
        }
    }
    let mut sum: Option<yaml::Document> = None;
    for path in files {
        let document = yaml::parse(&path, text::trim_start(&open::open(&Input::from(&path))?))?;
        match &mut sum {
            Some(sum) => sum.add(document, &path)?,
            None => sum = Some(document),
        }
    }
    sum.map_or(Ok(String::new()), |sum| sum.to_text().map_err(Error::new))
}
