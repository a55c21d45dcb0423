//! What `advise` says.

use anyhow::Result;
use dynoscope_schemas::tables::FindingRow;
use serde::Serialize;

use super::lines::quoted;
use super::run::Run;
use crate::answers::advice::{Advice, QuotedFinding};
use crate::render::words;
use crate::report::payload::Hex;

#[derive(Serialize)]
pub struct PageFinding {
    rank: i64,
    kind: String,
    binary: Option<usize>,
    path: Option<String>,
    line: Option<i64>,
    text: Option<String>,
    /// The number of the function that holds its code.
    owner: Option<usize>,
    address: Option<Hex>,
    saving: f64,
    detail: String,
    remedy: String,
}

/// The most rewarding first. `None` if the folder lacks their tables.
pub fn list(run: &Run) -> Result<Option<Vec<PageFinding>>> {
    let has_findings = run.results.has::<FindingRow>();
    let Some(lines) = run.lines.as_ref().filter(|_| has_findings) else {
        return Ok(None);
    };
    let rows = run.results.all()?;
    let advice = Advice::new(run.results, rows, &lines.costs, lines.paths.clone(), 0)?;
    let findings = advice.findings.iter();
    Ok(Some(
        findings.map(|one| PageFinding::of(run, one)).collect(),
    ))
}

impl PageFinding {
    fn of(run: &Run, QuotedFinding { finding, text }: &QuotedFinding) -> Self {
        let (binary_id, row) = finding;
        let binary = run.results.binary_index(binary_id);
        let code = binary.zip(row.function_address);
        Self {
            rank: row.rank,
            kind: words(row.kind),
            binary,
            path: row.file.map(str::to_owned),
            line: row.line,
            text: text.as_deref().map(quoted),
            owner: code.and_then(|(binary, address)| run.function_at(binary, address)),
            address: row.address.map(Hex),
            saving: row.saving,
            detail: row.detail.to_string(),
            remedy: row.remedy.to_string(),
        }
    }
}
