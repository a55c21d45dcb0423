//! Has callgrind count only inside one function and what it calls.
//!
//! callgrind turns counting on or off each time that a function of a given name is entered. So no
//! such function may call another, and recursion must count as one entry.

use anyhow::{Result, bail};
use dynoscope_systems::binary::{Binary, DebugSearch};
use dynoscope_systems::core::diagnostics::some_of;
use dynoscope_systems::core::file::Input;
use dynoscope_systems::matching::clones::CloneFamily;

use crate::answers::finding::{self, Fit};
use crate::record::profiler::Profiler;
use crate::record::program::find_program;
use crate::render::clean;

pub fn options(profiler: &Profiler) -> Result<Vec<String>> {
    let Some(name) = profiler.only else {
        return Ok(Vec::new());
    };
    let mut options = vec![
        "--collect-atstart=no".to_owned(),
        "--skip-direct-rec=no".to_owned(),
    ];
    let patterns = match symbols_in_program(profiler, name)? {
        Some(symbols) => {
            options.push("--demangle=no".to_owned());
            symbols
        }
        // It may be in a library, or in a program that a script starts.
        None => vec![name.to_owned(), format!("{name}(*"), format!("{name}@*")],
    };
    let toggles = patterns
        .iter()
        .map(|name| format!("--toggle-collect={name}"));
    options.extend(toggles);
    Ok(options)
}

fn symbols_in_program(profiler: &Profiler, name: &str) -> Result<Option<Vec<String>>> {
    let program = profiler.command.first().and_then(|word| find_program(word));
    let opened = program.map(|path| Binary::open(&Input::from(path), DebugSearch::default()));
    let Some(Ok(binary)) = opened else {
        return Ok(None);
    };

    // A part of a name here may be the whole name of a function in a library.
    let whole_name = finding::in_binary(&binary, name).filter(|(fit, _)| *fit < Fit::PartOfName);
    let found = whole_name
        .map(|(_, functions)| functions)
        .unwrap_or_default();
    let mut families = CloneFamily::all_of(&binary, &found);
    if families.len() > 1 {
        let names = some_of(
            families
                .iter()
                .map(|family| binary.demangled(family.members[0])),
        );
        bail!("`{name}` names several functions: {names}; give --only one of them in full");
    }
    let Some(mut family) = families.pop() else {
        return Ok(None);
    };
    let names_a_clone = name.contains('.') && binary.name(found[0]) == name;
    if names_a_clone {
        family.members = found;
    }

    let (outer, inner) = family.split_by_calls(&binary);
    if !inner.is_empty() {
        let names = some_of(inner.iter().map(|id| binary.name(*id)));
        (profiler.announce)(&format!(
            "The compiler split {} off `{name}`. That counts only when it is called from there; \
             if the rest was inlined, give --only that symbol.\n",
            clean(&names)
        ));
    }
    let symbols = outer
        .iter()
        .flat_map(|id| binary.aliases(*id).chain([binary.name(*id)]));
    Ok(Some(symbols.map(String::from).collect()))
}
