//! What is known of build tools and their files, by name.

use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::LazyLock;

use regex::bytes::Regex;

use super::super::watch::Program;

/// Each may have a target before it and a version after it, as `aarch64-linux-gnu-gcc-12` does.
static COMPILER: LazyLock<Regex> =
    LazyLock::new(|| tool_named(r"cc|c\+\+|gcc|g\+\+|gfortran|clang|clang\+\+|rustc"));
static BINARY_TOOL: LazyLock<Regex> =
    LazyLock::new(|| tool_named(r"ar|ranlib|as|ld|ld\.[a-z]+|lld|mold|strip|objcopy"));
const LAUNCHERS: [&[u8]; 5] = [b"ccache", b"sccache", b"buildcache", b"distcc", b"icecc"];
/// Words that show a rule to hold steps, besides the names of compilers and binary tools.
const SIGNS_OF_STEPS: [&[u8]; 6] = [b"make", b"gmake", b"ninja", b"cargo", b"--build", b"-MF"];
const SOURCE_EXTENSIONS: [&str; 17] = [
    "c", "cc", "cpp", "cxx", "c++", "h", "hh", "hpp", "hxx", "inc", "inl", "ipp", "def", "s", "S",
    "rs", "f90",
];
const OUTPUT_EXTENSIONS: [&str; 9] = ["o", "obj", "a", "so", "d", "dwo", "gcno", "rlib", "rmeta"];

fn tool_named(names: &str) -> Regex {
    Regex::new(&format!(r"^(.*-)?({names})(-[0-9.]+)?$")).expect("the patterns are valid")
}

pub fn is_compiler(name: &[u8]) -> bool {
    COMPILER.is_match(name)
}

pub fn is_binary_tool(name: &[u8]) -> bool {
    BINARY_TOOL.is_match(name)
}

/// It takes a compiler's command, and may answer from a cache without running it.
pub fn is_launcher(name: &[u8]) -> bool {
    LAUNCHERS.contains(&name)
}

pub fn file_name(path: &[u8]) -> &[u8] {
    path.rsplit(|byte| *byte == b'/').next().unwrap_or(path)
}

pub fn is_source(path: &Path) -> bool {
    let extension = path.extension().unwrap_or_default();
    SOURCE_EXTENSIONS.iter().any(|known| extension == *known)
}

pub fn is_named_as_output(path: &Path) -> bool {
    let extension = path.extension().unwrap_or_default();
    OUTPUT_EXTENSIONS.iter().any(|known| extension == *known)
}

pub fn strips_in_place(program: &Program) -> bool {
    let names_output = |word: &[u8]| word.starts_with(b"-o") || word == b"--only-keep-debug";
    let mut parts = program.name().split(|byte| *byte == b'-');
    parts.any(|part| part == b"strip")
        && !program
            .arguments
            .iter()
            .any(|word| names_output(word.as_bytes()))
}

/// Whether a command of ninja's neither holds a step nor copies something to `binary`.
pub fn is_other_rule(program: &Program, binary: &Path) -> bool {
    let [_, option, command] = &program.arguments[..] else {
        return false;
    };
    let words = shlex::bytes::split(command.as_bytes()).unwrap_or_default();
    let mut names = words.iter().map(|word| file_name(word));
    let is_step = |name: &[u8]| {
        let is_option = name.starts_with(b"-");
        SIGNS_OF_STEPS.contains(&name)
            || (!is_option && (is_compiler(name) || is_binary_tool(name)))
    };
    let copies = words
        .iter()
        .any(|word| word == b"cp" || word.starts_with(b"copy"))
        && names
            .clone()
            .any(|name| Some(name) == binary.file_name().map(OsStrExt::as_bytes));
    option == "-c" && !words.is_empty() && !copies && !names.any(is_step)
}

/// What a build script printed when the ordinary build last ran it.
pub fn saved_output_of_build_script(program: &Program) -> Option<Vec<u8>> {
    if !is_build_script(program.name()) {
        return None;
    }
    let folder = Path::new(program.variable("OUT_DIR")?).parent()?;
    let mut in_either_layout = ["output", "run/stdout"].into_iter();
    in_either_layout.find_map(|name| fs::read(folder.join(name)).ok())
}

/// Whether a product lies where rustc puts a crate for cargo.
pub fn is_crate_output(path: &Path) -> bool {
    let folder = path.parent().unwrap_or(path);
    let name = file_name(path.as_os_str().as_bytes());
    ["deps", "examples", "out"]
        .iter()
        .any(|known| folder.ends_with(known))
        && !is_build_script(name)
}

fn is_build_script(name: &[u8]) -> bool {
    name.starts_with(b"build-script-") || name.starts_with(b"build_script_")
}

/// cargo's record of its downloads is a database that another cargo may have open.
pub fn is_shared_with_other_builds(path: &Path) -> bool {
    file_name(path.as_os_str().as_bytes()).starts_with(b".global-cache")
}

pub fn is_cmakes_compiler_test(path: &Path) -> bool {
    path.ends_with("CompilerIdC") || path.ends_with("CompilerIdCXX")
}

#[cfg(test)]
mod tests {
    use super::{is_binary_tool, is_compiler};

    #[test]
    fn a_compiler_may_have_a_target_and_a_version() {
        for name in ["cc", "g++-12", "clang++-22", "x86_64-conda-linux-gnu-c++"] {
            assert!(is_compiler(name.as_bytes()), "{name}");
        }
        for name in ["cc1", "gcc-ar", "clang-tidy", "yacc", "ccache", "gcc-nm-12"] {
            assert!(!is_compiler(name.as_bytes()), "{name}");
        }
        assert!(is_binary_tool(b"gcc-ar-12") && !is_binary_tool(b"tar"));
    }
}
