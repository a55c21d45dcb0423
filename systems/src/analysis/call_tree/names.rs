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
    let mut binaries_by_name: FxHashMap<&str, Vec<&str>> = FxHashMap::default();
    for (function, name) in functions.iter().zip(&plain_names) {
        binaries_by_name
            .entry(name)
            .or_default()
            .push(&function.binary_id);
    }

    let mut names = Vec::with_capacity(functions.len());
    for (function, name) in functions.iter().zip(plain_names) {
        let binaries = &binaries_by_name[name];
        names.push(match &function.code {
            Some((binary, code)) if binaries.len() > 1 && code.kind == FunctionKind::Function => {
                let in_same_binary = binaries.iter().filter(|id| **id == &*function.binary_id);
                if in_same_binary.count() > 1 {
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
