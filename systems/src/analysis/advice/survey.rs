//! What the whole run tells each binary's kinds, and where they leave their findings.

use std::sync::{Arc, Mutex};

use bevy_ecs::prelude::*;
use dynoscope_schemas::{Address, Evidence, FunctionId};
use rustc_hash::FxHashSet;

use super::Finding;
use super::library_work::{self, LibraryWork, SystemCalls};
use crate::analysis::call_tree::{CallTree, Payers};
use crate::analysis::own_lines::LineCosts;
use crate::analysis::source::files::is_installed;
use crate::binary::Binary;
use crate::core::Gathered;
use crate::core::counts::add_to;
use crate::resolve::records::RunInputs;

/// Code is looked at if it has one part in this many of the run's cost. That is below what a finding
/// needs, since slow instructions weigh more, and copies of a line add up.
pub const SMALLEST_PART: i64 = 500;

/// Clones share it.
#[derive(Resource, Clone)]
pub struct Survey {
    pub(super) whole_cost: i64,
    /// That of the costs along paths.
    pub(super) evidence: Evidence,
    pub(super) binaries: Arc<[BinarySurvey]>,
    pub(super) raised: Arc<Mutex<Vec<Raised>>>,
}

#[derive(Default)]
pub(super) struct BinarySurvey {
    pub own_files: FxHashSet<Arc<str>>,
    /// The functions that matter, with their self costs. Empty if the user cannot change the binary.
    pub suspects: Vec<(FunctionId, i64)>,
    pub library_work: Vec<LibraryWork>,
    /// An instruction of the own line that pays the most.
    pub costliest_site: Option<Address>,
}

pub(super) struct Raised {
    pub binary: usize,
    pub function: Option<Address>,
    pub finding: Finding,
}

pub(super) fn survey(
    inputs: Res<RunInputs>,
    tree: Res<CallTree>,
    payers: Res<Payers>,
    lines: Res<LineCosts>,
    system_calls: Res<Gathered<SystemCalls>>,
    mut commands: Commands,
) {
    let binaries = &inputs.bound.binaries;
    let mut self_costs = vec![0; tree.functions.len()];
    let mut paid = vec![0; tree.sites.len()];
    for (node, payer) in tree.nodes().iter().zip(&payers.sites) {
        if let Some(payer) = payer {
            add_to(&mut paid[*payer as usize], node.self_cost);
        }
        let function = tree.sites[node.site as usize].site.function;
        add_to(&mut self_costs[function], node.self_cost);
    }

    let work = library_work::find(&tree, &payers, &self_costs, &system_calls);
    let mut surveys: Vec<BinarySurvey> = work
        .into_iter()
        .map(|library_work| BinarySurvey {
            library_work,
            ..BinarySurvey::default()
        })
        .collect();
    let own_lines = lines.lines.iter().filter(|line| line.is_own);
    let own_files: FxHashSet<_> = own_lines
        .map(|line| (&line.binary_id, &line.file))
        .collect();
    for (binary_id, file) in &own_files {
        if let Some(binary) = binaries
            .iter()
            .position(|binary| binary.id() == &***binary_id)
        {
            surveys[binary].own_files.insert(Arc::clone(file));
        }
    }

    let mut most_paid = vec![0; binaries.len()];
    for (source, paid) in tree.sites.iter().zip(paid) {
        if let Some(binary) = tree.functions[source.site.function].analyzed
            && paid > most_paid[binary]
        {
            (most_paid[binary], surveys[binary].costliest_site) = (paid, source.site.address);
        }
    }

    // A build without -g is often one without -O too.
    let is_built_bare = |binary: &Binary| {
        own_files.is_empty()
            && !binary.is_stripped()
            && !is_installed(binary.path(), binary.sysroot())
    };
    let whole_cost = tree.total_cost();
    for (function, cost) in tree.functions.iter().zip(self_costs) {
        if let Some((index, (binary, code))) = function.analyzed.zip(function.code.as_ref())
            && cost > whole_cost / SMALLEST_PART
            && (!surveys[index].own_files.is_empty() || is_built_bare(binary))
        {
            surveys[index].suspects.push((code.id, cost));
        }
    }
    commands.insert_resource(Survey {
        whole_cost,
        evidence: tree.graph_evidence,
        binaries: surveys.into(),
        raised: Arc::default(),
    });
}
