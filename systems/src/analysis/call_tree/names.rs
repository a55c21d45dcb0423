//! Tells apart functions that share a name, as statics and `_start` do.

use std::borrow::Cow;

use dynoscope_schemas::FunctionKind;
use rayon::prelude::*;
use rustc_hash::FxHashMap;

use crate::analysis::call_graph::PathFunction;

/// Each function's name. A shared one gets its binary in brackets or, within one binary, its
/// address.
pub(super) fn distinct_names(functions: &[PathFunction]) -> Vec<Cow<'_, str>> {
    // Most of the work is demangling, which every core can share.
    let plain_names: Vec<&str> = functions.par_iter().map(PathFunction::name).collect();
    let mut in_run: FxHashMap<&str, usize> = FxHashMap::default();
    for name in &plain_names {
        *in_run.entry(name).or_default() += 1;
    }
    let named = || functions.iter().zip(plain_names.iter().copied());
    let mut in_binary: FxHashMap<(&str, &str), usize> = FxHashMap::default();
    for (function, name) in named().filter(|(_, name)| in_run[name] > 1) {
        *in_binary.entry((&function.binary_id, name)).or_default() += 1;
    }

    let mut names = Vec::with_capacity(functions.len());
    for (function, name) in named() {
        let namesakes = in_binary.get(&(&function.binary_id, name));
        names.push(match (&function.code, namesakes) {
            (Some((binary, code)), Some(&namesakes)) if code.kind == FunctionKind::Function => {
                if namesakes > 1 {
                    format!("{name} [{}]", code.address).into()
                } else {
                    format!("{name} [{}]", binary.file_name()).into()
                }
            }
            _ => name.into(),
        });
    }
    names
}
