//! The function on the call paths that a text means, and the paths that lead through it.

use std::borrow::Cow;

use anyhow::{Result, bail};
use dynoscope_schemas::tables::FunctionRow;
use dynoscope_systems::core::counts::total;
use dynoscope_systems::tables::Wanted;
use rustc_hash::{FxHashMap, FxHashSet};

use super::CallPaths;
use super::outline::Outliner;
use crate::answers::finding::{self, Found};
use crate::answers::naming::FunctionKeys;
use crate::results::{FunctionExt, Functions, Results};

/// A function and its callees.
pub struct Scope {
    pub function: FunctionKeys<'static>,
    /// For each node, whether it lies in or below the function.
    pub nodes: Vec<bool>,
    pub spent: i64,
}

impl Scope {
    /// The part of `functions` that [`choose_function`] reads.
    pub fn functions() -> Wanted {
        Functions::with_inclusive_costs().without(Functions::counter_columns())
    }

    pub fn of(results: &Results, paths: &CallPaths, text: &str) -> Result<Self> {
        let outliner = Outliner::new(paths);
        let name = choose_function(results, paths, &outliner.names, text)?;
        let nodes = outliner.nodes_under(name);
        let inside = paths.nodes.iter().zip(&nodes).filter(|(_, is_in)| **is_in);
        Ok(Self {
            function: paths
                .keys_by_name(results)
                .of(outliner.names[name])
                .into_owned(),
            spent: total(inside.map(|(node, _)| node.self_cost)),
            nodes,
        })
    }
}

/// A position in `names`. Inlined functions and labels have only a name, and the others a row in
/// `functions` too.
pub fn choose_function(
    results: &Results,
    paths: &CallPaths,
    names: &[&str],
    text: &str,
) -> Result<usize> {
    let binaries = if results.has::<FunctionRow>() {
        Functions::read_all(results)?
    } else {
        Vec::new()
    };
    let by_row = finding::in_tables(&binaries, text);
    let by_name = finding::in_names(names, text);
    let best = [
        by_row.as_ref().map(|found| found.0),
        by_name.as_ref().map(|found| found.0),
    ]
    .into_iter()
    .flatten()
    .min();

    let mut found: FxHashSet<Cow<str>> = FxHashSet::default();
    if let Some((fit, functions)) = by_row
        && Some(fit) == best
    {
        let called: FxHashMap<_, &str> = paths
            .functions
            .iter()
            .map(|function| ((function.binary, function.address), function.name))
            .collect();
        for Found { functions, row } in functions {
            let name = called.get(&(
                results.binary_index(&functions.binary.id),
                Some(row.address),
            ));
            // A function that is on no path may still be inlined on some.
            found.insert(name.map_or_else(|| row.plain_name(), |name| Cow::Borrowed(name)));
        }
    }
    if let Some((fit, names)) = by_name
        && Some(fit) == best
    {
        found.extend(names.into_iter().map(Cow::Borrowed));
    }
    let positions: Vec<usize> = (0..names.len())
        .filter(|position| found.contains(names[*position]))
        .collect();

    match positions[..] {
        [only] => Ok(only),
        [] => bail!(
            "no function that cost anything matches `{text}`; give a part of its name, or list them all with `tree` and `--min-share 0`"
        ),
        _ => Err(finding::ambiguity(
            text,
            positions
                .iter()
                .map(|position| (None, names[*position].into())),
        )),
    }
}
