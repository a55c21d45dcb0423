//! Turns C++ and Rust symbols into the names that their source uses.

mod bare_name;
mod itanium;

use std::fmt::{self, Write};

pub use self::bare_name::{bare_name, is_spelling_of};
use crate::core::limits;

/// Demangles a symbol, and keeps a suffix such as a version or `@PLT`.
///
/// Returns `None` for a name that is not mangled, is malformed, or is past a limit.
pub fn demangle(name: &str) -> Option<String> {
    if !name.starts_with("_Z") && !name.starts_with("_R") {
        return None;
    }

    let suffix_start = memchr::memchr(b'@', name.as_bytes()).unwrap_or(name.len());
    let (mangled, suffix) = name.split_at(suffix_start);
    let demangled = if looks_like_rust(mangled)
        && let Ok(rust_name) = rustc_demangle::try_demangle(mangled)
    {
        write_bounded(|out| write!(out, "{rust_name:#}"))
    } else {
        itanium::demangle(mangled)
    };
    Some(demangled? + suffix)
}

pub fn is_rust_symbol(name: &str) -> bool {
    (name.starts_with("_ZN") || name.starts_with("_R")) && looks_like_rust(name)
}

/// Rust's legacy scheme is C++'s with a hash as the last component: `17h`, 16 digits, then `E`.
fn looks_like_rust(name: &str) -> bool {
    const HASH_PREFIX: &[u8] = b"17h";
    const HASH_LENGTH: usize = HASH_PREFIX.len() + 16;

    if name.starts_with("_R") {
        return true;
    }
    let bytes = name.as_bytes();
    memchr::memchr_iter(b'h', bytes).any(|position| {
        let hash = &bytes[(position + 1).saturating_sub(HASH_PREFIX.len())..];
        hash.get(HASH_LENGTH) == Some(&b'E') && hash.starts_with(HASH_PREFIX)
    })
}

/// Collects what `write` writes, unless that is longer than a name may be.
fn write_bounded(write: impl FnOnce(&mut BoundedString) -> fmt::Result) -> Option<String> {
    let mut out = BoundedString(String::with_capacity(1024));
    write(&mut out).ok()?;
    // A copy of the exact size is cheaper than shrinking the buffer.
    Some(out.0.as_str().to_owned())
}

/// Fails once it is too long for a name, since back-references let a short name expand
/// exponentially.
struct BoundedString(String);

impl Write for BoundedString {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.0.push_str(text);
        if self.0.len() > limits::NAME_LENGTH {
            Err(fmt::Error)
        } else {
            Ok(())
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Expected values are those of `c++filt`, without Rust's hash.
    #[test]
    fn demangles_both_languages_and_keeps_suffixes() {
        let cases = [
            ("_ZNK5Shape4areaEv", "Shape::area() const"),
            ("_ZdlPv@PLT", "operator delete(void*)@PLT"),
            ("_Z1fi.cold", "f(int) [clone .cold]"),
            ("_ZN4core3fmt5write17h0123456789abcdefE", "core::fmt::write"),
        ];
        for (name, expected) in cases {
            assert_eq!(demangle(name).as_deref(), Some(expected), "{name}");
        }
        assert_eq!(demangle("main"), None);
    }

    /// Each `S_` or `C1` repeats a long name, so the whole would take gigabytes.
    #[test]
    fn a_name_that_expands_past_the_limit_is_left_mangled() {
        let source_name = format!("100000{}", "a".repeat(100_000));
        let substitutions = "S_".repeat(50_000);
        let constructors = "C1".repeat(50_000);
        assert_eq!(demangle(&format!("_Z1f{source_name}{substitutions}")), None);
        assert_eq!(demangle(&format!("_ZN{source_name}{constructors}Ev")), None);
    }

    #[test]
    fn deep_nesting_is_left_mangled() {
        let pointers = "P".repeat(100_000);
        assert_eq!(demangle(&format!("_Z1f{pointers}i")), None);

        let constructors = "C1".repeat(100_000);
        assert_eq!(demangle(&format!("_ZN1a{constructors}IXT_EEEv")), None);
    }
}
