//! One side of a comparison: a build's counter totals, and the kind of profile they come from.

use std::path::Path;

use dynoscope_schemas::{Counter, Counters, ProfileKind};

use super::folder::OutputFolder;
use crate::core::{Error, Result};
use crate::profile::CostUnit;
use crate::profile::event_name::{event_family, is_instructions};
use crate::tables::stored::StoredTable;

/// An output folder that was made with a profile.
pub(super) struct ProfiledBuild<'a> {
    pub folder: OutputFolder<'a>,
    /// The counters, summed over all binaries.
    pub totals: Counters,
    pub has_mispredicts: bool,
    /// How many functions have an unknown instruction count, and so are missing from the totals.
    pub unknown_functions: i64,
    pub sampling: Sampling,
    /// The period that the counts are in.
    pub period: Option<i64>,
}

/// What a profile's counts mean. Builds are comparable if this is equal.
#[derive(PartialEq)]
pub(super) struct Sampling {
    pub kind: ProfileKind,
    /// `None` for an exact profile.
    event: Option<String>,
    has_period: bool,
}

impl<'a> ProfiledBuild<'a> {
    pub fn open(path: &'a Path) -> Result<Self> {
        let folder = OutputFolder::open(path)?;
        let stats = folder.table("dyno_stats", &["counter", "value", "unknown_functions"])?;
        let profiles = folder.table("profiles", &["kind", "event", "period", "has_mispredicts"])?;
        if profiles.rows() == 0 {
            return Err(Error::in_file(
                path,
                "it was made without a profile, so it has no counts",
                "analyse again with -p",
            ));
        }

        let periods = profiles.numbers("period")?;
        let period = (0..profiles.rows())
            .filter_map(|row| periods.int(row))
            .min();
        let totals = sum_by_counter(&stats, "value")?;
        // A folder from before that column shows them only by having some.
        let has_mispredicts = match profiles.optional_numbers("has_mispredicts")?.int(0) {
            Some(flag) => flag == 1,
            None => totals[Counter::Mispredicts] > 0,
        };
        Ok(Self {
            folder,
            totals,
            has_mispredicts,
            unknown_functions: sum_by_counter(&stats, "unknown_functions")?[Counter::Instructions],
            sampling: Sampling::read(&profiles, period.is_some())?,
            period,
        })
    }

    /// The unit of samples that tell cost, and not how often code ran.
    pub fn cost_unit(&self) -> Option<CostUnit> {
        let event = self.sampling.event.as_deref()?;
        let tells_cost = self.sampling.kind == ProfileKind::PlainSamples && !is_instructions(event);
        tells_cost.then(|| CostUnit::of_samples(Some(event), self.period))
    }
}

impl Sampling {
    /// The table must have a row.
    fn read(profiles: &StoredTable, has_period: bool) -> Result<Self> {
        let label = profiles.texts("kind")?.text(0);
        let kind = ProfileKind::from_label(label).unwrap_or(ProfileKind::BranchSamples);
        let events = profiles.texts("event")?;
        let event = (0..profiles.rows()).find_map(|row| events.get(row));
        Ok(Self {
            kind,
            event: event
                .filter(|_| kind != ProfileKind::Exact)
                .map(event_family),
            has_period,
        })
    }

    /// For example, "plain samples of cycles".
    pub fn describe(&self) -> String {
        let mut description = self.kind.label().replace('_', " ");
        if let Some(event) = &self.event {
            description += &format!(" of {event}");
        }
        if self.kind != ProfileKind::Exact && !self.has_period {
            description += " at an unknown period";
        }
        description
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
