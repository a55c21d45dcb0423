//! Sums up the records that did not attach, in a bucket for each reason, and reports each bucket.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use dynoscope_schemas::{BranchRecord, Endpoint, RecordStatus};

use super::fit::Tally;
use crate::binary::Binary;
use crate::core::diagnostics::{plural, some_of};
use crate::core::{Diagnostic, Diagnostics};
use crate::profile::{Profile, Space};

/// A bucket with less than this share of the weight is only noted.
const LEAST_SHARE_TO_WARN: f64 = 0.001;
/// The same for kernel records and impossible runs, some of which are normal in a sampled profile.
const LEAST_EXPECTED_SHARE_TO_WARN: f64 = 0.2;

pub struct Buckets<'a> {
    binary: &'a Binary,
    profile: &'a Profile,
    by_status: BTreeMap<RecordStatus, Bucket>,
}

#[derive(Default)]
struct Bucket {
    tally: Tally,
    weight_by_function: BTreeMap<String, i64>,
}

impl<'a> Buckets<'a> {
    pub fn new(binary: &'a Binary, profile: &'a Profile) -> Self {
        Self {
            binary,
            profile,
            by_status: BTreeMap::new(),
        }
    }

    pub fn add(&mut self, status: RecordStatus, record: &BranchRecord, weight: i64) {
        let function = self
            .function_name(record.from)
            .or_else(|| self.function_name(record.to))
            .unwrap_or_else(|| "no function".to_owned());

        let bucket = self.by_status.entry(status).or_default();
        bucket.tally.add(weight);
        let function_weight = bucket.weight_by_function.entry(function).or_default();
        *function_weight = function_weight.saturating_add(weight);
    }

    pub fn report(&self, attached_weight: i64, diagnostics: &Diagnostics) {
        let mut total_weight = attached_weight as f64;
        for bucket in self.by_status.values() {
            total_weight += bucket.tally.weight as f64;
        }

        for (&status, bucket) in &self.by_status {
            let share = bucket.tally.weight as f64 / total_weight;
            let message = self.describe(status, bucket, share);
            let diagnostic = if deserves_warning(status, share) {
                Diagnostic::warning(status.label(), message)
            } else {
                Diagnostic::note(status.label(), message)
            };
            diagnostics.add(diagnostic.about(bucket.tally.records, Some(bucket.tally.weight)));
        }
    }

    /// The function at an endpoint: by the binary's name for it, or else by the profile's.
    fn function_name(&self, endpoint: Endpoint) -> Option<String> {
        match endpoint {
            Endpoint::Here(address) => {
                let function = self.binary.function_at(address)?;
                Some(self.binary.name(function.id).into_owned())
            }
            Endpoint::Unresolved { space, .. } => match self.profile.spaces.get(space) {
                Space::Symbol(name)
                | Space::BlockEnds(name)
                | Space::Blocks { function: name, .. } => {
                    Some(String::from_utf8_lossy(name).into_owned())
                }
                _ => None,
            },
            _ => None,
        }
    }

    fn describe(&self, status: RecordStatus, bucket: &Bucket, share: f64) -> String {
        let mut functions: Vec<_> = bucket.weight_by_function.iter().collect();
        functions.sort_by_key(|(_, weight)| Reverse(**weight));
        format!(
            "{}: {} ({:.2}% of the weight) in {} went to the bucket {}: {}",
            self.binary.file_name(),
            plural(bucket.tally.records, "record"),
            100.0 * share,
            some_of(functions.iter().map(|(name, _)| name)),
            status.label(),
            status.description().to_lowercase().trim_end_matches('.'),
        )
    }
}

fn deserves_warning(status: RecordStatus, share: f64) -> bool {
    match status {
        RecordStatus::UnknownFunction => true,
        RecordStatus::Kernel | RecordStatus::ImpossibleRun => share >= LEAST_EXPECTED_SHARE_TO_WARN,
        _ => share >= LEAST_SHARE_TO_WARN,
    }
}
