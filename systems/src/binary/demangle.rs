//! C++ and Rust symbols as their source spells them.

use std::fmt::{self, Write};

use cpp_demangle::{DemangleOptions, ParseOptions, Symbol};

use crate::limits;

/// `None` for a name that is not mangled, is malformed, or is past a limit. A version or `@PLT` is kept.
pub fn demangle(name: &str) -> Option<String> {
    if !name.starts_with("_Z") && !name.starts_with("_R") {
        return None;
    }
    let (mangled, suffix) = name.split_at(name.find('@').unwrap_or(name.len()));
    let mut out = Bounded(String::with_capacity(name.len() * 4));
    match looks_like_rust(mangled).then(|| rustc_demangle::try_demangle(mangled)) {
        Some(Ok(rust)) => write!(out, "{rust:#}").ok()?,
        _ => {
            let depth = limits::NESTING as u32;
            let symbol = Symbol::new_with_options(mangled, &ParseOptions::default().recursion_limit(depth)).ok()?;
            symbol.structured_demangle(&mut out, &DemangleOptions::new().recursion_limit(2 * depth)).ok()?;
        }
    }
    // A copy of the exact size is cheaper than shrinking the buffer.
    Some([&out.0, suffix].concat())
}

/// Rust's older scheme is C++'s with a hash as the last component.
fn looks_like_rust(name: &str) -> bool {
    let ends_in_hash = |(_, rest): (&str, &str)| rest.as_bytes().get(16) == Some(&b'E');
    name.starts_with("_R") || name.rsplit_once("17h").is_some_and(ends_in_hash)
}

/// Back-references let a short name expand exponentially.
struct Bounded(String);

impl Write for Bounded {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.0.push_str(text);
        if self.0.len() > limits::NAME_LENGTH { Err(fmt::Error) } else { Ok(()) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Expected values are those of `c++filt`, without Rust's hash.
    #[test]
    fn demangles_both_languages_and_keeps_suffixes() {
        assert_eq!(demangle("_ZNK5Shape4areaEv").unwrap(), "Shape::area() const");
        assert_eq!(demangle("_ZdlPv@PLT").unwrap(), "operator delete(void*)@PLT");
        assert_eq!(demangle("_Z1fi.cold").unwrap(), "f(int) [clone .cold]");
        assert_eq!(demangle("_ZN4core3fmt5write17h0123456789abcdefE").unwrap(), "core::fmt::write");
        assert_eq!(demangle("main"), None);
    }

    #[test]
    fn deep_nesting_is_left_mangled() {
        assert_eq!(demangle(&format!("_Z1f{}i", "P".repeat(100_000))), None);
    }
}
