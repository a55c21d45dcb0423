//! All that is known of the folders of earlier releases. Their tables are brought up to date as
//! they are read, and the files stay as they are.

use std::collections::BTreeMap;
use std::sync::Arc;

use dynoscope_schemas::read::ReadRow;
use dynoscope_schemas::tables::{
    BinaryRow, DynoStatRow, FrameRow, FunctionRow, LineRow, ProfileRow, SourceCalleeRow,
    SourceLineRow, StackRow,
};
use dynoscope_schemas::{Address, Counter, FunctionKind, ProfileKind};
use dynoscope_systems::core::Result;
use dynoscope_systems::core::counts::total;
use dynoscope_systems::profile::CostUnit;
use dynoscope_systems::resolve::Elsewhere;
use dynoscope_systems::tables::stored::{Folder, RowFilter, RowReader};
use dynoscope_systems::tables::{KeptTable, Wanted};
use rustc_hash::{FxHashMap, FxHashSet};

use super::FunctionExt;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Release {
    /// 3fd8094. It analysed one binary, and stored no costs.
    First,
    /// b385c17.
    Second,
    Current,
}

/// A table, its columns that a release added, and that release.
const ADDED_COLUMNS: &[(&str, &[&str], Release)] = &[
    (
        "binaries",
        &[
            "self_cost",
            "observations",
            "observed_cost",
            "unknown_functions",
            "keeps_relocations",
        ],
        Release::Second,
    ),
    (
        "binaries",
        &["functions", "functions_run"],
        Release::Current,
    ),
    (
        "profiles",
        &[
            "cost_unit",
            "has_mispredicts",
            "exit_status",
            "signal",
            "is_carried",
        ],
        Release::Second,
    ),
    (
        "profiles",
        &[
            "recorded_on",
            "carried_exact_share",
            "carried_inferred_share",
            "carried_lost_share",
        ],
        Release::Second,
    ),
    (
        "functions",
        &["self_cost", "inclusive_cost", "inclusive_evidence", "key"],
        Release::Second,
    ),
    ("blocks", &["taken"], Release::Second),
    (
        "branch_records",
        &[
            "sample_weight",
            "has_mispredicts",
            "is_bolted",
            "is_carried",
        ],
        Release::Second,
    ),
    (
        "calls",
        &["callee_demangled", "inclusive_cost"],
        Release::Second,
    ),
    ("blocks", &["self_cost", "loop_address"], Release::Current),
    (
        "loops",
        &["self_cost", "inclusive_cost", "estimated"],
        Release::Current,
    ),
    (
        "icp_targets",
        &["file", "line", "case_values"],
        Release::Current,
    ),
    (
        "bolt_icp_departures",
        &["promoted_executions", "reason"],
        Release::Current,
    ),
    ("opcodes", &["estimated"], Release::Current),
    ("layout_dyno_stats", &["estimated"], Release::Current),
    ("layout_gains", &["estimated"], Release::Current),
    ("branch_records", &["repetitions"], Release::Current),
    (
        "stacks",
        &[
            "own_file",
            "own_line",
            "own_function",
            "self_wait",
            "inclusive_wait",
        ],
        Release::Current,
    ),
    ("source_lines", &["own_wait"], Release::Current),
    ("source_callees", &["wait", "function"], Release::Current),
    (
        "instructions",
        &[
            "is_load",
            "is_store",
            "is_stack",
            "is_locked",
            "vector_bits",
        ],
        Release::Current,
    ),
    ("threads", &["wait"], Release::Current),
];

/// Reads an older folder as it is, with blanks for the columns that it lacks.
struct OldFolder<'a> {
    folder: &'a Folder,
    release: Release,
    reader: RowReader,
}

type Filed<R> = Vec<(Arc<str>, R)>;

impl Release {
    pub fn of(folder: &Folder) -> Result<Self> {
        let binaries = folder.file("binaries")?;
        if binaries.has_column("functions")? || binaries.has_column("functions_run")? {
            Ok(Self::Current)
        } else if binaries.has_column("observations")? || binaries.has_column("self_cost")? {
            Ok(Self::Second)
        } else {
            Ok(Self::First)
        }
    }

    /// Leaves out the columns that came later, so that they read as null.
    pub fn narrowed(self, wanted: &Wanted) -> Wanted {
        let later = ADDED_COLUMNS
            .iter()
            .filter(|(table, _, release)| *table == wanted.table && *release > self);
        wanted
            .clone()
            .without(later.flat_map(|(_, columns, _)| *columns).copied())
    }

    /// A table with the later columns worked out, if nulls will not do for them.
    pub fn upgraded(self, folder: &Folder, wanted: &Wanted) -> Result<Option<KeptTable>> {
        let old = OldFolder {
            folder,
            release: self,
            reader: RowReader::default(),
        };
        let table = match (self, wanted.table) {
            (Self::First | Self::Second, "binaries") => KeptTable::of(&old.binaries()?),
            (Self::First, "profiles") => KeptTable::of(&old.profiles()?),
            (Self::First, "functions") => KeptTable::of(&old.functions()?),
            (Self::Second, "stacks") if wanted.has("own_file") => {
                KeptTable::of(&old.stacks(wanted)?)
            }
            (Self::Second, "source_callees") => KeptTable::of(&old.source_callees()?),
            _ => return Ok(None),
        };
        table.map(Some)
    }
}

impl OldFolder<'_> {
    fn binaries(&self) -> Result<Filed<BinaryRow<'_>>> {
        let mut binaries: Filed<BinaryRow> = self.all()?;
        if self.folder.has_table("functions") {
            self.count_functions(&mut binaries)?;
        }
        if self.release == Release::First {
            self.add_costs(&mut binaries)?;
        }
        Ok(binaries)
    }

    fn count_functions(&self, binaries: &mut Filed<BinaryRow>) -> Result<()> {
        let wanted = Wanted::columns_of::<FunctionRow>(&["kind", "state", "hit_count"]);
        self.for_each(&wanted, |binary_id, function: FunctionRow| {
            if function.kind == FunctionKind::Function
                && let Some((_, binary)) = binaries.iter_mut().find(|(id, _)| id == binary_id)
            {
                *binary.functions.get_or_insert(0) += 1;
                *binary.functions_run.get_or_insert(0) += i64::from(function.has_run());
            }
        })
    }

    /// The first release took all samples to weigh the same, and did not say where those fell that
    /// are in no analysed binary.
    fn add_costs(&self, binaries: &mut Filed<BinaryRow>) -> Result<()> {
        let profiles = self.profiles()?;
        let period = period_of(&profiles);
        let instructions = self.counter(Counter::Instructions)?;
        let mut outside = 0_i64;
        if let Some((first_id, _)) = profiles.first() {
            let of_first = profiles.iter().filter(|(id, _)| id == first_id);
            outside = total(of_first.map(|(_, profile)| profile.weight_read));
        }

        for (binary_id, binary) in binaries.iter_mut() {
            if let Some(counted) = instructions.get(binary_id) {
                binary.self_cost = counted.value;
                binary.unknown_functions = Some(counted.unknown_functions);
            }
            if let Some(period) = period
                && binary.analyzed
            {
                let own = profiles.iter().filter(|(id, _)| id == binary_id);
                binary.observations = total(own.map(|(_, profile)| profile.weight_attached));
                binary.observed_cost = binary.observations.saturating_mul(period);
                binary.self_cost = Some(binary.observed_cost);
                outside = outside.saturating_sub(binary.observations);
            }
        }

        if let Some(period) = period
            && outside > 0
        {
            let cost = outside.saturating_mul(period);
            let row = BinaryRow {
                path: Elsewhere::OUTSIDE,
                architecture: None,
                analyzed: false,
                build_id: None,
                stripped: None,
                debug_file: None,
                self_cost: Some(cost),
                observations: outside,
                observed_cost: cost,
                unknown_functions: None,
                keeps_relocations: None,
                functions: None,
                functions_run: None,
            };
            binaries.push((Arc::default(), row));
        }
        Ok(())
    }

    /// A profile showed that it records mispredictions only by having some.
    fn profiles(&self) -> Result<Filed<ProfileRow<'_>>> {
        let mispredicts = self.counter(Counter::Mispredicts)?;
        let has_mispredicts = mispredicts.values().any(|counted| counted.value > Some(0));
        let mut profiles: Filed<ProfileRow> = self.all()?;
        for (_, profile) in &mut profiles {
            let mut unit = CostUnit::Instructions;
            if profile.kind == ProfileKind::PlainSamples {
                unit = CostUnit::of_samples(profile.event, profile.period);
            }
            profile.cost_unit = unit.label().to_owned();
            profile.has_mispredicts = has_mispredicts;
        }
        Ok(profiles)
    }

    fn functions(&self) -> Result<Filed<FunctionRow<'_>>> {
        let period = period_of(&self.all()?);
        let mut functions: Filed<FunctionRow> = self.all()?;
        for (_, function) in &mut functions {
            function.self_cost = match period {
                Some(period) => function
                    .samples
                    .map(|samples| samples.saturating_mul(period)),
                None => function
                    .counts()
                    .map(|counters| counters[Counter::Instructions]),
            };
        }
        Ok(functions)
    }

    /// A file had one row for all its code with no line, so the line alone gives the function.
    fn source_callees(&self) -> Result<Filed<SourceCalleeRow<'_>>> {
        let mut functions = FxHashMap::default();
        self.for_each(
            &Wanted::of::<SourceLineRow>(),
            |binary_id, row: SourceLineRow| {
                functions.insert((binary_id.clone(), row.file, row.line), row.function);
            },
        )?;
        let mut callees: Filed<SourceCalleeRow> = self.all()?;
        for (binary_id, callee) in &mut callees {
            let function = functions.get(&(binary_id.clone(), callee.file, callee.line));
            callee.function = function.copied().flatten();
        }
        Ok(callees)
    }

    /// Each node's own line follows from `frames`, and from which files `source_lines` calls own.
    fn stacks(&self, wanted: &Wanted) -> Result<Filed<StackRow<'_>>> {
        let mut nodes: Filed<StackRow> = Vec::new();
        self.for_each(wanted, |binary_id, node| {
            nodes.push((binary_id.clone(), node))
        })?;
        if !["source_lines", "lines", "frames"]
            .iter()
            .all(|name| self.folder.has_table(name))
        {
            return Ok(nodes);
        }

        let ranges = self.own_ranges()?;
        let mut order: Vec<usize> = (0..nodes.len()).collect();
        order.sort_unstable_by_key(|position| nodes[*position].1.stack_id);
        let mut payers: FxHashMap<i64, &FrameRow> = FxHashMap::default();
        for position in order {
            let (binary_id, node) = &mut nodes[position];
            let own = node
                .address
                .filter(|_| node.label.is_none())
                .and_then(|address| {
                    let (start, (size, frame)) =
                        ranges.get(binary_id)?.range(..=address).next_back()?;
                    (address - *start < *size).then_some(frame)
                });
            if let Some(payer) = own.or_else(|| payers.get(&node.parent_id?).copied()) {
                payers.insert(node.stack_id, payer);
                node.own_file = Some(payer.file);
                node.own_line = payer.line;
                node.own_function = payer.function;
            }
        }
        Ok(nodes)
    }

    fn own_ranges(&self) -> Result<FxHashMap<Arc<str>, OwnRanges<'_>>> {
        let mut own_files = FxHashSet::default();
        self.for_each(&Wanted::of::<SourceLineRow>(), |_, line: SourceLineRow| {
            own_files.extend(line.is_own.then_some(line.file));
        })?;

        let mut by_binary: FxHashMap<Arc<str>, OwnRanges> = FxHashMap::default();
        self.for_each(&Wanted::of::<FrameRow>(), |binary_id, frame: FrameRow| {
            if own_files.contains(frame.file) {
                let ranges = by_binary.entry(binary_id.clone()).or_default();
                if ranges
                    .get(&frame.address)
                    .is_none_or(|(_, outer)| outer.depth < frame.depth)
                {
                    ranges.insert(frame.address, (0, frame));
                }
            }
        })?;
        let sizes = Wanted::columns_of::<LineRow>(&["address", "size"]);
        self.for_each(&sizes, |binary_id, range: LineRow| {
            if let Some((size, _)) = by_binary
                .get_mut(binary_id)
                .and_then(|ranges| ranges.get_mut(&range.address))
            {
                *size = range.size as u64;
            }
        })?;
        Ok(by_binary)
    }

    /// By binary. None if the folder lacks `dyno_stats`.
    fn counter(&self, counter: Counter) -> Result<FxHashMap<Arc<str>, DynoStatRow>> {
        let mut rows: Filed<DynoStatRow> = Vec::new();
        if self.folder.has_table("dyno_stats") {
            rows = self.all()?;
        }
        Ok(rows
            .into_iter()
            .filter(|(_, row)| row.counter == counter)
            .collect())
    }

    fn all<'r, R: ReadRow<'r>>(&'r self) -> Result<Filed<R>> {
        let mut rows = Vec::new();
        self.for_each(&Wanted::of::<R>(), |binary_id, row| {
            rows.push((binary_id.clone(), row))
        })?;
        Ok(rows)
    }

    fn for_each<'r, R: ReadRow<'r>>(
        &'r self,
        wanted: &Wanted,
        on_row: impl FnMut(&Arc<str>, R),
    ) -> Result<()> {
        let source = self.folder.source(wanted.table)?;
        self.reader.for_each(
            &source,
            &self.release.narrowed(wanted),
            RowFilter::default(),
            on_row,
        )
    }
}

/// By their starts, the ranges with an own line in their inline chain: the size, and the innermost
/// such frame.
type OwnRanges<'r> = BTreeMap<Address, (u64, FrameRow<'r>)>;

/// What a sample costs, if the profiles are plain samples.
fn period_of(profiles: &Filed<ProfileRow>) -> Option<i64> {
    let (_, first) = profiles.first()?;
    let periods = profiles.iter().filter_map(|(_, profile)| profile.period);
    (first.kind == ProfileKind::PlainSamples).then(|| periods.min().unwrap_or(1))
}
