//! The small tables that the page gets whole: profiles, counters and diagnostics.

use anyhow::Result;
use dynoscope_systems::matching::folder::OutputFolder;
use serde::Serialize;

#[derive(Serialize)]
pub struct ListedProfile {
    path: Option<String>,
    format: Option<String>,
    kind: Option<String>,
    event: Option<String>,
    attached_share: Option<f64>,
    flow_imbalance: Option<f64>,
    sample_density: Option<f64>,
}

/// One counter of one binary.
#[derive(Serialize)]
pub struct ListedCounter {
    counter: Option<String>,
    value: Option<i64>,
}

#[derive(Serialize)]
pub struct ListedDiagnostic {
    severity: Option<String>,
    message: Option<String>,
}

pub fn read_profiles(folder: &OutputFolder) -> Result<Vec<ListedProfile>> {
    let columns = [
        "path",
        "format",
        "kind",
        "event",
        "attached_share",
        "flow_imbalance",
        "sample_density",
    ];
    let table = folder.table("profiles", &columns)?;
    let paths = table.texts("path")?;
    let formats = table.texts("format")?;
    let kinds = table.texts("kind")?;
    let events = table.texts("event")?;
    let attached_shares = table.floats("attached_share")?;
    let flow_imbalances = table.floats("flow_imbalance")?;
    let sample_densities = table.floats("sample_density")?;

    Ok((0..table.rows())
        .map(|row| ListedProfile {
            path: paths.get(row).map(String::from),
            format: formats.get(row).map(String::from),
            kind: kinds.get(row).map(String::from),
            event: events.get(row).map(String::from),
            attached_share: attached_shares[row],
            flow_imbalance: flow_imbalances[row],
            sample_density: sample_densities[row],
        })
        .collect())
}

pub fn read_counters(folder: &OutputFolder, table_name: &str) -> Result<Vec<ListedCounter>> {
    let table = folder.table(table_name, &["counter", "value"])?;
    let counters = table.texts("counter")?;
    let values = table.numbers("value")?;

    Ok((0..table.rows())
        .map(|row| ListedCounter {
            counter: counters.get(row).map(String::from),
            value: values.int(row),
        })
        .collect())
}

pub fn read_diagnostics(folder: &OutputFolder) -> Result<Vec<ListedDiagnostic>> {
    let table = folder.table("diagnostics", &["severity", "message"])?;
    let severities = table.texts("severity")?;
    let messages = table.texts("message")?;

    Ok((0..table.rows())
        .map(|row| ListedDiagnostic {
            severity: severities.get(row).map(String::from),
            message: messages.get(row).map(String::from),
        })
        .collect())
}
