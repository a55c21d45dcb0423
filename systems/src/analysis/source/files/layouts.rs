//! The paths that toolchains and package managers lay out. These tell a library's files even where
//! they are not on this machine. No single name is enough, since anyone may call a folder `rustc`.

use std::path::Path;

/// Each is the end of the path of a folder that holds a library. `*` stands for any text, and `#`
/// for text that starts with a digit. One that starts with `/` is a whole path.
const LIBRARY_FOLDERS: &[&str] = &[
    // The system.
    "usr/include",
    "/usr/lib*",
    "/usr/share",
    "/usr/local/include",
    "/usr/local/lib*",
    "/usr/local/src/conda",
    "/usr/local/cuda*",
    "/usr/src/debug",
    "/usr/src/*-#",
    "/nix/store",
    "/gnu/store",
    // Toolchains.
    "*-linux-gnu/include",
    "*-linux-musl/include",
    "include/c++/*",
    "lib*/gcc*/*-*/#",
    "lib*/clang/#",
    "lib/rustlib/src",
    "include/python#",
    "lib*/python#/*-packages",
    "node-gyp/#/include",
    // Cargo and Go.
    "registry/src/*-*/*-#",
    "git/checkouts/*-*/*",
    "index.crates.io-*/*",
    "*@v#",
    // CMake.
    "_deps/*-src",
    "_deps/*-build",
    ".cache/CPM/*/*",
    // Conan and vcpkg.
    ".conan/data",
    ".conan2/p",
    "vcpkg/buildtrees",
    "vcpkg/installed",
    "vcpkg_installed/*",
    // Bazel.
    "_bazel_*/*/external/*",
    "_bazel_*/cache/repos/*/*/*/*",
    "execroot/*/external/*",
    "bazel-out/*/bin/external/*",
    // OCaml.
    ".opam-switch/build",
    ".opam-switch/sources",
    "_opam/lib",
];

/// Where toolchains were built. Someone who has these files may well be working on them.
const TOOLCHAIN_SOURCES: &[&str] = &[
    "/rustc/*",
    "/rust/deps",
    "library/core/src",
    "library/alloc/src",
    "library/std/src",
    "libgcc",
    "libstdc++-v3",
    "libsanitizer",
    "compiler-rt/lib",
    "libcxx/src",
    "libcxx/include",
    "libcxxabi/src",
    "sysdeps/*",
    "glibc-#",
    "musl-#",
    "Python-#",
    "conda-bld/*/work",
];

pub fn is_library_folder(folder: &Path) -> bool {
    LIBRARY_FOLDERS.iter().any(|layout| ends_in(folder, layout))
}

/// For a file that is not on this machine.
pub fn is_toolchain_source(file: &Path) -> bool {
    let mut folders = file.ancestors().skip(1);
    folders.any(|folder| {
        TOOLCHAIN_SOURCES
            .iter()
            .any(|layout| ends_in(folder, layout))
    })
}

fn ends_in(folder: &Path, layout: &str) -> bool {
    let mut names = folder
        .as_os_str()
        .as_encoded_bytes()
        .rsplit(|byte| *byte == b'/');
    let mut patterns = layout.rsplit('/');
    patterns.all(|pattern| {
        names
            .next()
            .is_some_and(|name| fits(name, pattern.as_bytes()))
    })
}

fn fits(name: &[u8], pattern: &[u8]) -> bool {
    match pattern {
        [] => name.is_empty(),
        [b'#'] => name.first().is_some_and(u8::is_ascii_digit),
        [b'*', rest @ ..] => (0..=name.len()).any(|skipped| fits(&name[skipped..], rest)),
        [letter, rest @ ..] => name.first() == Some(letter) && fits(&name[1..], rest),
    }
}
