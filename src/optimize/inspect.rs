//! Reads from a binary how it was built.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use dynoscope_schemas::FunctionKind;
use dynoscope_systems::binary::{Binary, Compiler, DebugSearch};
use dynoscope_systems::core::file::Input;
use dynoscope_systems::core::{Error, Result};

use super::flags::Symbols;

pub fn open(path: &Path) -> Result<Binary> {
    Binary::open(&Input::from(path), DebugSearch::default())
}

/// The real path of the file that `--binary` names. For libtool's script, that of its program.
pub fn find_binary(path: &Path) -> Result<PathBuf> {
    let Some(real_path) = path.canonicalize().ok().filter(|path| path.is_file()) else {
        let remedy = "give --binary the file that the build makes, from the current folder";
        return Err(Error::in_file(path, "there is no such program", remedy));
    };
    let name = real_path.file_name().unwrap_or_default();
    let behind_script = real_path.with_file_name(".libs").join(name);
    match open(path) {
        Ok(_) => Ok(real_path),
        Err(_) if open(&behind_script).is_ok() => Ok(behind_script),
        Err(error) => Err(error),
    }
}

pub fn compiler_of(binary: &Binary, chosen: Option<Compiler>) -> Result<Compiler> {
    chosen.or(Compiler::of(binary)).ok_or_else(|| {
        let cause = "its .comment section names none of clang, gcc and rustc";
        Error::in_file(
            binary.path(),
            cause,
            "if one of them built it, give --compiler",
        )
    })
}

/// Symbols are changed only where different functions share one. Copies of a header's function are
/// mostly of one size, and can share a profile.
pub fn symbols_needed_by(binary: &Binary) -> Symbols {
    let functions = binary.functions().iter();
    let mut sizes = HashMap::new();
    for function in functions.filter(|function| function.kind == FunctionKind::Function) {
        let name = binary.name(function.id);
        let is_unique_already = name.contains(".__uniq.");
        if is_unique_already || *sizes.entry(name).or_insert(function.size) != function.size {
            return Symbols::Unique;
        }
    }
    Symbols::AsUsual
}

pub fn require_symbols(binary: &Binary) -> Result<()> {
    if binary.is_stripped() {
        let cause = "the build strips it of the debug information that a profile needs";
        let remedy = "give --binary and the workload the file from before that step";
        return Err(Error::in_file(binary.path(), cause, remedy));
    }
    Ok(())
}
