//! `dynoscope tree`: call paths, top down or up from a function.

use anyhow::{Result, bail};
use dynoscope_systems::analysis::call_tree::CallTree;
use dynoscope_systems::analysis::call_tree::outline::{OutlineEntry, OutlineRow, Outliner};
use serde_json::{Value, json};

use super::folder;
use super::invocation::{Invocation, WholeRun};
use crate::args::{Subject, TreeArgs};
use crate::render::paths::PathCosts;
use crate::render::{ShortNames, TextTable, clean};

/// How many functions are offered when a name fits several.
const LISTED_MATCHES: usize = 20;

pub fn run(args: &TreeArgs, invocation: &Invocation) -> Result<()> {
    let WholeRun { world, quality } = match args.inputs.subject()? {
        Subject::Inputs(request) => {
            let worlds = invocation.analyze_together(*request, |engine, _| {
                engine.needs::<CallTree>();
                Ok(())
            })?;
            worlds.into_whole_run()
        }
        Subject::Folder(choice) => {
            folder::recall_whole_run(&choice, invocation.console, |_, _| Ok(()))?
        }
    };
    let tree = world.resource::<CallTree>();
    let outliner = Outliner::new(tree);

    let start = args
        .function
        .as_deref()
        .map(|wanted| choose_function(&outliner, wanted))
        .transpose()?;
    let min_share = args.min_share / 100.0;
    let mut rows = if args.callers {
        outliner.callers(start, min_share)
    } else {
        outliner.top_down(start, min_share)
    };

    let paths = PathCosts::of(world);
    if invocation.console.json {
        return invocation.console.print_json(&json!({
            "nodes": rows.iter().map(|row| row_json(row, args.callers)).collect::<Value>(),
            "evidence": tree.evidence().label(),
            "paths": paths,
            "profile": quality,
        }));
    }

    // A sum of small branches that is itself small would only be clutter.
    let roots = rows.iter().filter(|row| row.depth == 0);
    let whole: f64 = roots.map(|root| root.inclusive_cost as f64).sum();
    rows.retain(|row| row.inclusive_cost as f64 >= whole * min_share);

    let table = table_of(&rows, &paths, args.callers);
    let source = quality
        .map(|quality| quality.describe_source())
        .unwrap_or_default();
    invocation.console.print(&format!(
        "{table}\n{source}{}",
        paths.describe(tree.evidence())
    ))
}

fn choose_function(outliner: &Outliner, wanted: &str) -> Result<usize> {
    let found = outliner.find(wanted);
    match found[..] {
        [only] => Ok(only),
        [] => bail!(
            "no function that cost anything matches `{wanted}`; `dynoscope tree --min-share 0` lists them"
        ),
        _ => {
            let mut candidates = String::new();
            for index in found.iter().take(LISTED_MATCHES) {
                candidates += &format!("\n  {}", clean(&outliner.names[*index]));
            }
            bail!(
                "`{wanted}` matches {} functions; give more of the name:{candidates}",
                found.len()
            )
        }
    }
}

/// Going up, a node's self cost is only where paths end, which means nothing.
fn row_json(row: &OutlineRow, goes_up: bool) -> Value {
    let mut json = json!({"depth": row.depth, "inclusive_cost": row.inclusive_cost});
    match row.entry {
        OutlineEntry::Function {
            name,
            is_inlined,
            is_recursive,
        } => {
            json["demangled"] = json!(name);
            json["self_cost"] = json!((!goes_up).then_some(row.self_cost));
            json["inlined"] = json!(is_inlined);
            json["recursive"] = json!(is_recursive);
        }
        OutlineEntry::Others(count) => json["others"] = json!(count),
    }
    json
}

fn table_of(rows: &[OutlineRow], paths: &PathCosts, goes_up: bool) -> TextTable {
    let names = ShortNames::of(rows.iter().filter_map(|row| match row.entry {
        OutlineEntry::Function { name, .. } => Some(name),
        OutlineEntry::Others(_) => None,
    }));
    let headings: &[&str] = if goes_up {
        &[&paths.heading(), "share", "<function, and its callers"]
    } else {
        &[
            &paths.heading(),
            "share",
            "self",
            "<function, and its callees",
        ]
    };

    let mut table = TextTable::new(headings);
    for (row, branch) in rows.iter().zip(branch_marks(rows)) {
        let mut cells = vec![
            paths.text(row.inclusive_cost),
            paths.share(row.inclusive_cost),
        ];
        if !goes_up {
            cells.push(
                Some(row.self_cost)
                    .filter(|cost| *cost > 0)
                    .map(|cost| paths.share(cost))
                    .unwrap_or_default(),
            );
        }
        cells.push(branch + &label_of(&row.entry, &names));
        table.row(cells);
    }
    table
}

fn label_of(entry: &OutlineEntry, names: &ShortNames) -> String {
    match *entry {
        OutlineEntry::Others(count) => format!("[{count} smaller]"),
        OutlineEntry::Function {
            name,
            is_recursive: true,
            ..
        } => format!("{} (recursive)", names.get(name)),
        OutlineEntry::Function {
            name,
            is_inlined: true,
            ..
        } => format!("{} (inlined)", names.get(name)),
        OutlineEntry::Function { name, .. } => names.get(name).to_owned(),
    }
}

/// The lines that lead to each row. An only child stays below its parent, so that long chains do
/// not run off the screen.
fn branch_marks(rows: &[OutlineRow]) -> Vec<String> {
    let mut has_later_sibling = vec![false; rows.len()];
    let mut is_seen_at_depth = Vec::new();
    for (index, row) in rows.iter().enumerate().rev() {
        is_seen_at_depth.resize(row.depth as usize + 1, false);
        has_later_sibling[index] = is_seen_at_depth[row.depth as usize];
        is_seen_at_depth[row.depth as usize] = true;
    }

    let mut marks = Vec::new();
    let mut margins: Vec<&str> = Vec::new();
    for (index, row) in rows.iter().enumerate() {
        let is_first = index == 0 || rows[index - 1].depth < row.depth;
        let (mark, margin) = match (has_later_sibling[index], is_first) {
            (true, _) => ("├ ", "│ "),
            (false, false) => ("└ ", "  "),
            (false, true) => ("", ""),
        };
        margins.truncate(row.depth as usize);
        marks.push(margins.concat() + mark);
        margins.push(margin);
    }
    marks
}
