//! The flags that are added to what each compiler gets.

use std::path::{Path, PathBuf};

use dynoscope_systems::binary::Compiler;
use dynoscope_systems::emit::order_file::OrderFormat;

use super::compiler_kind::CompilerKind;

pub const WRAPPERS_EXTENSION: &str = "wrappers";

pub fn is_own_wrapper(program: &Path) -> bool {
    let extension = program.parent().and_then(Path::extension);
    extension.is_some_and(|extension| extension == WRAPPERS_EXTENSION)
}

/// Lets a stable rustc take `-Z` flags. It also changes symbol names, so both builds have it.
pub const RUSTC_BOOTSTRAP: &str = "RUSTC_BOOTSTRAP";
/// These have LLVM repair the counts by flow, as it does for clang, and inline again the small
/// calls that were inlined before. `-overwrite-existing-weights` would undo the gain of promoting a
/// call.
const RUSTC_LLVM_FLAGS: [&str; 2] = [
    "-Cllvm-args=-sample-profile-use-profi",
    "-Cllvm-args=-sample-profile-inline-size",
];
/// Rust 1.98 renamed it.
const RUSTC_DEBUG_OPTION: [&str; 2] = ["debug-info-for-profiling", "debuginfo-for-profiling"];
pub const ORDER_EXTENSION: &str = "order";

/// What a rebuild is for.
#[derive(Clone)]
pub enum Purpose {
    Plain,
    Profiling(Symbols),
    Optimizing(Symbols, Guide),
}

/// How clang names `static` functions. Both builds must agree.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Symbols {
    AsUsual,
    /// Each gets a suffix, so that namesakes have a profile each.
    Unique,
}

/// The files that guide the optimized build, and who can read them.
#[derive(Clone)]
pub struct Guide {
    pub compiler: Compiler,
    pub gcc_version: Option<u32>,
    pub profile: PathBuf,
    pub order: Option<(OrderFormat, PathBuf)>,
}

pub struct BuildFlags {
    pub compile: Vec<String>,
    pub link: Vec<String>,
}

impl Purpose {
    pub fn is_profiling(&self) -> bool {
        matches!(self, Self::Profiling(_))
    }

    /// Whether such a compiler gets flags. Until the run is recorded, any may have made the hot code.
    pub fn concerns(&self, kind: &CompilerKind) -> bool {
        match self {
            Self::Plain => false,
            Self::Profiling(_) => true,
            Self::Optimizing(_, guide) => {
                let reads_format =
                    guide.compiler != Compiler::Gcc || guide.gcc_version == kind.major_version;
                guide.compiler == kind.compiler && reads_format
            }
        }
    }
}

impl BuildFlags {
    /// With `has_own_debug_flags`, the build's choice of debug information serves as well as ours.
    pub fn new(kind: &CompilerKind, purpose: &Purpose, has_own_debug_flags: bool) -> Self {
        let mut flags = Self {
            compile: Vec::new(),
            link: Vec::new(),
        };
        let (symbols, guide) = match purpose {
            Purpose::Plain => return flags,
            Purpose::Profiling(symbols) => (*symbols, None),
            Purpose::Optimizing(symbols, guide) => (*symbols, Some(guide)),
        };
        if kind.compiler == Compiler::Rustc {
            flags.add_for_rustc(kind, guide, has_own_debug_flags);
        } else {
            flags.add_for_c(kind.compiler, guide, has_own_debug_flags);
        }
        if kind.compiler == Compiler::Clang && symbols == Symbols::Unique {
            flags.add(&["-funique-internal-linkage-names"]);
        }

        if let Some((format, path)) = guide.and_then(|guide| guide.order.as_ref()) {
            let prefix = if kind.compiler == Compiler::Rustc {
                "-Clink-arg="
            } else {
                ""
            };
            let link = format.flags(&path.to_string_lossy());
            flags.link = link.iter().map(|flag| format!("{prefix}{flag}")).collect();
        }
        flags
    }

    fn add_for_c(&mut self, compiler: Compiler, guide: Option<&Guide>, has_own_debug_flags: bool) {
        // valgrind 3.19, which counts on AArch64, cannot read the version 5 that clang writes.
        if guide.is_none() || !has_own_debug_flags {
            self.add(&["-gdwarf-4"]);
        }
        // It lets the linker move functions.
        self.add(&["-ffunction-sections"]);
        if compiler == Compiler::Clang {
            // A step that only assembles or links must not fail under -Werror.
            self.add(&["-fdebug-info-for-profiling", "-Qunused-arguments"]);
        }
        let option = match compiler {
            Compiler::Clang => "-fprofile-sample-use",
            _ => "-fauto-profile",
        };
        match guide {
            Some(guide) => self.add(&[&format!("{option}={}", guide.profile.display())]),
            None => self.add(&["-gno-split-dwarf"]),
        }
    }

    fn add_for_rustc(
        &mut self,
        kind: &CompilerKind,
        guide: Option<&Guide>,
        has_own_debug_flags: bool,
    ) {
        if !has_own_debug_flags {
            self.add(&["-Cdebuginfo=1"]);
        }
        self.add(&[&kind.rustc_option(&RUSTC_DEBUG_OPTION)]);
        let Some(guide) = guide else {
            return self.add(&["-Csplit-debuginfo=off", "-Cstrip=none"]);
        };
        let option = kind.rustc_option(&["profile-sample-use"]);
        self.add(&[&format!("{option}={}", guide.profile.display())]);
        self.add(&RUSTC_LLVM_FLAGS);
    }

    fn add(&mut self, flags: &[&str]) {
        self.compile
            .extend(flags.iter().map(|flag| flag.to_string()));
    }
}

/// Whether a flag brings in the profile or the order of an earlier run, which the new ones succeed.
pub fn is_earlier_guidance(flag: &str) -> bool {
    let Some((option, value)) = flag.rsplit_once('=') else {
        return false;
    };
    let is_profile = [
        "-fauto-profile=",
        "-fprofile-sample-use=",
        "-Zprofile-sample-use=",
        "-Cprofile-sample-use=",
    ]
    .iter()
    .any(|prefix| flag.starts_with(prefix));
    // An order of ours has its script beside it.
    let order = PathBuf::from(value);
    let is_order = option.contains("-Wl,--")
        && order
            .extension()
            .is_some_and(|extension| extension == ORDER_EXTENSION)
        && order.with_extension("flags.sh").exists();
    is_profile || is_order || RUSTC_LLVM_FLAGS.contains(&flag)
}
