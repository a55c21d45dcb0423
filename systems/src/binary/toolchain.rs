//! Which compiler and linker made a binary, from the marks that they leave in it.

use std::path::Path;

use memchr::memmem;

use super::{Binary, Image};
use crate::core::file::Input;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Compiler {
    Clang,
    Gcc,
    Rustc,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Linker {
    GnuLd,
    Gold,
    Lld,
    Mold,
}

impl Compiler {
    /// gcc is the last choice, since it compiled the start-up code of nearly every program.
    pub fn of(binary: &Binary) -> Option<Self> {
        let marks = [
            ("rustc version", Self::Rustc),
            ("clang version", Self::Clang),
            ("GCC: (", Self::Gcc),
        ];
        let found = marks.into_iter().find(|(mark, _)| has_mark(binary, mark));
        found.map(|(_, compiler)| compiler)
    }

    /// The 95 of "rustc version 1.95.0", if rustc made the binary.
    pub fn rustc_release(binary: &Binary) -> Option<u32> {
        let rest = after_mark(binary, "rustc version 1.")?;
        let digits = rest.split(|byte| *byte == b'.').next()?;
        str::from_utf8(digits).ok()?.parse().ok()
    }

    pub const fn name(self) -> &'static str {
        match self {
            Self::Clang => "clang",
            Self::Gcc => "gcc",
            Self::Rustc => "rustc",
        }
    }
}

impl Linker {
    /// GNU ld leaves no mark.
    pub fn of(binary: &Binary) -> Self {
        if has_mark(binary, " LLD ") {
            Self::Lld
        } else if has_mark(binary, "mold ") {
            Self::Mold
        } else if binary.image().section(".note.gnu.gold-version").is_some() {
            Self::Gold
        } else {
            Self::GnuLd
        }
    }

    pub const fn name(self) -> &'static str {
        match self {
            Self::GnuLd => "GNU ld",
            Self::Gold => "gold",
            Self::Lld => "lld",
            Self::Mold => "mold",
        }
    }
}

fn has_mark(binary: &Binary, mark: &str) -> bool {
    after_mark(binary, mark).is_some()
}

fn after_mark<'a>(binary: &'a Binary, mark: &str) -> Option<&'a [u8]> {
    let images = [binary.image(), binary.debug_image()];
    images.into_iter().find_map(|image| {
        let comment = image.data(image.section(".comment")?);
        Some(&comment[memmem::find(comment, mark.as_bytes())? + mark.len()..])
    })
}

/// Whether a program was built with AddressSanitizer or LeakSanitizer.
pub fn has_leak_sanitizer(program: &Path) -> bool {
    let Ok(image) = Image::open(&Input::from(program)) else {
        return false;
    };
    let mut tables = [".dynstr", ".strtab"]
        .into_iter()
        .filter_map(|name| image.section(name));
    tables.any(|table| {
        let has = |name: &str| memmem::find(image.data(table), name.as_bytes()).is_some();
        has("\0__asan_init\0") || has("\0__lsan_init\0")
    })
}
