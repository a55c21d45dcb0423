//! The one screen that `analyze`, `record` and `demo` print.

use std::cmp::Reverse;

use bevy_ecs::world::World;
use dynoscope_schemas::{Counter, Counters, DynoStats, Function, FunctionKind, Hits};
use dynoscope_systems::analysis::dyno::Totals;
use dynoscope_systems::analysis::promotion::{Plan, SiteKind};
use dynoscope_systems::binary::Binary;
use dynoscope_systems::core::diagnostics::plural;
use serde_json::{Value, json};

use super::quality::ProfileQuality;
use super::{HEADING, Table, clean, counters_json, known, number, paint, percent, shortened};

const HOTTEST: usize = 6;
const PROMOTIONS: usize = 3;
/// A template's name can fill the screen by itself, also in a log.
const NAME_LENGTH: usize = 160;
const COUNTERS: [[Counter; 2]; 5] = [
    [Counter::Instructions, Counter::Calls],
    [Counter::Loads, Counter::IndirectCalls],
    [Counter::Stores, Counter::JumpTableBranches],
    [Counter::Branches, Counter::Returns],
    [Counter::BranchesTaken, Counter::Mispredicts],
];

/// What is kept of one binary's world.
pub struct Summary {
    binary: Binary,
    quality: ProfileQuality,
    counters: Counters,
    functions: usize,
    functions_run: usize,
    /// Instructions, hits and name.
    hottest: Vec<(i64, Option<i64>, String)>,
    sites: usize,
    /// Transfers made direct and all transfers; for the first few also what they are.
    promotions: Vec<(i64, i64, String)>,
}

/// How many functions ran, and how many there are. Cold parts and stubs are not counted.
pub fn coverage(world: &mut World) -> (usize, usize) {
    let mut functions = world.query::<(&Function, &Hits)>();
    let proper = functions
        .iter(world)
        .filter(|(function, _)| function.kind == FunctionKind::Function);
    proper.fold((0, 0), |(run, all), (_, hits)| {
        (run + usize::from(hits.has_run()), all + 1)
    })
}

impl Summary {
    pub fn of(world: &mut World) -> Self {
        let (binary, (functions_run, functions)) =
            (world.resource::<Binary>().clone(), coverage(world));
        let mut query = world.query::<(&Function, &Hits, &DynoStats)>();
        let executed = query.iter(world).filter_map(|(function, hits, stats)| {
            Some((
                Reverse(stats.get()?[Counter::Instructions]),
                function.id,
                hits.count,
            ))
        });
        let mut hottest: Vec<_> = executed.filter(|(count, ..)| count.0 > 0).collect();
        hottest.sort_unstable();
        let sites = &world.resource::<Plan>().sites;
        let promotions = sites
            .iter()
            .filter(|it| it.decision.is_promoted())
            .enumerate()
            .map(|(rank, it)| {
                let targets = it.decision.targets[..it.decision.promoted]
                    .iter()
                    .filter(|_| rank < PROMOTIONS);
                let names: Vec<_> = targets
                    .filter_map(|target| {
                        Some(binary.demangled(binary.function_at(target.address?)?.id))
                    })
                    .collect();
                let what = if it.site.kind == SiteKind::JumpTable {
                    format!("{} of a jump table", plural(names.len(), "case"))
                } else {
                    names.join(", ")
                };
                (
                    it.decision.saved(),
                    it.site.total(),
                    format!("{} -> {what}", binary.demangled(it.site.function)),
                )
            });
        Self {
            quality: ProfileQuality::of(world),
            counters: Counters::clone(world.resource::<Totals>()),
            functions,
            functions_run,
            hottest: hottest
                .into_iter()
                .take(HOTTEST)
                .map(|(count, id, hits)| (count.0, hits, binary.demangled(id).into_owned()))
                .collect(),
            sites: sites.len(),
            promotions: promotions.collect(),
            binary,
        }
    }
}

pub fn text(summaries: &mut [Summary]) -> String {
    summaries.sort_by_key(|summary| Reverse(summary.counters[Counter::Instructions]));
    let Some(first) = summaries.first() else {
        return "No binary was analysed.\n".to_owned();
    };
    let (quality, totals) = (
        &first.quality,
        summaries.iter().map(|it| &it.counters).sum::<Counters>(),
    );
    let (instructions, ran) = (
        totals[Counter::Instructions],
        if quality.estimated { "seen" } else { "ran" },
    );
    let coverage =
        |it: &Summary| format!("{} of {}", number(it.functions_run), number(it.functions));
    let title = format!(
        "{} ({})",
        paint(HEADING, &clean(&first.binary.file_name())),
        first.binary.architecture().label()
    );
    let mut out = match summaries.len() {
        1 if quality.has_profile() => format!("{title}: {} functions {ran}\n", coverage(first)),
        1 => {
            return format!(
                "{title}: {} functions\n{}",
                number(first.functions),
                quality.describe()
            );
        }
        count => {
            let row = |it: &Summary| {
                let own = it.counters[Counter::Instructions];
                [
                    number(own),
                    percent(own, instructions),
                    coverage(it),
                    it.binary.path().display().to_string(),
                ]
            };
            let table = Table::new(&[
                &quality.label("instructions"),
                "share",
                &format!("functions {ran}"),
                "<binary",
            ]);
            format!(
                "{}\n{}\n",
                paint(HEADING, &format!("{count} binaries")),
                table.with_rows(summaries.iter().take(HOTTEST).map(row))
            )
        }
    };
    let pair = |counters: [Counter; 2]| {
        counters
            .into_iter()
            .flat_map(|counter| [number(totals[counter]), counter.label().to_owned()])
    };
    out += &format!(
        "{}\n{}\n",
        quality.describe(),
        Table::new(&["", "<", "", "<"]).with_rows(COUNTERS.map(pair))
    );
    let place = |summary: &Summary| {
        if summaries.len() > 1 {
            format!("{}: ", summary.binary.file_name())
        } else {
            String::new()
        }
    };
    let mut hottest: Vec<_> = summaries
        .iter()
        .flat_map(|it| it.hottest.iter().map(move |function| (function, it)))
        .collect();
    hottest.sort_by_key(|(function, _)| Reverse(function.0));
    let mut table = Table::new(&[&quality.label("instructions"), "share", "hits", "<function"]);
    let mut rest = instructions;
    for ((count, hits, name), summary) in hottest.into_iter().take(HOTTEST) {
        table.row([
            number(*count),
            percent(*count, instructions),
            known(*hits),
            shortened(&(place(summary) + name), NAME_LENGTH),
        ]);
        rest = rest.saturating_sub(*count);
    }
    out += &table
        .with_rows((rest > 0).then(|| {
            [
                number(rest),
                percent(rest, instructions),
                String::new(),
                "[all others]".to_owned(),
            ]
        }))
        .to_string();
    let mut promotions: Vec<_> = summaries
        .iter()
        .flat_map(|it| it.promotions.iter().map(move |site| (site, it)))
        .collect();
    promotions.sort_by_key(|(site, _)| Reverse(site.0));
    if !promotions.is_empty() {
        let heading = format!(
            "<worth promoting ({} of {} indirect sites)",
            number(promotions.len()),
            number(summaries.iter().map(|it| it.sites).sum::<usize>())
        );
        let rows = promotions
            .iter()
            .take(PROMOTIONS)
            .map(|((saved, total, what), it)| {
                [
                    number(*saved),
                    percent(*saved, *total),
                    shortened(&(place(it) + what), NAME_LENGTH),
                ]
            });
        out += &format!(
            "\n{}",
            Table::new(&["made direct", "of site", &heading]).with_rows(rows)
        );
    }
    out
}

pub fn json(summaries: &[Summary]) -> Value {
    let binary = |it: &Summary| {
        let hottest = it.hottest.iter().map(
            |(instructions, hits, name)| json!({"demangled": name, "instructions": instructions, "hit_count": hits}),
        );
        json!({
            "path": it.binary.path().to_string_lossy(),
            "binary_id": it.binary.id(),
            "architecture": it.binary.architecture().label(),
            "profile": it.quality,
            "functions": it.functions,
            "functions_run": it.quality.has_profile().then_some(it.functions_run),
            "counters": it.quality.has_profile().then(|| counters_json(&it.counters)),
            "hottest": hottest.collect::<Value>(),
            "promoted_sites": it.promotions.len(),
        })
    };
    summaries.iter().map(binary).collect()
}
