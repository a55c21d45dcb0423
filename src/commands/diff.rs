//! `dynoscope diff`.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::process::ExitCode;
use std::sync::LazyLock;

use anyhow::{Result, bail};
use dynoscope_schemas::{Counter, Counters};
use regex::Regex;
use serde_json::{Value, json};

use super::output_folder::{OutputFolder, file_name};
use crate::cli::Console;
use crate::cli::args::DiffArgs;
use crate::render::{HEADING, Table, change, markdown, number, paint, signed};

const GATE_TRIPPED: u8 = 3;

/// One folder's totals, and what they rest on.
struct Side<'a> {
    folder: OutputFolder<'a>,
    totals: Counters,
    /// Kind, event and period, in words.
    profile: String,
    is_estimated: bool,
    unknown_functions: i64,
}

/// A function on one side or both. `None` where it does not exist.
struct Pair {
    name: String,
    old: Option<i64>,
    new: Option<i64>,
}

impl Pair {
    fn difference(&self) -> i64 {
        self.new.unwrap_or(0).saturating_sub(self.old.unwrap_or(0))
    }
}

pub fn run(args: &DiffArgs, console: &Console) -> Result<ExitCode> {
    let (old, new) = (Side::open(&args.old_dir)?, Side::open(&args.new_dir)?);
    let mut warnings = Vec::new();
    if old.profile != new.profile {
        warnings.push(format!(
            "the profiles are not comparable: the old is {}, the new is {}",
            old.profile, new.profile
        ));
    }
    if old.unknown_functions != new.unknown_functions {
        warnings.push(format!(
            "functions with unknown counts are left out: {} of the old, {} of the new",
            old.unknown_functions, new.unknown_functions
        ));
    }
    warnings.iter().for_each(|warning| console.warn(warning));
    let is_tripped = |(counter, limit): &&(Counter, f64)| {
        100.0 * new.totals[*counter].saturating_sub(old.totals[*counter]) as f64
            > limit * old.totals[*counter] as f64
    };
    let tripped: Vec<_> = args.fail_above.iter().filter(is_tripped).collect();
    let key = args
        .sort_by
        .or(tripped.first().map(|(counter, _)| *counter))
        .unwrap_or(Counter::Instructions);
    let mut pairs = pair_up(&old, &new, key)?;
    pairs.sort_by_key(|pair| Reverse((pair.difference().unsigned_abs(), pair.difference())));
    let (added, gone): (Vec<_>, Vec<_>) = (
        pairs.iter().filter(|it| it.old.is_none()).collect(),
        pairs.iter().filter(|it| it.new.is_none()).collect(),
    );
    let changed: Vec<_> = pairs.iter().filter(|pair| pair.difference() != 0).collect();
    if console.json {
        let counters: Value = old
            .totals
            .iter()
            .map(|(it, value)| {
                (
                    it.label(),
                    json!({"old": value, "new": new.totals[it], "change": new.totals[it].saturating_sub(value)}),
                )
            })
            .collect();
        let function = |it: &&Pair| json!({"name": it.name, "old": it.old, "new": it.new, "change": it.difference()});
        console.print_json(&json!({
            "counters": counters, "estimated": old.is_estimated || new.is_estimated, "sorted_by": key.label(),
            "functions": changed.iter().map(function).collect::<Value>(),
            "added": added.iter().map(|it| &*it.name).collect::<Value>(), "gone": gone.iter().map(|it| &*it.name).collect::<Value>(),
            "tripped": tripped.iter().map(|(counter, _)| counter.label()).collect::<Value>(), "warnings": warnings,
        }))?;
    } else {
        let figures = |old: i64, new: i64| {
            [
                number(old),
                number(new),
                signed(new.saturating_sub(old)),
                change(old, new),
            ]
        };
        let headings = |name| Table::new(&["old", "new", "change", "", name]);
        let counters = old.totals.iter().map(|(it, value)| {
            figures(value, new.totals[it])
                .into_iter()
                .chain([it.label().to_owned()])
        });
        let functions = |pairs: &[&Pair]| {
            let row = |it: &&Pair| {
                figures(it.old.unwrap_or(0), it.new.unwrap_or(0))
                    .into_iter()
                    .chain([it.name.clone()])
            };
            headings("<function").with_rows(pairs.iter().take(args.top).map(row))
        };
        let mut sections = vec![(
            format!(
                "Counters{}",
                if old.is_estimated || new.is_estimated {
                    " (estimated)"
                } else {
                    ""
                }
            ),
            headings("<counter").with_rows(counters),
        )];
        for (title, pairs) in [
            (format!("Functions whose {} changed", key.label()), &changed),
            ("Functions added".to_owned(), &added),
            ("Functions gone".to_owned(), &gone),
        ] {
            sections.extend((!pairs.is_empty()).then(|| {
                (
                    format!("{title}: {}", number(pairs.len())),
                    functions(pairs),
                )
            }));
        }
        let verdict = |(counter, limit): &&(Counter, f64)| {
            format!(
                "Gate tripped: {} {}, over the limit of {limit}%",
                counter.label(),
                change(old.totals[*counter], new.totals[*counter])
            )
        };
        let mut parts: Vec<String> = Vec::new();
        if args.markdown {
            parts.extend(
                tripped
                    .iter()
                    .map(|gate| format!("**{}**\n", markdown(&verdict(gate)))),
            );
            parts.extend(
                warnings
                    .iter()
                    .map(|warning| format!("> Warning: {}\n", markdown(warning))),
            );
            parts.extend(
                sections
                    .iter()
                    .map(|(title, table)| format!("### {title}\n\n{}", table.to_markdown())),
            );
        } else {
            parts.extend(
                sections
                    .iter()
                    .map(|(title, table)| format!("{}\n{table}", paint(HEADING, title))),
            );
            parts.extend(
                tripped
                    .iter()
                    .map(|gate| paint(crate::render::HOT, &verdict(gate)) + "\n"),
            );
        }
        // A gate must hold even if nobody reads to the end.
        console.print(&parts.join("\n")).or_else(|error| {
            if tripped.is_empty() {
                Err(error)
            } else {
                Ok(())
            }
        })?;
    }
    Ok(if tripped.is_empty() {
        ExitCode::SUCCESS
    } else {
        ExitCode::from(GATE_TRIPPED)
    })
}

impl<'a> Side<'a> {
    fn open(path: &'a Path) -> Result<Self> {
        let folder = OutputFolder::open(path)?;
        let (stats, profiles) = (
            folder.table("dyno_stats", &["counter", "value", "unknown_functions"])?,
            folder.table("profiles", &["kind", "event", "period"])?,
        );
        if profiles.rows() == 0 {
            bail!(
                "{}: it was made without a profile, so it has no counts; analyse again with -p",
                path.display()
            );
        }
        let (names, values, unknown) = (
            stats.texts("counter")?,
            stats.numbers("value")?,
            stats.numbers("unknown_functions")?,
        );
        let (mut totals, mut unknown_functions) = (Counters::default(), 0_i64);
        for (row, counter) in
            (0..stats.rows()).filter_map(|row| Some((row, Counter::from_label(names.text(row))?)))
        {
            totals.add(counter, values.int(row).unwrap_or(0));
            unknown_functions = unknown_functions.saturating_add(
                unknown
                    .int(row)
                    .filter(|_| counter == Counter::Instructions)
                    .unwrap_or(0),
            );
        }
        let (kind, periods) = (profiles.texts("kind")?.text(0), profiles.numbers("period")?);
        let is_estimated = kind != "exact";
        let event = profiles
            .texts("event")?
            .get(0)
            .filter(|_| is_estimated)
            .map(|event| format!(" of {event}"));
        // In frequency mode the mean period varies a little from run to run.
        let period = (0..profiles.rows())
            .filter_map(|row| periods.int(row))
            .min()
            .map(|period| format!(" at a period of about {:.1e}", period as f64));
        let profile = format!(
            "{}{}{}",
            kind.replace('_', " "),
            event.unwrap_or_default(),
            period.unwrap_or_default()
        );
        Ok(Self {
            folder,
            totals,
            profile,
            is_estimated,
            unknown_functions,
        })
    }

    /// Each function's name, without what changes between builds; its file; and its count, if known.
    fn functions(
        &self,
        key: Counter,
        names_binary: bool,
    ) -> Result<Vec<(String, String, Option<i64>)>> {
        static SUFFIX: LazyLock<Option<Regex>> = LazyLock::new(|| {
            Regex::new(r" \[clone [^\]]*\]|(\.(llvm|constprop|isra|part|lto_priv|__uniq|cold|org|localalias|specialized|argprom|argelim)(\.[0-9a-f]+)*)+$").ok()
        });
        let table = self.folder.table(
            "functions",
            &[
                "demangled",
                "kind",
                "state",
                "symbol_file",
                "file",
                key.label(),
            ],
        )?;
        let (ids, names, kinds) = (
            table.texts("binary_id")?,
            table.texts("demangled")?,
            table.texts("kind")?,
        );
        let (symbol_files, files, values) = (
            table.texts("symbol_file")?,
            table.texts("file")?,
            table.numbers(key.label())?,
        );
        let states = table.texts("state")?;
        let function = |row: usize| {
            let name = SUFFIX.as_ref().map_or(names.text(row).into(), |suffix| {
                suffix.replace_all(names.text(row), "")
            });
            let binary = file_name(&self.folder.binaries[self.folder.position(ids.text(row))].1);
            let file = symbol_files
                .get(row)
                .filter(|file| !file.contains("ltrans") && !file.starts_with('<'))
                .or(files.get(row));
            (
                if names_binary {
                    format!("{binary}: {name}")
                } else {
                    name.into_owned()
                },
                file_name(file.unwrap_or_default()).to_owned(),
                values
                    .int(row)
                    .or((states.text(row) == "not_seen").then_some(0)),
            )
        };
        Ok((0..table.rows())
            .filter(|row| kinds.text(*row) != "cold_part")
            .map(function)
            .collect())
    }
}

/// Clones of a function add up. Namesakes are told apart by their files, where both sides name files.
fn pair_up(old: &Side, new: &Side, key: Counter) -> Result<Vec<Pair>> {
    // With several binaries, names carry their binary. One binary that each side alone has is taken to be renamed.
    let names_binary = old.folder.binaries.len().max(new.folder.binaries.len()) > 1;
    let mut sides = [
        old.functions(key, names_binary)?,
        new.functions(key, names_binary)?,
    ];
    let own_files = |side: &Side, other: &Side| {
        let names = |side: &Side| {
            side.folder
                .binaries
                .iter()
                .map(|(_, path)| file_name(path).to_owned())
                .collect::<BTreeSet<_>>()
        };
        names(side)
            .difference(&names(other))
            .cloned()
            .collect::<Vec<_>>()
    };
    if let ([before], [after], true) = (
        &own_files(old, new)[..],
        &own_files(new, old)[..],
        names_binary,
    ) {
        for (name, ..) in &mut sides[0] {
            if let Some(rest) = name.strip_prefix(&format!("{before}: ")) {
                *name = format!("{after}: {rest}");
            }
        }
    }
    let mut by_name: BTreeMap<&str, [BTreeMap<&str, i64>; 2]> = BTreeMap::new();
    for (side, (name, file, value)) in sides
        .iter()
        .enumerate()
        .flat_map(|(side, functions)| functions.iter().map(move |it| (side, it)))
    {
        let total = by_name.entry(name).or_default()[side]
            .entry(file)
            .or_default();
        *total = total.saturating_add(value.unwrap_or(0));
    }
    for (name, ..) in sides.iter().flatten().filter(|(.., value)| value.is_none()) {
        by_name.remove(name.as_str());
    }
    let mut pairs = Vec::new();
    for (name, [old, new]) in by_name {
        let files: BTreeSet<&str> = old.keys().chain(new.keys()).copied().collect();
        if old.len().max(new.len()) > 1
            && old
                .keys()
                .any(|file| !file.is_empty() && new.contains_key(file))
        {
            let label = |file: &str| {
                if file.is_empty() {
                    name.to_owned()
                } else {
                    format!("{name} ({file})")
                }
            };
            pairs.extend(files.into_iter().map(|file| Pair {
                name: label(file),
                old: old.get(file).copied(),
                new: new.get(file).copied(),
            }));
        } else {
            let sum =
                |side: &BTreeMap<&str, i64>| side.values().copied().reduce(i64::saturating_add);
            pairs.push(Pair {
                name: name.to_owned(),
                old: sum(&old),
                new: sum(&new),
            });
        }
    }
    Ok(pairs)
}
