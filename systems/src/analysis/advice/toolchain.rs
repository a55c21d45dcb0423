//! The language and the compiler that a remedy must be worded for.

use std::sync::Arc;

use crate::analysis::source::SourceFrame;
use crate::binary::{Binary, Compiler};

/// The language of a line.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Language {
    /// C.
    C,
    /// C++.
    Cpp,
    /// Rust.
    Rust,
    /// Go.
    Go,
    /// Any other, assembly included.
    Other,
}

impl Language {
    /// `is_in_cpp` decides for a header, which C and C++ name alike.
    #[doc(hidden)]
    pub fn of_file(path: &str, is_in_cpp: bool) -> Self {
        match path.rsplit('.').next().unwrap_or_default() {
            "rs" => Self::Rust,
            "go" => Self::Go,
            "h" | "inc" | "def" if is_in_cpp => Self::Cpp,
            "c" | "h" | "inc" | "def" | "y" | "l" => Self::C,
            "cc" | "cpp" | "cxx" | "c++" | "C" | "cppm" | "hh" | "hpp" | "hxx" | "inl" | "ipp"
            | "tcc" => Self::Cpp,
            _ => Self::Other,
        }
    }
}

/// What some code was written in and compiled with.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Toolchain {
    /// That of its line.
    pub language: Language,
    /// What its compiler says of itself: its name, its version, and for gcc its flags. Empty without
    /// debug information.
    pub producer: Arc<str>,
}

impl Toolchain {
    pub(super) fn of(binary: &Binary, line: Option<&SourceFrame>, producer: Arc<str>) -> Self {
        let has_parameters = line
            .and_then(SourceFrame::function)
            .is_some_and(|name| name.contains('('));
        let language = match line.map(SourceFrame::file) {
            Some(file) => Language::of_file(file, has_parameters || producer.contains("C++")),
            None => match Compiler::of(binary) {
                Some(Compiler::Rustc) => Language::Rust,
                Some(_) => Language::C,
                None => Language::Other,
            },
        };
        Self { language, producer }
    }

    /// The level of gcc's last `-O`, such as `2` or `s`. `None` for a compiler that does not say.
    pub fn gcc_level(&self) -> Option<&str> {
        let has_flags = self.producer.starts_with("GNU ") && self.producer.contains(" -");
        let mut levels = self
            .producer
            .split(' ')
            .filter_map(|flag| flag.strip_prefix("-O"));
        has_flags.then(|| levels.next_back().unwrap_or("0"))
    }
}
