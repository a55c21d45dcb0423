//! What a better order of blocks and functions would save.

mod text;

use std::cmp::Reverse;
use std::path::Path;

use anyhow::Result;
use dynoscope_schemas::Counter;
use dynoscope_schemas::tables::{
    DynoStatRow, FootprintRow, GainRow, LayoutDynoStatRow, SkippedRow, Subset,
};
use dynoscope_systems::analysis::layout::Change;
use dynoscope_systems::core::Error;
use dynoscope_systems::core::counts::total;
use dynoscope_systems::emit::order_file::OrderFormat;
use rustc_hash::FxHashMap;
use serde::Serialize;
use serde_json::Value;

use super::naming::FunctionKeys;
use super::quality::ProfileQuality;
use super::{BoltCommands, counters_after_layout, totals};
use crate::render::counters_json;
use crate::results::{AnalyzedBinary, Functions, Question, Results};

#[derive(Serialize)]
pub struct Layout<'r> {
    profile: ProfileQuality,
    /// By the label of each counter.
    before: Value,
    after: Value,
    /// Those that layout changes, in the program that `apply.bolt_commands` write.
    after_bolt: Value,
    footprint: Footprints,
    branches_saved: i64,
    /// Those of them in functions that llvm-bolt leaves as they are.
    branches_saved_beyond_bolt: i64,
    /// The most taken branches saved first.
    functions: Vec<FunctionSaving<'r>>,
    apply: Advice,
    /// How many more functions save any.
    unlisted: usize,
}

#[derive(Serialize)]
struct Footprints {
    before: Footprint,
    function_order_alone: Footprint,
    after: Footprint,
}

#[derive(Serialize)]
struct Footprint {
    pages: i64,
    cache_lines: i64,
}

#[derive(Serialize)]
struct FunctionSaving<'r> {
    address: u64,
    name: String,
    #[serde(flatten)]
    keys: FunctionKeys<'r>,
    branches_taken: Change,
    unconditional_branches: Change,
    cache_lines: Change,
    cold_bytes: i64,
    bolt_obstacle: Option<&'r str>,
}

/// The commands and flags that apply a layout.
#[derive(Serialize)]
struct Advice {
    /// They order and split the blocks. With relocations in the binary, they also order functions.
    bolt_commands: Vec<String>,
    bolt_moves_functions: bool,
    order_file: Option<String>,
    /// What makes a linker follow the order file; empty if that is not for one.
    linker_flags: Vec<String>,
}

pub fn question() -> Question<'static> {
    Question::new()
        .reads::<DynoStatRow>()
        .reads::<LayoutDynoStatRow>()
        .reads::<GainRow>()
        .reads::<FootprintRow>()
        .reads::<SkippedRow>()
        .reads_part(Functions::with_names().only(Subset::ACTIVE_FUNCTIONS))
}

/// What layout saves in each function that ran. It is an error if none did.
pub fn gains(results: &Results, binary: &AnalyzedBinary) -> Result<Vec<GainRow>> {
    let gains: Vec<GainRow> = results.rows(binary)?;
    if gains.is_empty() {
        let cause = "the profile shows none of its functions running";
        return Err(
            Error::in_file(&binary.path, cause, "record a run that spends time in it").into(),
        );
    }
    Ok(gains)
}

impl<'r> Layout<'r> {
    pub fn of(
        results: &'r Results,
        binary: &'r AnalyzedBinary,
        top: usize,
        order_file: Option<(OrderFormat, &Path)>,
        reading_flags: &[String],
    ) -> Result<Self> {
        let mut gains = gains(results, binary)?;
        let facts = results.facts()?;
        let profile = ProfileQuality::of_binary_alone(&facts, binary);
        let skipped = results.rows::<SkippedRow>(binary)?.into_iter();
        let obstacles: FxHashMap<_, _> = skipped.map(|row| (row.address, row.reason)).collect();

        let saved = |gain: &GainRow| {
            gain.branches_taken_before
                .saturating_sub(gain.branches_taken)
        };
        let branches_saved = total(gains.iter().map(saved));
        let left_alone = gains
            .iter()
            .filter(|gain| obstacles.contains_key(&gain.address));
        let beyond_bolt = total(left_alone.clone().map(saved));
        let jumps_beyond_bolt = total(left_alone.map(|gain| {
            gain.unconditional_branches_before
                .saturating_sub(gain.unconditional_branches)
        }));
        let after = counters_json(profile.known(&counters_after_layout(results, binary)?));
        gains.retain(|gain| saved(gain) > 0);
        gains.sort_by_key(|gain| (Reverse(saved(gain)), gain.address));

        let functions = Functions::read(results, binary)?;
        let mut listed = Vec::new();
        for gain in gains.iter().take(top) {
            let function = functions.named_in(results, "layout_gains", gain.address)?;
            let change = |before, after| Change { before, after };
            listed.push(FunctionSaving {
                address: gain.address.0,
                name: function.name.to_string(),
                keys: FunctionKeys::of(binary, function),
                branches_taken: change(gain.branches_taken_before, gain.branches_taken),
                unconditional_branches: change(
                    gain.unconditional_branches_before,
                    gain.unconditional_branches,
                ),
                cache_lines: change(gain.cache_lines_before, gain.cache_lines),
                cold_bytes: gain.cold_bytes,
                bolt_obstacle: obstacles.get(&gain.address).copied(),
            });
        }

        let commands = BoltCommands::new(results, &facts, binary, reading_flags);
        let keeps_relocations = facts.binary(binary).keeps_relocations == Some(true);
        Ok(Self {
            before: counters_json(profile.known(&totals(results, binary)?)),
            after_bolt: without_savings(&after, beyond_bolt, jumps_beyond_bolt),
            after,
            footprint: Footprints::of(&results.row(binary)?),
            branches_saved,
            branches_saved_beyond_bolt: beyond_bolt,
            unlisted: gains.len() - listed.len(),
            functions: listed,
            apply: Advice::new(&commands, keeps_relocations, order_file),
            profile,
        })
    }
}

/// The counters that layout changes, if so many taken branches and jumps were not saved. Jumps are
/// the only instructions that it adds or removes.
fn without_savings(after: &Value, branches_taken: i64, jumps: i64) -> Value {
    let unsaved = [
        (Counter::BranchesTaken, branches_taken),
        (Counter::UnconditionalBranches, jumps),
        (Counter::Instructions, jumps),
    ];
    let counters = unsaved.into_iter().map(|(counter, unsaved)| {
        let value = after[counter.label()].as_i64();
        (
            counter.label(),
            value.map(|value| value.saturating_add(unsaved)),
        )
    });
    counters.collect()
}

impl Footprints {
    fn of(row: &FootprintRow) -> Self {
        let footprint = |pages, cache_lines| Footprint { pages, cache_lines };
        Self {
            before: footprint(row.pages_before, row.cache_lines_before),
            function_order_alone: footprint(
                row.pages_by_function_order,
                row.cache_lines_by_function_order,
            ),
            after: footprint(row.pages, row.cache_lines),
        }
    }
}

impl Advice {
    fn new(
        commands: &BoltCommands,
        keeps_relocations: bool,
        order_file: Option<(OrderFormat, &Path)>,
    ) -> Self {
        let mut function_order = vec!["--reorder-functions=cdsort".to_owned()];
        let mut linker_flags = Vec::new();
        match order_file {
            Some((format @ OrderFormat::Bolt, path)) => {
                function_order = format.flags(&path.to_string_lossy())
            }
            Some((format, path)) => linker_flags = format.flags(&path.to_string_lossy()),
            None => {}
        }

        // Without relocations, BOLT leaves alone a function that outgrows its place. Splitting off
        // the cold blocks makes room.
        let order_blocks = [
            "--reorder-blocks=ext-tsp",
            "--split-functions",
            "--split-all-cold",
        ];
        let mut arguments = Vec::from(order_blocks.map(str::to_owned));
        if keeps_relocations {
            arguments.extend(function_order);
        }
        Self {
            bolt_commands: commands.with_arguments(&arguments),
            bolt_moves_functions: keeps_relocations,
            order_file: order_file.map(|(_, path)| path.to_string_lossy().into_owned()),
            linker_flags,
        }
    }
}
