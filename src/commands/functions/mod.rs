//! `dynoscope functions`: lists the functions that ran, or those that did not.

mod lcov;

use std::borrow::Cow;

use anyhow::Result;
use bevy_ecs::world::World;
use dynoscope_schemas::Evidence;
use dynoscope_systems::analysis::call_graph::InclusiveCosts;
use dynoscope_systems::analysis::coverage::{Coverage, CoverageOptions};
use dynoscope_systems::analysis::dyno::Totals;
use dynoscope_systems::analysis::functions::{self, FunctionActivity, FunctionTally, NameFilter};
use dynoscope_systems::binary::Binary;
use dynoscope_systems::cfg::OnlyReachedBlocks;
use dynoscope_systems::core::diagnostics::plural;
use dynoscope_systems::run::Request;
use rayon::prelude::*;
use serde_json::{Value, json};

use super::folder;
use super::invocation::Invocation;
use super::output_file::{is_standard_output, refuse_overwriting_input};
use crate::args::{FunctionsArgs, Subject};
use crate::render::quality::ProfileQuality;
use crate::render::{SampleColumns, ShortNames, TextTable, number, number_or_unknown, percent};

struct FunctionList<'a> {
    binary: &'a Binary,
    quality: ProfileQuality,
    tally: FunctionTally,
    inclusive: &'a InclusiveCosts,
    /// How many functions there were to list, before `--top`.
    matches: usize,
    listed: Vec<ListedFunction<'a>>,
}

struct ListedFunction<'a> {
    counts: FunctionActivity,
    demangled: Cow<'a, str>,
}

pub fn run(args: &FunctionsArgs, invocation: &Invocation) -> Result<()> {
    let console = invocation.console;
    let filter = NameFilter(args.filter.clone());
    let mut recalled;
    let world = match args.inputs.subject()? {
        Subject::Inputs(request) => analyze(args, *request, &filter, invocation)?,
        Subject::Folder(choice) => {
            choice.refuse(&[("--lcov", args.lcov.is_some())])?;
            let folder = folder::open(&choice, console)?;
            let mut recall = folder::recall_binary(&folder, &choice, console)?;
            recall.add_functions()?;
            recalled = recall.world;
            &mut recalled
        }
    };
    if let Some(path) = &args.lcov {
        lcov::write(path, world, console)?;
        if is_standard_output(path) {
            return Ok(());
        }
    }

    let binary = world.resource::<Binary>().clone();
    let found = if args.unexecuted {
        functions::unexecuted(world, &filter)
    } else {
        functions::executed(world, &filter)
    };
    let list = FunctionList {
        binary: &binary,
        quality: ProfileQuality::of(world),
        tally: FunctionTally::of(world),
        inclusive: world.resource(),
        matches: found.len(),
        listed: demangle_first(found, args.top, &binary),
    };

    if console.json {
        console.print_json(&list.to_json())
    } else {
        console.print(&list.to_text(args))
    }
}

fn analyze(
    args: &FunctionsArgs,
    mut request: Request,
    filter: &NameFilter,
    invocation: &Invocation,
) -> Result<&'static mut World> {
    if let Some(path) = &args.lcov {
        refuse_overwriting_input(path, &request)?;
        // Coverage is also about the lines that never ran.
        request.all = true;
        request.options.output = Some(path.clone());
    }
    let worlds = invocation.analyze_together(request, |engine, _| {
        engine.needs::<Totals>().needs::<InclusiveCosts>();
        if args.lcov.is_some() {
            let filter = filter.clone();
            engine.insert_resource(CoverageOptions { filter });
            engine.needs::<Coverage>();
        } else {
            engine.insert_resource(OnlyReachedBlocks);
        }
        Ok(())
    })?;
    Ok(&mut worlds.binaries[0])
}

fn demangle_first(
    functions: Vec<FunctionActivity>,
    top: Option<usize>,
    binary: &Binary,
) -> Vec<ListedFunction<'_>> {
    functions
        .into_par_iter()
        .take(top.unwrap_or(usize::MAX))
        .map(|counts| ListedFunction {
            demangled: binary.demangled(counts.function.id),
            counts,
        })
        .collect()
}

impl FunctionList<'_> {
    fn to_json(&self) -> Value {
        let mut functions = Vec::new();
        for ListedFunction { counts, demangled } in &self.listed {
            functions.push(json!({
                "name": self.binary.name(counts.function.id),
                "demangled": demangled,
                "address": counts.function.address.0,
                "size": counts.function.size,
                "state": counts.hits.state.label(),
                "hit_count": counts.hits.count,
                "instructions": counts.instructions,
                "samples": counts.samples,
                "self_cost": counts.self_cost,
                "inclusive_cost": self.inclusive_cost(counts),
            }));
        }
        json!({
            "functions": functions,
            "functions_run": self.tally.run,
            "functions_total": self.tally.total,
            "inclusive_evidence": self.inclusive.evidence().label(),
            "profile": self.quality,
        })
    }

    fn to_text(&self, args: &FunctionsArgs) -> String {
        let table = if args.unexecuted {
            self.sizes_table()
        } else if let Some(columns) = self.quality.instead_of_counts() {
            self.samples_table(columns)
        } else {
            self.hits_table()
        };
        let mut footer = self.tally_sentence();
        if args.filter.is_some() {
            footer += &format!("; the filter matches {}", plural(self.matches, "function"));
        }
        format!("{table}\n{footer}.\n{}", self.quality.describe())
    }

    fn inclusive_cost(&self, counts: &FunctionActivity) -> Option<i64> {
        self.inclusive
            .of_function(0, counts.function.id, counts.self_cost)
    }

    fn inclusive_heading(&self) -> &'static str {
        if self.inclusive.evidence() == Evidence::Estimated {
            "inclusive (estimated)"
        } else {
            "inclusive"
        }
    }

    /// Each function with its short name.
    fn rows(&self) -> impl Iterator<Item = (&FunctionActivity, String)> {
        let names = ShortNames::of(self.listed.iter().map(|function| &*function.demangled));
        let listed = self.listed.iter();
        listed.map(move |function| (&function.counts, names.get(&function.demangled).to_owned()))
    }

    fn hits_table(&self) -> TextTable {
        let hits = self.quality.label("hits");
        let mut table =
            TextTable::new(&[&hits, "self cost", self.inclusive_heading(), "<function"]);
        for (counts, name) in self.rows() {
            table.row([
                number_or_unknown(counts.hits.count),
                number_or_unknown(counts.self_cost),
                number_or_unknown(self.inclusive_cost(counts)),
                name,
            ]);
        }
        table
    }

    fn samples_table(&self, columns: &SampleColumns) -> TextTable {
        let mut table = columns.table(&[self.inclusive_heading(), "<function"]);
        for (counts, name) in self.rows() {
            let share = self
                .inclusive_cost(counts)
                .map(|cost| percent(cost, columns.whole_cost));
            table.row(columns.row(
                counts.self_cost,
                counts.samples,
                [share.unwrap_or_default(), name],
            ));
        }
        table
    }

    fn sizes_table(&self) -> TextTable {
        let heading = if self.quality.estimated {
            "<function (not seen)"
        } else {
            "<function (never ran)"
        };
        let mut table = TextTable::new(&["bytes", heading]);
        for (counts, name) in self.rows() {
            table.row([number(counts.function.size), name]);
        }
        table
    }

    fn tally_sentence(&self) -> String {
        let FunctionTally { run, total } = self.tally;
        let verb = if self.quality.estimated {
            "were seen"
        } else {
            "ran"
        };
        let share = percent(run as i64, total as i64);
        format!(
            "{} of {} functions {verb} ({share})",
            number(run),
            number(total)
        )
    }
}
