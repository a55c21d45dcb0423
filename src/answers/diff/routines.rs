//! Finds routines that the C library picked for one run and not for the other.
//!
//! It has a `memcpy` for each kind of processor, and valgrind shows it another than the real one.
//! Their counts differ severalfold, which says nothing of a change in the program.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use dynoscope_schemas::ProfileKind;
use dynoscope_systems::core::diagnostics::some_of;
use regex::Regex;

use super::build::ProfiledBuild;
use super::measure::Measure;
use super::scope::ComparedFunction;
use crate::results::FunctionExt;

/// The names that glibc gives to the variants of a routine.
static VARIANT: LazyLock<Regex> = LazyLock::new(|| {
    let kinds = "sse2|ssse3|sse4[12]?|avx|avx2|avx512|evex|evex512|erms|fma|fma4|f?xsavec?\
                 |generic|simd|asimd|advsimd|sve|sve_zva64|zva64|mops|a64fx|thunderx2?|falkor|kunpeng|emag";
    Regex::new(&format!("^(__|_dl_runtime_)[a-z0-9_]+_({kinds})(_|$)")).expect("a valid pattern")
});

const C_LIBRARIES: [&str; 3] = ["libc.so", "libm.so", "ld-linux"];

/// A sentence, if gates on these measures cannot be judged.
pub(super) fn unlike_routines(
    old: &ProfiledBuild,
    new: &ProfiledBuild,
    measures: &[Measure],
) -> Option<String> {
    if old.sampling.kind != ProfileKind::Exact || !old.machine.is_unlike(&new.machine) {
        return None;
    }
    let has_callees = measures.contains(&Measure::InclusiveCost);
    let [of_old, of_new] = [old, new].map(|build| picked_routines(build, has_callees));
    let unlike: Vec<_> = of_old.symmetric_difference(&of_new).collect();
    let cause = if old.machine.is_simulated == new.machine.is_simulated {
        "on unlike processors"
    } else {
        "by unlike recorders"
    };
    (!unlike.is_empty()).then(|| {
        format!(
            "the runs were counted {cause}, for which the C library picked other routines ({}); \
             record both alike, or compare only your own code with --binary",
            some_of(unlike.iter())
        )
    })
}

/// Without its debug file the library's variants have no names, so any function without one may be.
fn picked_routines<'a>(build: &'a ProfiledBuild, has_callees: bool) -> BTreeSet<&'a str> {
    let all = &build.functions.all;
    let in_scope: Vec<&ComparedFunction> = match &build.paths {
        Some(paths) if has_callees => {
            let positions: BTreeSet<usize> = paths.functions_in_scope().collect();
            positions
                .into_iter()
                .map(|position| &all[position])
                .collect()
        }
        None if has_callees => all.iter().collect(),
        _ => build.functions.in_scope().collect(),
    };
    let is_variant = |function: &ComparedFunction| {
        let file = build.results.binaries[function.binary].file_name();
        let is_in_c_library = C_LIBRARIES.iter().any(|library| file.starts_with(library));
        VARIANT.is_match(&function.name) || (is_in_c_library && function.name.starts_with("sub_"))
    };
    let ran = in_scope
        .into_iter()
        .filter(|function| function.row.has_run());
    ran.filter(|function| is_variant(function))
        .map(|function| &*function.name)
        .collect()
}
