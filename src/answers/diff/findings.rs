//! Gathers what `diff` says in any format.

use anyhow::Result;

use super::causes::{LineChange, PathChange};
use super::comparison::{Comparison, FunctionChanges};
use super::gates::{Gate, JudgedGate, judge};
use super::leading::LeadingCauses;
use super::measure::Measure;
use super::verdict::Verdict;

/// How many paths are named at most, and how many `lines` JSON has without `--top`.
const MOST_CAUSES: usize = 8;
/// How many lines or functions follow the verdict without `--top`, if there is room.
const LEADING_ROWS: usize = 10;

#[derive(Clone, Copy)]
pub struct DiffOptions<'a> {
    pub gates: &'a [Gate],
    pub sort_by: Option<Measure>,
    /// How many rows a list may have.
    pub top: Option<usize>,
    pub is_json: bool,
    pub is_verbose: bool,
}

pub struct DiffFindings<'a> {
    pub comparison: Comparison<'a>,
    pub(super) options: DiffOptions<'a>,
    pub(super) verdict: Verdict,
    pub(super) gates: Vec<JudgedGate>,
    pub tripped_gates: Vec<JudgedGate>,
    pub(super) leading: LeadingCauses,
    pub(super) functions: FunctionChanges,
    /// Only for JSON: by size, whatever the verdict.
    pub(super) lines: Vec<LineChange>,
    pub(super) paths: Vec<PathChange>,
    /// Why the gates cannot be judged.
    pub doubts: Vec<String>,
    pub warnings: Vec<String>,
}

impl<'a> DiffFindings<'a> {
    pub fn of(comparison: Comparison<'a>, options: DiffOptions<'a>) -> Result<Self> {
        let judgement = judge(options.gates, &comparison)?;
        let verdict = Verdict::of(&comparison, &judgement.gates, comparison.wait_change()?);
        let sort_by = ranking_measure(&comparison, &judgement.gates, options);
        let has_costs = comparison.total(Measure::SelfCost).is_some();
        let top = options.top.unwrap_or(MOST_CAUSES);

        let largest_changes = || -> Result<_> {
            let mut lines = Vec::new();
            let mut paths = Vec::new();
            if has_costs {
                paths = comparison.changed_paths(top.min(MOST_CAUSES));
            }
            if has_costs && options.is_json {
                lines = comparison.changed_lines(top)?;
            }
            Ok((lines, paths))
        };
        let (functions, (leading, largest)) = rayon::join(
            || comparison.functions(sort_by),
            || {
                let leading = || LeadingCauses::of(&comparison, &verdict, options.sort_by);
                rayon::join(leading, largest_changes)
            },
        );
        let (lines, paths) = largest?;

        let mut warnings = Vec::new();
        for warning in [
            comparison.warnings(),
            judgement.warnings,
            verdict.caveats(&comparison),
        ]
        .concat()
        {
            if !warnings.contains(&warning) {
                warnings.push(warning);
            }
        }
        Ok(Self {
            comparison,
            options,
            verdict,
            tripped_gates: judgement
                .gates
                .iter()
                .copied()
                .filter(JudgedGate::is_tripped)
                .collect(),
            gates: judgement.gates,
            leading: leading?,
            functions,
            lines,
            paths,
            doubts: judgement.doubts,
            warnings,
        })
    }

    /// The warnings that the doubts do not repeat.
    pub fn caveats(&self) -> impl Iterator<Item = &String> {
        let warnings = self.warnings.iter();
        warnings.filter(|warning| !self.doubts.contains(warning))
    }

    /// The positions of the leading causes to show, where there is `room` for so many.
    pub(super) fn shown_causes(&self, room: usize) -> Vec<usize> {
        let notable = self.leading.notable().min(LEADING_ROWS);
        self.leading
            .shown(self.options.top.unwrap_or(room.min(notable)))
    }
}

/// Samples of time tell counters only roughly, so for people they are ranked by cost.
fn ranking_measure(comparison: &Comparison, gates: &[JudgedGate], options: DiffOptions) -> Measure {
    let tripped = gates.iter().find(|judged| judged.is_tripped());
    let asked = options
        .sort_by
        .or(tripped.map(|judged| judged.gate.measure));
    let measure = asked.unwrap_or(Measure::INSTRUCTIONS);
    if comparison.tells_only_cost() && !measure.is_cost() && !options.is_json {
        Measure::SelfCost
    } else {
        measure
    }
}
