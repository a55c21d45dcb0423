//! Tells the sources of libraries by their paths.

/// The system's headers, and the libraries of C, C++ and Rust toolchains.
const TOOLCHAIN_FOLDERS: [&str; 15] = [
    "/usr/include/",
    "/usr/local/include/",
    "/usr/lib/",
    "-linux-gnu/include/",
    "/include/c++/",
    "/lib/gcc/",
    "/lib/clang/",
    "/libgcc/",
    "/libstdc++-v3/",
    "/compiler-rt/",
    "/sysdeps/",
    "/nix/store/",
    "/rustc/",
    "/rustlib/",
    "/rust/deps/",
];

/// Where Cargo, Go, CMake, Conan, vcpkg, Meson and Bazel put what they download.
const DEPENDENCY_FOLDERS: [&str; 11] = [
    "/registry/src/",
    "/git/checkouts/",
    "/pkg/mod/",
    "/vendor/",
    "/_deps/",
    "/.conan/",
    "/.conan2/",
    "/vcpkg/",
    "/vcpkg_installed/",
    "/subprojects/",
    "/proc/self/cwd/external/",
];

pub fn is_library_path(path: &str) -> bool {
    let mut folders = TOOLCHAIN_FOLDERS.iter().chain(&DEPENDENCY_FOLDERS);
    folders.any(|folder| path.contains(folder))
}
