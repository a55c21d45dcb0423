//! One side of a comparison: a build's counter totals, and the kind of profile they come from.

use std::path::Path;

use dynoscope_schemas::{Counter, Counters};

use super::folder::OutputFolder;
use crate::core::{Error, Result};
use crate::tables::stored::StoredTable;

/// The `kind` of a profile that counted everything, as opposed to sampling.
const EXACT_KIND: &str = "exact";

/// An output folder that was made with a profile.
pub(super) struct ProfiledBuild<'a> {
    pub folder: OutputFolder<'a>,
    /// The counters, summed over all binaries.
    pub totals: Counters,
    /// How many functions have an unknown instruction count, and so are missing from the totals.
    pub unknown_functions: i64,
    pub is_estimated: bool,
    /// The profile's kind, event and period, in words. Builds are comparable if these are equal.
    pub profile_description: String,
}

impl<'a> ProfiledBuild<'a> {
    pub fn open(path: &'a Path) -> Result<Self> {
        let folder = OutputFolder::open(path)?;
        let stats = folder.table("dyno_stats", &["counter", "value", "unknown_functions"])?;
        let profiles = folder.table("profiles", &["kind", "event", "period"])?;
        if profiles.rows() == 0 {
            return Err(Error::in_file(
                path,
                "it was made without a profile, so it has no counts",
                "analyse again with -p",
            ));
        }

        Ok(Self {
            folder,
            totals: sum_by_counter(&stats, "value")?,
            unknown_functions: sum_by_counter(&stats, "unknown_functions")?[Counter::Instructions],
            is_estimated: profiles.texts("kind")?.text(0) != EXACT_KIND,
            profile_description: describe_profile(&profiles)?,
        })
    }
}

/// Sums a column of `dyno_stats` over the binaries. A null adds nothing.
fn sum_by_counter(stats: &StoredTable, column: &str) -> Result<Counters> {
    let labels = stats.texts("counter")?;
    let values = stats.numbers(column)?;

    let mut sums = Counters::default();
    for row in 0..stats.rows() {
        if let Some(counter) = Counter::from_label(labels.text(row)) {
            sums.add(counter, values.int(row).unwrap_or(0));
        }
    }
    Ok(sums)
}

/// For example, "samples of cycles at a period of about 4.0e5". The table must have a row.
fn describe_profile(profiles: &StoredTable) -> Result<String> {
    let kind = profiles.texts("kind")?.text(0);
    let periods = profiles.numbers("period")?;
    let event = profiles.texts("event")?.get(0);

    let mut description = kind.replace('_', " ");
    if let Some(event) = event
        && kind != EXACT_KIND
    {
        description += &format!(" of {event}");
    }

    // The period is rounded, because in frequency mode its mean varies a little from run to run.
    let shortest_period = (0..profiles.rows())
        .filter_map(|row| periods.int(row))
        .min();
    if let Some(period) = shortest_period {
        description += &format!(" at a period of about {:.1e}", period as f64);
    }
    Ok(description)
}
