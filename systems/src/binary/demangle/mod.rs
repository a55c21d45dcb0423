//! C++ and Rust symbols as their source spells them.

mod names;
mod parser;
mod text;
mod types;

use std::fmt::{self, Write};

use cpp_demangle::{DemangleOptions, ParseOptions, Symbol};

use crate::core::limits;

/// `None` for a name that is not mangled, is malformed, or is past a limit. A version or `@PLT` is kept.
pub fn demangle(name: &str) -> Option<String> {
    if !name.starts_with("_Z") && !name.starts_with("_R") {
        return None;
    }
    let (mangled, suffix) =
        name.split_at(memchr::memchr(b'@', name.as_bytes()).unwrap_or(name.len()));
    let demangled = match looks_like_rust(mangled).then(|| rustc_demangle::try_demangle(mangled)) {
        Some(Ok(rust)) => bounded(|out| write!(out, "{rust:#}")),
        _ => parser::demangle(mangled).or_else(|| any_cpp(mangled)),
    };
    Some(demangled? + suffix)
}

/// Knows the whole grammar, and is several times slower than [`parser`].
fn any_cpp(name: &str) -> Option<String> {
    let (name, depth) = (
        Some(name).filter(|it| it.len() <= limits::UNCOMMON_NAME_LENGTH)?,
        limits::NESTING as u32,
    );
    let symbol =
        Symbol::new_with_options(name, &ParseOptions::default().recursion_limit(depth)).ok()?;
    bounded(|out| {
        symbol.structured_demangle(out, &DemangleOptions::new().recursion_limit(2 * depth))
    })
}

/// Rust's older scheme is C++'s with a hash as the last component.
fn looks_like_rust(name: &str) -> bool {
    let ends_in_hash = |at: usize| {
        name.as_bytes().get(at + 19) == Some(&b'E') && name.as_bytes()[at..].starts_with(b"17h")
    };
    name.starts_with("_R")
        || memchr::memchr_iter(b'h', name.as_bytes()).any(|at| ends_in_hash(at.saturating_sub(2)))
}

fn bounded(write: impl FnOnce(&mut Bounded) -> fmt::Result) -> Option<String> {
    let mut out = Bounded(String::with_capacity(1024));
    // A copy of the exact size is cheaper than shrinking the buffer.
    write(&mut out).ok().map(|()| out.0.as_str().to_owned())
}

/// Back-references let a short name expand exponentially.
struct Bounded(String);

impl Write for Bounded {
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
        assert_eq!(
            demangle("_ZNK5Shape4areaEv").unwrap(),
            "Shape::area() const"
        );
        assert_eq!(
            demangle("_ZdlPv@PLT").unwrap(),
            "operator delete(void*)@PLT"
        );
        assert_eq!(demangle("_Z1fi.cold").unwrap(), "f(int) [clone .cold]");
        assert_eq!(
            demangle("_ZN4core3fmt5write17h0123456789abcdefE").unwrap(),
            "core::fmt::write"
        );
        assert_eq!(demangle("main"), None);
    }

    /// Expected values are those of `c++filt -i`.
    #[test]
    fn the_quick_parser_reads_each_common_form() {
        let cases = [
            (
                "_ZN1a1BC2IJiRKcEEEDpOT_",
                "a::B::B<int, char const&>(int&&, char const&)",
            ),
            ("_ZN1a4ListIiJEE4pushEOi", "a::List<int>::push(int&&)"),
            (
                "_ZNSt6vectorISsSaISsEE9push_backERKSs",
                "std::vector<std::string, std::allocator<std::string> >::push_back(std::string const&)",
            ),
            (
                "_ZNSsC1EPKc",
                "std::basic_string<char, std::char_traits<char>, std::allocator<char> >::basic_string(char const*)",
            ),
            (
                "_ZN12_GLOBAL__N_11S4nameB5cxx11Ev",
                "(anonymous namespace)::S::name[abi:cxx11]()",
            ),
            (
                "_Z1fPFviEM1AKFivERA3_A4_Kc",
                "f(void (*)(int), int (A::*)() const, char const (&) [3][4])",
            ),
            ("_Z1fILb1ELj3ELin2EL1E7EEvv", "void f<true, 3u, -2, (E)7>()"),
            (
                "_ZZ1fIiEvT_ENKUlPcE0_clES1_",
                "f<int>(int)::{lambda(char*)#2}::operator()(char*) const",
            ),
            (
                "_Z1gIZ1fIiEvT_EUlvE_EvS1_",
                "void g<f<int>(int)::{lambda()#1}>(f<int>(int)::{lambda()#1})",
            ),
            ("_ZlsI1AEbRT_i", "bool operator<< <A>(A&, int)"),
            ("_ZNKR1AcvPKcEv", "A::operator char const*() const &"),
            ("_ZThn8_N1AD0Ev", "non-virtual thunk to A::~A()"),
            ("_ZL1fv.isra.0.cold", "f() [clone .isra.0] [clone .cold]"),
        ];
        for (name, expected) in cases {
            assert_eq!(parser::demangle(name).as_deref(), Some(expected), "{name}");
        }
    }

    #[test]
    fn a_name_with_an_expression_goes_to_the_full_parser() {
        assert_eq!(parser::demangle("_Z1fIXadL_Z1gvEEEvv"), None);
        assert!(demangle("_Z1fIXadL_Z1gvEEEvv").is_some_and(|name| name.starts_with("void f<&")));
    }

    /// Each `S_` or `C1` repeats a long name, so the whole would take gigabytes.
    #[test]
    fn a_name_that_expands_past_the_limit_is_left_mangled() {
        let long = "a".repeat(100_000);
        assert_eq!(
            demangle(&format!("_Z1f100000{long}{}", "S_".repeat(50_000))),
            None
        );
        assert_eq!(
            demangle(&format!("_ZN100000{long}{}Ev", "C1".repeat(50_000))),
            None
        );
    }

    #[test]
    fn deep_nesting_is_left_mangled() {
        assert_eq!(demangle(&format!("_Z1f{}i", "P".repeat(100_000))), None);
        for components in [limits::UNCOMMON_NAME_LENGTH / 2 - 8, 100_000] {
            assert_eq!(
                demangle(&format!("_ZN1a{}IXT_EEEv", "C1".repeat(components))),
                None
            );
        }
    }
}
