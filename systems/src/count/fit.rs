//! How well the profile fits the binary: by bucket, by source and by function.

use std::collections::BTreeMap;

use bevy_ecs::prelude::*;
use dynoscope_schemas::{Basis, BranchRecord, Endpoint, Function, RecordKind, RecordStatus};
use rayon::prelude::*;

use crate::binary::Binary;
use crate::core::counts::saturated;
use crate::core::diagnostics::{plural, some_of};
use crate::core::{Diagnostic, Diagnostics, Error};
use crate::profile::Space;
use crate::resolve::LEAST_FIT;
use crate::resolve::attachment::{Attachment, BranchRole};
use crate::resolve::records::{FunctionRecords, Inputs, RecordEntities};

/// Under this share, a function is stale. Hardware branch stacks hold a few wrong entries.
const LEAST_FUNCTION_FIT: f64 = 0.9;
/// Misfits below this share of the weight are only noted.
const NOTEWORTHY: f64 = 0.001;

/// Analyse a profile however badly it fits.
#[derive(Resource)]
pub struct Force;

/// A number of records and the sum of their counts.
#[derive(Clone, Copy, Default)]
pub struct Tally {
    pub records: usize,
    pub weight: i64,
}

impl Tally {
    pub(crate) fn add(&mut self, weight: i64) {
        (self.records, self.weight) = (self.records + 1, self.weight.saturating_add(weight));
    }
}

/// The records of one source, or those that start in one function.
#[derive(Component, Clone, Copy, Default)]
pub struct FunctionFit {
    pub attached: Tally,
    pub misfits: Tally,
    /// Plain samples among the attached.
    pub samples: i64,
}

impl FunctionFit {
    pub fn share(&self) -> Option<f64> {
        let total = self.attached.weight as f64 + self.misfits.weight as f64;
        (total > 0.0).then(|| self.attached.weight as f64 / total)
    }

    pub fn is_stale(&self) -> bool {
        self.share().is_some_and(|share| share < LEAST_FUNCTION_FIT)
    }

    fn add(&mut self, status: RecordStatus, weight: i64) {
        match status {
            RecordStatus::Attached => self.attached.add(weight),
            RecordStatus::Kernel | RecordStatus::OtherBinary => {}
            _ => self.misfits.add(weight),
        }
    }
}

#[derive(Resource, Default)]
pub struct Fit {
    pub overall: FunctionFit,
    pub by_source: Vec<FunctionFit>,
    pub(crate) recorded_kinds: RecordedKinds,
}

/// What the profiles without runs do record, which tells what their silence means.
#[derive(Clone, Copy, Default)]
pub(crate) struct RecordedKinds {
    pub lists_calls: bool,
    pub lists_returns: bool,
    /// As perf2bolt does and instrumentation does not. Then no function's branches are left out.
    pub lists_outside_returns: bool,
}

pub fn judge(
    binary: Res<Binary>,
    inputs: Res<Inputs>,
    force: Option<Res<Force>>,
    entities: Res<RecordEntities>,
    records: Query<(&BranchRecord, &RecordStatus, &Attachment)>,
    mut functions: Query<(&Function, &FunctionRecords, &mut FunctionFit)>,
    fit: ResMut<Fit>,
    diagnostics: Res<Diagnostics>,
) {
    let (profile, fit) = (&inputs.bound.profile, fit.into_inner());
    let judge_function =
        |(function, own, mut fit): (&Function, &FunctionRecords, Mut<FunctionFit>)| {
            for (record, status, _) in own
                .leaving
                .iter()
                .filter_map(|entity| records.get(*entity).ok())
            {
                if record.kind != RecordKind::Memory && *status != RecordStatus::ImpossibleRun {
                    fit.add(*status, record.count);
                }
                if record.kind == RecordKind::Sample && *status == RecordStatus::Attached {
                    fit.samples = fit.samples.saturating_add(record.count);
                }
            }
            fit.is_stale()
                .then_some((std::cmp::Reverse(fit.misfits.weight), function.id))
        };
    let mut stale: Vec<_> = functions
        .iter_mut()
        .collect::<Vec<_>>()
        .into_par_iter()
        .filter_map(judge_function)
        .collect();
    stale.sort_unstable();

    let mut buckets: BTreeMap<RecordStatus, (Tally, BTreeMap<String, i64>)> = BTreeMap::new();
    fit.by_source = vec![FunctionFit::default(); profile.sources.len()];
    for contribution in &entities.contributions {
        let Ok((record, &status, attachment)) =
            records.get(entities.all[contribution.record as usize])
        else {
            continue;
        };
        fit.by_source[contribution.source as usize].add(status, contribution.count);
        fit.overall.add(status, contribution.count);
        if status != RecordStatus::Attached {
            let (tally, places) = buckets.entry(status).or_default();
            tally.add(contribution.count);
            let weight = places
                .entry(place_name(&binary, &inputs, record))
                .or_default();
            *weight = weight.saturating_add(contribution.count);
        } else if record.basis == Basis::Flow {
            fit.recorded_kinds.lists_calls |= attachment.role == BranchRole::Call;
            fit.recorded_kinds.lists_returns |= attachment.role == BranchRole::Return;
            let is_return =
                attachment.from.is_none() && attachment.to.is_some_and(|to| to.instruction > 0);
            if is_return && !fit.recorded_kinds.lists_outside_returns {
                fit.recorded_kinds.lists_outside_returns = record
                    .to
                    .here()
                    .is_some_and(|to| binary.symbols().at(to).is_empty());
            }
        }
    }

    if fit.overall.attached.weight == i64::MAX {
        diagnostics.add(saturated());
    }
    let is_poor = |fit: &FunctionFit| fit.share().is_some_and(|share| share < LEAST_FIT);
    let has_nothing =
        inputs.has_profile() && fit.overall.attached.records == 0 && inputs.bound.is_named;
    let poor = fit
        .by_source
        .iter()
        .position(is_poor)
        .filter(|_| force.is_none() && inputs.bound.is_named)
        .or(has_nothing.then_some(0));
    if let Some(source) = poor {
        let percent = 100.0 * fit.by_source[source].share().unwrap_or(0.0);
        let cause = format!(
            "only {percent:.1}% of its weight fits {}, so it is probably of another program or build",
            binary.path().display()
        );
        let remedy = "name the binary that was profiled; --force analyses whatever does fit";
        diagnostics.fail(Error::in_file(&profile.sources[source].path, cause, remedy));
    }
    if !stale.is_empty() {
        let (count, names) = (
            plural(stale.len(), "stale function"),
            some_of(stale.iter().map(|(_, id)| binary.name(*id))),
        );
        let message = format!(
            "{}: {count}, whose records do not fit the code and whose counts are left unknown: {names}",
            binary.file_name()
        );
        diagnostics.add(Diagnostic::warning("stale_functions", message).about(stale.len(), None));
    }
    let total = buckets
        .values()
        .fold(fit.overall.attached.weight as f64, |sum, (tally, _)| {
            sum + tally.weight as f64
        });
    for (status, (tally, places)) in buckets {
        let mut places: Vec<_> = places.into_iter().collect();
        places.sort_by_key(|(_, weight)| std::cmp::Reverse(*weight));
        let share = tally.weight as f64 / total;
        let message = format!(
            "{}: {} ({:.2}% of the weight) in {} went to the bucket {}: {}",
            binary.file_name(),
            plural(tally.records, "record"),
            100.0 * share,
            some_of(places.iter().map(|(name, _)| name)),
            status.label(),
            status.description().to_lowercase().trim_end_matches('.'),
        );
        let is_expected =
            matches!(status, RecordStatus::Kernel | RecordStatus::ImpossibleRun) && share < 0.2;
        let is_notable =
            status == RecordStatus::UnknownFunction || (share >= NOTEWORTHY && !is_expected);
        let make = if is_notable {
            Diagnostic::warning
        } else {
            Diagnostic::note
        };
        diagnostics.add(make(status.label(), message).about(tally.records, Some(tally.weight)));
    }
}

fn place_name(binary: &Binary, inputs: &Inputs, record: &BranchRecord) -> String {
    let name_of = |end: Endpoint| match end {
        Endpoint::Here(address) => binary
            .function_at(address)
            .map(|function| binary.name(function.id).into_owned()),
        Endpoint::Unresolved { space, .. } => match inputs.bound.profile.spaces.get(space) {
            Space::Symbol(name) | Space::Blocks { function: name, .. } => {
                Some(String::from_utf8_lossy(name).into_owned())
            }
            _ => None,
        },
        _ => None,
    };
    name_of(record.from)
        .or_else(|| name_of(record.to))
        .unwrap_or_else(|| "no function".to_owned())
}
