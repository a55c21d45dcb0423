//! Builds each function and cold part as BOLT has it after reading the profile.

use bevy_ecs::prelude::*;
use bevy_ecs::system::SystemParam;
use dynoscope_schemas::{Address, BranchRecord, ProfileKind};

use super::counts::{BoltCounts, branches, samples};
use super::recorded::RecordedFunctions;
use super::transfers::{self, Transfer};
use crate::binary::Binary;
use crate::bolt_model::graph::BoltGraph;
use crate::profile::Profile;
use crate::resolve::records::Inputs;

/// The functions and cold parts that BOLT takes to have a profile.
#[derive(SystemParam)]
pub struct ProfiledParts<'w, 's> {
    binary: Res<'w, Binary>,
    inputs: Res<'w, Inputs>,
    functions: RecordedFunctions<'w, 's>,
}

pub struct ProfiledPart<'a> {
    pub graph: BoltGraph<'a>,
    /// The records of the whole function, not of this part alone.
    pub records: &'a [&'a BranchRecord],
    pub transfers: Vec<Transfer>,
    pub counts: BoltCounts,
}

impl ProfiledParts<'_, '_> {
    /// Calls `inspect` for each part, on every core, and returns the results in address order.
    ///
    /// Each part is dropped once it has been inspected, so few graphs exist at a time.
    pub fn par_map<T: Send>(&self, inspect: impl Fn(&ProfiledPart) -> T + Sync) -> Vec<T> {
        let mode = CountingMode::of(&self.inputs.bound.profile);
        let mut results = self.functions.par_flat_map(|recorded| {
            let records = &recorded.records;
            BoltGraph::of_parts(
                &self.binary,
                recorded.function,
                recorded.code,
                None,
                records,
            )
            .into_iter()
            .filter_map(|graph| read_profile(graph, records, mode))
            .map(|profiled| (profiled.graph.part.id, inspect(&profiled)))
            .collect()
        });
        results.sort_by_key(|(id, _)| *id);
        results.into_iter().map(|(_, result)| result).collect()
    }
}

/// Which records the counts come from.
#[derive(Clone, Copy)]
enum CountingMode<'a> {
    Branches { is_bolted: bool },
    Samples { event: &'a str },
}

impl<'a> CountingMode<'a> {
    fn of(profile: &'a Profile) -> Self {
        if profile.declared_kind() == Some(ProfileKind::PlainSamples) {
            let event = profile.event().unwrap_or_default();
            Self::Samples { event }
        } else {
            let is_bolted = profile.is_bolted();
            Self::Branches { is_bolted }
        }
    }
}

/// Returns `None` if the part has no profile.
fn read_profile<'a>(
    graph: BoltGraph<'a>,
    records: &'a [&'a BranchRecord],
    mode: CountingMode,
) -> Option<ProfiledPart<'a>> {
    let transfers = transfers::of_part(&graph, records);
    let has_samples = matches!(mode, CountingMode::Samples { .. })
        && records
            .iter()
            .filter_map(|record| record.from.here())
            .any(|address| graph.part.contains(address));
    if !has_samples && !has_branch_profile(&graph, &transfers) {
        return None;
    }

    let counts = match mode {
        CountingMode::Branches { is_bolted } => branches::count(&graph, &transfers, is_bolted),
        CountingMode::Samples { event } => samples::count(&graph, records, event),
    };
    Some(ProfiledPart {
        graph,
        records,
        transfers,
        counts,
    })
}

/// A line into the middle of a block, as a return from another binary is, makes no profile.
fn has_branch_profile(graph: &BoltGraph, transfers: &[Transfer]) -> bool {
    transfers.iter().any(|transfer| {
        transfer.from.is_some_and(|from| graph.part.contains(from))
            || transfer
                .to
                .is_some_and(|to| starts_part_or_block(graph, to))
    })
}

fn starts_part_or_block(graph: &BoltGraph, address: Address) -> bool {
    address == graph.part.address
        || graph
            .block_at(address)
            .is_some_and(|block| graph.start_of(block) == address)
}
