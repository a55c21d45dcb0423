//! Removes the parts of a function's name that change from one build to the next.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::Regex;

/// What compilers add to the name of a clone: ` [clone .isra.0]` in a demangled C++ name, and a
/// run of suffixes such as `.part.0.cold` at the end of any other.
static CLONE_SUFFIXES: LazyLock<Regex> = LazyLock::new(|| {
    let suffix =
        "llvm|constprop|isra|part|lto_priv|__uniq|cold|org|localalias|specialized|argprom|argelim";
    let pattern = format!(r" \[clone [^\]]*\]|(\.({suffix})(\.[0-9a-f]+)*)+$");
    Regex::new(&pattern).expect("the pattern is valid")
});

/// The name that a function shares with all its clones, in any build.
pub(super) fn without_clone_suffixes(demangled: &str) -> Cow<'_, str> {
    CLONE_SUFFIXES.replace_all(demangled, "")
}

#[cfg(test)]
mod tests {
    use super::without_clone_suffixes;

    #[test]
    fn clones_get_the_name_of_their_original() {
        assert_eq!(without_clone_suffixes("parse.part.0.isra.1"), "parse");
        assert_eq!(without_clone_suffixes("parse.llvm.81c3"), "parse");
        assert_eq!(without_clone_suffixes("f(int) [clone .cold]"), "f(int)");
    }

    #[test]
    fn other_dotted_names_are_kept() {
        assert_eq!(without_clone_suffixes("main.partition"), "main.partition");
    }
}
