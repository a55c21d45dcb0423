//! Reads one profile file with the reader for its format.

use std::mem;
use std::path::Path;

use super::event_name::is_same_event;
use super::model::{Record, Recording, Source, Spaces};
use super::{
    ProfileFormat, ReadOptions, callgrind, compression, fdata, perf, preagg, table, text,
    unrecognized, yaml,
};
use crate::core::file::{Bytes, Input};
use crate::core::{Error, Result};
use crate::tables::stored;

const PERF_FORMAT: &str = "perf";

/// What a thread that reads many files lends to the reader of each.
pub struct ReadContext<'a> {
    /// The spaces of the files before this one. A fleet's `.fdata` files hold the same names, so
    /// their reader takes these and adds to them. They come back in its recording.
    pub spaces: &'a mut Spaces,
    /// An empty vector whose capacity is worth reusing.
    pub record_buffer: &'a mut Vec<Record>,
    /// How many cores a text file is split over.
    pub cores: usize,
}

/// Returns one recording, or several if the file is a table of unlike ones.
pub fn read(input: &Input, options: &ReadOptions, context: ReadContext) -> Result<Vec<Recording>> {
    let file = input.open()?;
    let outcome = compression::decompressed(&input.path, file.clone())
        .and_then(|bytes| detect_and_read(&input.path, bytes, options, context));

    // A change to the file explains any other failure too.
    file.require_unchanged()?;
    let recordings = outcome?;
    for recording in &recordings {
        if recording.source.format != PERF_FORMAT {
            check_filters(&input.path, &recording.source, options)?;
        }
    }
    Ok(recordings)
}

fn detect_and_read(
    path: &Path,
    bytes: Bytes,
    options: &ReadOptions,
    context: ReadContext,
) -> Result<Vec<Recording>> {
    let trimmed = text::trim_start(&bytes);
    let plugin_format = options
        .formats
        .iter()
        .find(|format| format.recognizes(&bytes));

    let mut recording = Recording::default();
    recording.source.path = path.display().to_string();
    let format_name = if let Some(format) = plugin_format {
        read_plugin_format(format.as_ref(), &bytes, &mut recording)?;
        format.name()
    } else if perf::recognizes(&bytes) {
        perf::read(&bytes, options, &mut recording)?;
        PERF_FORMAT
    } else if stored::recognizes(&bytes) {
        return table::read(path, bytes, options);
    } else if fdata::recognizes(trimmed) {
        recording.spaces = mem::take(context.spaces);
        recording.records = mem::take(context.record_buffer);
        fdata::read(&bytes, context.cores, &mut recording)?;
        "fdata"
    } else if preagg::recognizes(trimmed) {
        preagg::read(&bytes, context.cores, &mut recording)?;
        "preagg"
    } else if yaml::recognizes(trimmed) {
        yaml::read(trimmed, &mut recording)?;
        yaml::FORMAT
    } else if callgrind::recognizes(trimmed) {
        callgrind::read(&bytes, &mut recording)?;
        callgrind::FORMAT
    } else {
        return Err(unrecognized::explain(path, trimmed));
    };

    recording.source.format = format_name.to_owned();
    Ok(vec![recording])
}

fn read_plugin_format(
    format: &dyn ProfileFormat,
    bytes: &[u8],
    recording: &mut Recording,
) -> Result<()> {
    if let Err(cause) = format.read(bytes, recording) {
        let remedy = format!("check that it is a whole {} profile", format.name());
        return Err(Error::in_file(&recording.source.path, cause, remedy));
    }
    recording.derive_basis();
    Ok(())
}

/// Fails if the options narrow the profile in a way that its format does not allow.
fn check_filters(path: &Path, source: &Source, options: &ReadOptions) -> Result<()> {
    if !options.filter.is_empty() && source.format != table::FORMAT {
        let cause = format!(
            "{} can narrow only samples with their threads and times, and this is {}",
            options.filter.flags(),
            source.format
        );
        let remedy = "drop that, or give only the files of that process or thread";
        return Err(Error::in_file(path, cause, remedy));
    }

    let event = source.event.as_deref();
    if let Some(wanted) = &options.event
        && !event.is_some_and(|event| is_same_event(event, wanted))
    {
        let cause = format!(
            "its event is {}, not {wanted}",
            event.unwrap_or("not named")
        );
        return Err(Error::in_file(path, cause, "drop --event"));
    }
    Ok(())
}
