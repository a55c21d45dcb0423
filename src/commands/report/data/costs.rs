//! What the whole profile cost, and in which binaries.

use dynoscope_schemas::ProfileKind;
use dynoscope_systems::core::Result;
use dynoscope_systems::matching::folder::OutputFolder;
use dynoscope_systems::profile::CostUnit;
use dynoscope_systems::resolve::Elsewhere;
use serde::Serialize;

/// A binary, or a place such as the kernel.
#[derive(Serialize)]
pub struct ListedPlace {
    name: String,
    analyzed: bool,
    cost: Option<i64>,
}

/// Present for plain samples, which the page shows as cost instead of counts.
#[derive(Serialize)]
pub struct ListedSampling {
    unit: String,
    /// What one sample costs, on average.
    pub period: i64,
    samples: i64,
}

/// A folder of the first release has no costs, and its places get none.
pub fn read_places(folder: &OutputFolder) -> Result<Vec<ListedPlace>> {
    let table = folder.table("binaries", &["path", "analyzed", "self_cost"])?;
    let binary_ids = table.texts("binary_id")?;
    let paths = table.texts("path")?;
    let analyzed = table.numbers("analyzed")?;
    let costs = table.optional_numbers("self_cost")?;

    let place = |row| ListedPlace {
        name: Elsewhere::name_of_path(paths.get(row).unwrap_or(binary_ids.text(row))).to_owned(),
        analyzed: analyzed.int(row) == Some(1),
        cost: costs.int(row),
    };
    Ok((0..table.rows()).map(place).collect())
}

pub fn read_sampling(folder: &OutputFolder) -> Result<Option<ListedSampling>> {
    let table = folder.table("profiles", &["kind", "event", "period", "weight_read"])?;
    if table.rows() == 0 || table.texts("kind")?.text(0) != ProfileKind::PlainSamples.label() {
        return Ok(None);
    }
    let binary_ids = table.texts("binary_id")?;
    let events = table.texts("event")?;
    let periods = table.numbers("period")?;
    let weights = table.numbers("weight_read")?;

    // Each profile has a row for each binary.
    let rows = || (0..table.rows()).filter(|&row| binary_ids.text(row) == binary_ids.text(0));
    let event = rows().find_map(|row| events.get(row));
    let period = rows().filter_map(|row| periods.int(row)).min();
    Ok(Some(ListedSampling {
        unit: CostUnit::of_samples(event, period).label().to_owned(),
        period: period.unwrap_or(1),
        samples: rows()
            .filter_map(|row| weights.int(row))
            .fold(0, i64::saturating_add),
    }))
}
