//! What build systems and installers leave on disk, by which a library's folder can be told from the
//! user's project.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use rustc_hash::FxHashMap;

use super::layouts;
use crate::core::diagnostics::lock;

/// What the root of a repository holds.
pub const REPOSITORY_MARKS: [&str; 4] = [".git", ".hg", ".jj", ".svn"];

const MANIFESTS: [&str; 9] = [
    "CMakeLists.txt",
    "Cargo.toml",
    "MODULE.bazel",
    "Makefile",
    "configure.ac",
    "dune-project",
    "go.mod",
    "meson.build",
    "pyproject.toml",
];

const BAZEL_WORKSPACE_MARKS: [&str; 4] =
    ["MODULE.bazel", "REPO.bazel", "WORKSPACE", "WORKSPACE.bazel"];

/// A package manager leaves one of these in each folder that it fills.
const DOWNLOAD_MARKS: [&str; 8] = [
    ".cargo-ok",
    ".cargo-checksum.json",
    ".meson-subproject-wrap-hash.txt",
    ".opam-switch",
    ".spack/spec.json",
    ".vcpkg-root",
    "conanmanifest.txt",
    "src/runtime/go_tls.h",
];

/// A folder of dependencies, and what lies beside it if a build system keeps it.
const DEPENDENCY_FOLDERS: [(&str, &[&str]); 6] = [
    ("_deps", &["CMakeCache.txt"]),
    ("external", &BAZEL_WORKSPACE_MARKS),
    ("external", &["execroot"]),
    ("node_modules", &["package.json"]),
    ("subprojects", &["meson.build"]),
    ("vendor", &["Cargo.toml", "go.mod", "vendor/modules.txt"]),
];

/// Where people copy libraries by hand. A copy brings its licence or its repository.
const COPY_FOLDERS: [&str; 8] = [
    "3rdparty",
    "deps",
    "extern",
    "external",
    "third-party",
    "third_party",
    "thirdparty",
    "vendor",
];
const COPY_MARKS: [&str; 6] = [
    ".git",
    "COPYING",
    "LICENSE",
    "LICENSE.md",
    "LICENSE.txt",
    "LICENSE.TXT",
];

/// A folder that holds one of these is the prefix that a toolchain or an environment is installed in.
const TOOLCHAIN_MARKS: [&str; 4] = ["conda-meta", "lib/clang", "lib/gcc", "lib/rustlib"];
/// Libraries are installed with these, but a user's own may be too.
const PACKAGE_MARKS: [&str; 4] = [
    "lib/cmake",
    "lib/pkgconfig",
    "lib64/cmake",
    "lib64/pkgconfig",
];

/// What lies in these folders came with the system, whatever its debug information says.
const SYSTEM_FOLDERS: [&str; 10] = [
    "usr/lib",
    "usr/lib64",
    "usr/libexec",
    "usr/bin",
    "usr/sbin",
    "usr/aarch64-linux-gnu",
    "lib",
    "lib64",
    "bin",
    "sbin",
];

/// Remembers which folders lie in a library.
pub struct Folders {
    working: Option<PathBuf>,
    known: Mutex<FxHashMap<PathBuf, bool>>,
}

impl Folders {
    pub fn new(working: Option<PathBuf>) -> Self {
        Self {
            working,
            known: Mutex::default(),
        }
    }

    /// Goes up from the file. The first folder that is a library's, or a repository, decides.
    pub fn hold_library(&self, file: &Path) -> bool {
        let mut passed = Vec::new();
        let mut verdicts = file.ancestors().skip(1).filter_map(|folder| {
            let known = lock(&self.known).get(folder).copied();
            known.or_else(|| {
                passed.push(folder);
                self.verdict_on(folder)
            })
        });
        let is_library = verdicts.next().unwrap_or(false);
        lock(&self.known).extend(passed.into_iter().map(|folder| (folder.into(), is_library)));
        is_library
    }

    fn verdict_on(&self, folder: &Path) -> Option<bool> {
        let is_here = folder.is_absolute() && folder.is_dir();
        if layouts::is_library_folder(folder) || (is_here && is_marked_as_library(folder)) {
            // Whoever works inside a dependency has made it their project.
            let is_worked_in = self
                .working
                .as_ref()
                .is_some_and(|at| at.starts_with(folder));
            return Some(!is_worked_in);
        }
        // A submodule, whose `.git` is a file, is whatever the folders around it are.
        let is_root = |mark: &&str| folder.join(mark).is_dir();
        (is_here && REPOSITORY_MARKS.iter().any(is_root)).then_some(false)
    }
}

pub fn is_repository(folder: &Path) -> bool {
    holds_any(folder, &REPOSITORY_MARKS)
}

pub fn is_project(folder: &Path) -> bool {
    is_repository(folder) || holds_any(folder, &MANIFESTS)
}

pub fn is_bazel_workspace(folder: &Path) -> bool {
    holds_any(folder, &BAZEL_WORKSPACE_MARKS)
}

/// Whether a binary is one of the system's.
pub fn is_of_system(binary: &Path, sysroot: Option<&Path>) -> bool {
    let real_path = binary.canonicalize().unwrap_or_default();
    let under_sysroot = sysroot.and_then(|root| binary.strip_prefix(root).ok());
    // perf's cache keeps each binary under its recorded path.
    let in_cache = real_path
        .to_str()
        .and_then(|path| path.rsplit_once("/.debug/"));

    let recorded = match (under_sysroot, in_cache) {
        (Some(recorded), _) => recorded,
        (None, Some((_, recorded))) => Path::new(recorded),
        (None, None) => real_path.strip_prefix("/").unwrap_or(&real_path),
    };
    SYSTEM_FOLDERS
        .iter()
        .any(|folder| recorded.starts_with(folder))
}

/// Whether a binary lies in the system, a toolchain or an environment, such as a Python of pyenv's.
pub fn is_installed(binary: &Path, sysroot: Option<&Path>) -> bool {
    let real_path = binary.canonicalize().unwrap_or_default();
    let is_installed_folder = |folder: &Path| {
        let is_for_binaries = ["bin", "lib", "lib64", "libexec"]
            .iter()
            .any(|name| folder.ends_with(name));
        // Images of containers have a Python in `/usr/local`, and the user's program too.
        let prefix = folder
            .parent()
            .filter(|prefix| !prefix.ends_with("usr/local"));
        folder.ends_with("site-packages") || (is_for_binaries && prefix.is_some_and(is_toolchain))
    };
    is_of_system(binary, sysroot) || real_path.ancestors().skip(1).any(is_installed_folder)
}

fn is_marked_as_library(folder: &Path) -> bool {
    // A crate that someone copied out of Cargo's store keeps its mark, but is built in place.
    let is_download =
        holds_any(folder, &DOWNLOAD_MARKS) && !folder.join("target/CACHEDIR.TAG").exists();
    is_download || is_dependency(folder) || is_installed_source(folder)
}

fn is_dependency(folder: &Path) -> bool {
    let Some((holder, project)) = folder.parent().and_then(|up| Some((up, up.parent()?))) else {
        return false;
    };
    let is_kept =
        |(name, marks): &(&str, &[&str])| holder.ends_with(name) && holds_any(project, marks);
    let is_copy = COPY_FOLDERS.iter().any(|name| holder.ends_with(name))
        && holds_any(folder, &COPY_MARKS)
        && is_project(project);
    // CMake's ExternalProject notes its steps beside the sources.
    let mut stamps = folder.as_os_str().to_owned();
    stamps.push("-stamp");
    is_copy || Path::new(&stamps).is_dir() || DEPENDENCY_FOLDERS.iter().any(is_kept)
}

/// The headers and sources under a prefix.
fn is_installed_source(folder: &Path) -> bool {
    let is_for_sources = folder.ends_with("include") || folder.ends_with("lib");
    let Some(prefix) = folder.parent().filter(|_| is_for_sources) else {
        return false;
    };
    let holds_packages = folder.ends_with("include") && holds_any(prefix, &PACKAGE_MARKS);
    is_toolchain(prefix) || (holds_packages && !is_project(prefix))
}

fn is_toolchain(prefix: &Path) -> bool {
    let has_python = || {
        let mut entries = fs::read_dir(prefix.join("lib"))
            .into_iter()
            .flatten()
            .flatten();
        entries.any(|entry| {
            entry.file_name().as_encoded_bytes().starts_with(b"python")
                && entry.path().join("os.py").is_file()
        })
    };
    (holds_any(prefix, &TOOLCHAIN_MARKS) || has_python()) && !is_project(prefix)
}

fn holds_any(folder: &Path, names: &[&str]) -> bool {
    names.iter().any(|name| folder.join(name).exists())
}
