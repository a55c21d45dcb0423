//! Ranks the findings, and writes the `findings` table.

use std::mem;

use bevy_ecs::prelude::*;
use dynoscope_schemas::tables::FindingRow;
use dynoscope_schemas::{Evidence, ProfileKind};

use super::Survey;
use super::survey::Raised;
use crate::core::counts::add_to;
use crate::core::diagnostics::{lock, plural};
use crate::resolve::records::RunInputs;
use crate::tables::Tables;

/// Of the run, what a finding must have at stake and be likely to save.
const LEAST_SHARE: f64 = 0.01;
/// A few instructions can take much time. With a saving of this share, their count does not matter.
const LARGE_SHARE: f64 = 0.1;
/// Fewer samples than this could have fallen anywhere.
const FEWEST_SAMPLES: f64 = 20.0;

pub(super) fn write_findings(survey: Res<Survey>, inputs: Res<RunInputs>, tables: Res<Tables>) {
    let bound = &inputs.bound;
    let mut raised = merged(mem::take(&mut *lock(&survey.raised)));
    let whole_cost = survey.whole_cost as f64;
    let hidden = raised.iter().filter(|one| one.finding.is_hidden);
    let whole_time = whole_cost + hidden.map(|one| one.finding.saving).sum::<f64>();

    let is_sampled = bound.profile.has_plain_samples();
    raised.retain(|Raised { finding, .. }| {
        let (cost, saving) = (
            finding.cost as f64 / whole_cost,
            finding.saving / whole_time,
        );
        let samples = cost * bound.costs.whole.observations as f64;
        let is_large = (cost >= LEAST_SHARE && saving >= LEAST_SHARE) || saving >= LARGE_SHARE;
        is_large && (!is_sampled || samples >= FEWEST_SAMPLES)
    });
    if raised.iter().any(|one| one.finding.stands_alone) {
        raised.retain(|one| one.finding.stands_alone);
    }
    raised.sort_by(|left, right| right.finding.saving.total_cmp(&left.finding.saving));

    let is_estimated = bound.profile.is_carried()
        || bound.profile.declared_kind() == Some(ProfileKind::BranchSamples);
    let mut ranked: Vec<(i64, &Raised)> = (1..).zip(&raised).collect();
    ranked.sort_by_key(|(_, one)| one.binary);
    for of_binary in ranked.chunk_by(|left, right| left.1.binary == right.1.binary) {
        let rows = of_binary.iter().map(|(rank, one)| {
            let (finding, line) = (&one.finding, one.finding.line.as_ref());
            FindingRow {
                rank: *rank,
                kind: finding.kind,
                file: line.map(|frame| frame.file()),
                line: line.and_then(|frame| frame.line()).map(i64::from),
                function: line.and_then(|frame| frame.function()),
                function_address: one.function,
                address: Some(finding.address),
                cost: finding.cost,
                saving: finding.saving / whole_time,
                evidence: if is_estimated {
                    Evidence::Estimated
                } else {
                    survey.evidence
                },
                detail: finding.detail.as_str().into(),
                remedy: finding.remedy.as_str().into(),
            }
        });
        tables
            .of_binary(bound.binaries[of_binary[0].1.binary].id())
            .write(rows);
    }
}

/// One finding for each kind and line, in an order that does not depend on threads. A line has several
/// copies if it is inlined, or is a template's.
fn merged(mut raised: Vec<Raised>) -> Vec<Raised> {
    fn place(one: &Raised) -> (&str, Option<(&str, Option<u32>)>) {
        let line = one.finding.line.as_ref();
        (
            one.finding.kind,
            line.map(|frame| (frame.file(), frame.line())),
        )
    }
    raised.retain(|one| one.finding.saving.is_finite());
    raised.sort_by(|left, right| {
        let by_saving = right.finding.saving.total_cmp(&left.finding.saving);
        let by_address =
            (left.binary, left.finding.address).cmp(&(right.binary, right.finding.address));
        place(left)
            .cmp(&place(right))
            .then(by_saving)
            .then(by_address)
    });

    let mut merged: Vec<(Raised, usize)> = Vec::new();
    for one in raised {
        match merged
            .last_mut()
            .filter(|(last, _)| place(last) == place(&one))
        {
            Some((last, others)) => {
                add_to(&mut last.finding.cost, one.finding.cost);
                last.finding.saving += one.finding.saving;
                *others += 1;
            }
            None => merged.push((one, 0)),
        }
    }
    let mention_others = |(mut one, others): (Raised, usize)| {
        if others > 0 {
            one.finding.detail +=
                &format!(" The line has {} like this.", plural(others, "more place"));
        }
        one
    };
    merged.into_iter().map(mention_others).collect()
}
