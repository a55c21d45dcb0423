//! The layers of `docs/architecture.md` hold: imports run one way, and never in a circle.

mod concerns;
mod imports;

use std::collections::{BTreeMap, BTreeSet};

use self::imports::{Import, ItemPath};
use crate::support::repository;

/// Each layer may use only those before it.
const SYSTEMS_LAYERS: &[&str] = &[
    "core",
    "tables",
    "isa",
    "binary",
    "code",
    "profile",
    "bolt_model",
    "resolve",
    "cfg",
    "count",
    "analysis",
    "matching",
    "bolt",
    "emit",
    "run",
];

const COMMAND_LINE_LAYERS: &[&str] = &[
    "allocator",
    "api",
    "extensions",
    "render",
    "results",
    "answers",
    "report",
    "console",
    "invocation",
    "output_file",
    "record",
    "optimize",
    "args",
    "bus_error",
    "commands",
    "dispatch",
    "library",
    "prelude",
];

#[test]
fn a_layer_imports_only_earlier_layers() {
    for (folder, layers) in [
        ("systems/src", SYSTEMS_LAYERS),
        ("src", COMMAND_LINE_LAYERS),
    ] {
        let imports = imports::of_crate(&repository(folder));
        assert!(!imports.is_empty());

        let backward = backward_imports(&imports, layers);
        assert!(backward.is_empty(), "in {folder}: {backward:#?}");
    }
}

#[test]
fn no_modules_import_each_other() {
    for folder in ["recorder/src", "schemas/src", "systems/src", "src"] {
        let circular = modules_in_circles(&imports::of_crate(&repository(folder)));
        assert!(circular.is_empty(), "in {folder}: {circular:#?}");
    }
}

#[test]
fn a_backward_import_and_a_circle_are_noticed() {
    let read_module = |module: &ItemPath| {
        let text = match module.join("/").as_str() {
            "" => "mod low; mod high;",
            "low" => "fn call() { crate::high::run() }",
            "high" => "mod a; mod b; mod c; mod d;",
            "high/a" => "use super::b::B;",
            "high/b" => "use super::{c::C, d};",
            "high/c" => "use crate::high::a::*;",
            _ => "",
        };
        text.to_owned()
    };
    let imports = imports::of_modules(&read_module);

    let backward = backward_imports(&imports, &["low", "high"]);
    assert_eq!(backward, ["low uses high::run"]);
    let circular = modules_in_circles(&imports);
    assert_eq!(circular, ["high::a", "high::b", "high::c"]);
}

/// What the crate's root defines or re-exports is above every layer but the last.
fn backward_imports(imports: &BTreeSet<Import>, layers: &[&str]) -> Vec<String> {
    let position = |name: &String| layers.iter().position(|layer| layer == name);

    let mut backward = Vec::new();
    for Import { from, to } in imports {
        let Some(importer) = from.first() else {
            continue;
        };
        let importer = position(importer).unwrap_or_else(|| panic!("list the layer {importer}"));
        let imported = to.first().and_then(position).unwrap_or(layers.len() - 1);
        if imported > importer {
            backward.push(format!("{} uses {}", from.join("::"), to.join("::")));
        }
    }
    backward
}

/// The modules that depend on themselves through their siblings. A folder counts as a whole.
fn modules_in_circles(imports: &BTreeSet<Import>) -> Vec<String> {
    let mut uses: BTreeMap<String, BTreeSet<String>> = BTreeMap::new();
    for Import { from, to } in imports {
        if let Some(fork) = from.iter().zip(to).position(|(left, right)| left != right) {
            let importer = from[..=fork].join("::");
            uses.entry(importer)
                .or_default()
                .insert(to[..=fork].join("::"));
        }
    }
    let modules = uses.keys().filter(|module| reaches_itself(module, &uses));
    modules.cloned().collect()
}

fn reaches_itself(start: &String, uses: &BTreeMap<String, BTreeSet<String>>) -> bool {
    let mut reached = BTreeSet::new();
    let mut pending = vec![start];
    while let Some(module) = pending.pop() {
        for used in uses.get(module).into_iter().flatten() {
            if reached.insert(used) {
                pending.push(used);
            }
        }
    }
    reached.contains(start)
}
