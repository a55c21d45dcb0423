//! Names of functions and source files, shortened to keep the page small.

use dynoscope_systems::matching::folder::file_name;
use rustc_hash::FxHashMap;

use super::address::AddressInBinary;
use crate::render::shortened;

const MAX_NAME_LENGTH: usize = 240;

/// The full demangled name of the function that starts at each address.
pub type FunctionNameMap<'a> = FxHashMap<AddressInBinary, &'a str>;

pub fn short_name(name: &str) -> String {
    shortened(name, MAX_NAME_LENGTH)
}

/// For example, `main.c:12`.
pub fn source_label(path: &str, line: i64) -> String {
    format!("{}:{line}", short_name(file_name(path)))
}
