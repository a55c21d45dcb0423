//! Measures how well the records fit, warns of stale functions, and refuses a profile that seems to
//! be of another binary.

use std::cmp::Reverse;

use bevy_ecs::prelude::*;
use bevy_ecs::system::SystemParam;
use dynoscope_schemas::{BranchRecord, Function, FunctionId, RecordKind, RecordStatus};
use rayon::prelude::*;

use super::buckets::Buckets;
use super::fit::{Fit, FunctionFit, RecordFit};
use crate::binary::{Binary, FunctionEntities};
use crate::cfg::PassedOver;
use crate::code::Code;
use crate::core::counts::saturated;
use crate::core::diagnostics::{plural, some_of};
use crate::core::{Diagnostic, Diagnostics, Error};
use crate::profile::yaml;
use crate::resolve::LEAST_FIT;
use crate::resolve::attachment::Attachment;
use crate::resolve::records::{Contributions, FunctionRecords, Inputs, RecordEntities};

/// Analyse a profile however badly it fits.
#[derive(Resource)]
pub struct Force;

/// Gives each function that has records its [`FunctionFit`].
pub fn judge_functions(
    binary: Res<Binary>,
    entities: Res<FunctionEntities>,
    functions: Query<(&Function, &FunctionRecords, Has<Code>)>,
    passed_over: Res<PassedOver>,
    records: Query<(&BranchRecord, &RecordStatus)>,
    diagnostics: Res<Diagnostics>,
    mut commands: Commands,
) {
    let mut functions: Vec<_> = functions.iter().collect();
    functions
        .retain(|(function, _, is_decoded)| *is_decoded || passed_over.0.contains(&function.id));
    let fits: Vec<(FunctionId, FunctionFit)> = functions
        .into_par_iter()
        .map(|(function, function_records, _)| {
            let leaving = records.iter_many(&function_records.leaving).matched();
            (function.id, function_fit(leaving))
        })
        .collect();
    warn_of_stale_functions(&binary, &fits, &diagnostics);

    let components: Vec<_> = fits
        .into_iter()
        .map(|(id, fit)| (entities.get(id), fit))
        .collect();
    commands.insert_batch(components);
}

fn function_fit<'a>(
    records: impl Iterator<Item = (&'a BranchRecord, &'a RecordStatus)>,
) -> FunctionFit {
    let mut fit = FunctionFit::default();
    for (record, &status) in records {
        if record.kind != RecordKind::Memory && status != RecordStatus::ImpossibleRun {
            fit.records.add(status, record.count);
        }
        if record.kind == RecordKind::Sample && status == RecordStatus::Attached {
            fit.samples = fit.samples.saturating_add(record.count);
            fit.sampled_cost = fit.sampled_cost.saturating_add(record.cost);
        }
        if record.kind == RecordKind::Instruction && status == RecordStatus::Attached {
            fit.repetitions = fit.repetitions.saturating_add(record.cost);
        }
    }
    fit
}

fn warn_of_stale_functions(
    binary: &Binary,
    fits: &[(FunctionId, FunctionFit)],
    diagnostics: &Diagnostics,
) {
    let mut stale: Vec<_> = fits.iter().filter(|(_, fit)| fit.is_stale()).collect();
    if stale.is_empty() {
        return;
    }
    stale.sort_unstable_by_key(|(id, fit)| (Reverse(fit.records.misfits.weight), *id));

    let message = format!(
        "{}: {}, whose records do not fit the code and whose counts are left unknown: {}; \
         if the profile is of another build, name that with --recorded-on",
        binary.file_name(),
        plural(stale.len(), "stale function"),
        some_of(stale.iter().map(|(id, _)| binary.name(*id))),
    );
    diagnostics.add(Diagnostic::warning("stale_functions", message).about(stale.len(), None));
}

/// The records, and what each source added to them.
#[derive(SystemParam)]
pub struct ContributedRecords<'w, 's> {
    contributions: Res<'w, Contributions>,
    entities: Res<'w, RecordEntities>,
    records: Query<
        'w,
        's,
        (
            &'static BranchRecord,
            &'static RecordStatus,
            &'static Attachment,
        ),
    >,
}

/// Fills in [`Fit`], and reports the records that did not attach.
pub fn judge_profile(
    binary: Res<Binary>,
    inputs: Res<Inputs>,
    force: Option<Res<Force>>,
    contributed: ContributedRecords,
    fit: ResMut<Fit>,
    diagnostics: Res<Diagnostics>,
    mut commands: Commands,
) {
    let fit = fit.into_inner();
    let profile = &inputs.bound.profile;
    let mut buckets = Buckets::new(&binary, profile);
    fit.recorded_kinds.lacks_some_jumps = profile
        .sources
        .iter()
        .any(|source| source.format == yaml::FORMAT);
    fit.by_source = vec![RecordFit::default(); profile.sources.len()];
    for contribution in &contributed.contributions.0 {
        let entity = contributed.entities.all[contribution.record as usize];
        let Ok((record, &status, attachment)) = contributed.records.get(entity) else {
            continue;
        };
        fit.by_source[contribution.source as usize].add(status, contribution.count);
        fit.overall.add(status, contribution.count);
        if status == RecordStatus::Attached {
            fit.recorded_kinds.add(&binary, record, attachment);
        } else {
            buckets.add(status, record, contribution.count);
        }
    }

    if fit.overall.attached.weight == i64::MAX {
        diagnostics.add(saturated());
    }
    if let Some(source) = source_to_refuse(&inputs, fit, force.as_deref()) {
        diagnostics.fail(poor_fit_error(&binary, &inputs, fit, source));
    }
    buckets.report(fit.overall.attached.weight, &diagnostics);
    commands.remove_resource::<Contributions>();
}

/// The first profile that fits too badly to go on with. Only a binary that the user named is held
/// to this, and even [`Force`] needs one record that fits.
fn source_to_refuse(inputs: &Inputs, fit: &Fit, force: Option<&Force>) -> Option<usize> {
    if !inputs.bound.is_named {
        return None;
    }
    let is_poor = |source: &RecordFit| source.share().is_some_and(|share| share < LEAST_FIT);
    if force.is_none()
        && let Some(source) = fit.by_source.iter().position(is_poor)
    {
        return Some(source);
    }
    let nothing_fits = inputs.has_profile() && fit.overall.attached.records == 0;
    // A program can spend all its time in libraries.
    let is_only_a_caller = || !inputs.bound.functions_on_stacks(inputs.binary).is_empty();
    (nothing_fits && !is_only_a_caller()).then_some(0)
}

fn poor_fit_error(binary: &Binary, inputs: &Inputs, fit: &Fit, source: usize) -> Error {
    let percent = 100.0 * fit.by_source[source].share().unwrap_or(0.0);
    let cause = format!(
        "only {percent:.1}% of its weight fits {}, so it is probably of another program or build",
        binary.path().display()
    );
    let mut remedy = "name the binary that was profiled, or carry the profile over with \
        --recorded-on THAT_BINARY"
        .to_owned();
    if percent > 0.0 {
        remedy += "; --force analyses whatever does fit";
    }
    Error::in_file(&inputs.bound.profile.sources[source].path, cause, remedy)
}
