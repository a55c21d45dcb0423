//! Has callgrind count only inside one function and what it calls.
//!
//! callgrind turns counting on or off each time that a function of a given name is entered. So no
//! such function may call another, and recursion must count as one entry.

use anyhow::Result;
use dynoscope_systems::core::diagnostics::some_of;

use crate::record::only;
use crate::record::profiler::Profiler;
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

        None => vec![name.to_owned(), format!("{name}(*"), format!("{name}@*")],
    };
    let toggles = patterns
        .iter()
        .map(|name| format!("--toggle-collect={name}"));
    options.extend(toggles);
    Ok(options)
}

fn symbols_in_program(profiler: &Profiler, name: &str) -> Result<Option<Vec<String>>> {
    let Some((binary, family)) = only::in_program(profiler)? else {
        return Ok(None);
    };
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
