//! Finds the function that `--only` names.

use anyhow::Result;
use dynoscope_schemas::FunctionId;
use dynoscope_systems::binary::{Binary, DebugSearch};
use dynoscope_systems::core::file::Input;
use dynoscope_systems::matching::clones::CloneFamily;

use super::profiler::Profiler;
use super::program::find_program;
use crate::answers::finding::{self, Fit};

/// The command's own program and the function in it, if it is there. Otherwise it may be in a
/// library, or in a program that a script starts.
pub fn in_program(profiler: &Profiler) -> Result<Option<(Binary, CloneFamily)>> {
    let (Some(name), Some(program)) = (
        profiler.only,
        profiler.command.first().and_then(|word| find_program(word)),
    ) else {
        return Ok(None);
    };
    let path = program.canonicalize().unwrap_or(program);
    if profiler
        .process
        .is_some_and(|pattern| !pattern.is_match(&path.to_string_lossy()))
    {
        return Ok(None);
    }
    let Ok(binary) = Binary::open(&Input::from(path), DebugSearch::default()) else {
        return Ok(None);
    };

    let mut families = families_named(&binary, name);
    if families.len() > 1 {
        let named = families.iter().map(|family| {
            let first = family.members[0];
            (
                Some(binary.function(first).address),
                binary.demangled(first),
            )
        });
        return Err(finding::ambiguity(name, named));
    }
    Ok(families.pop().map(|family| (binary, family)))
}

/// With their clones.
#[cfg(target_arch = "x86_64")]
pub fn functions_named(binary: &Binary, name: &str) -> Vec<FunctionId> {
    let families = families_named(binary, name);
    families
        .into_iter()
        .flat_map(|family| family.members)
        .collect()
}

fn families_named(binary: &Binary, name: &str) -> Vec<CloneFamily> {
    // A part of a name here may be the whole name of a function in another binary.
    let whole_name = finding::in_binary(binary, name).filter(|(fit, _)| *fit < Fit::PartOfName);
    let found: Vec<FunctionId> = whole_name
        .map(|(_, functions)| functions)
        .unwrap_or_default();
    match found.first() {
        None => Vec::new(),
        Some(clone) if name.contains('.') && binary.name(*clone) == name => {
            vec![CloneFamily { members: found }]
        }
        Some(_) => CloneFamily::all_of(binary, &found),
    }
}
