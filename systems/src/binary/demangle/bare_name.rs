//! Cuts a demangled name down to what a person calls the function.

/// The name without its return type, its parameters and what follows them.
pub fn bare_name(demangled: &str) -> &str {
    let name = without_parameters(demangled);
    let mut depth = 0_usize;
    for (position, letter) in name.char_indices().rev() {
        match letter {
            '>' | ')' | '}' => depth += 1,
            '<' | '(' | '{' => depth = depth.saturating_sub(1),
            ' ' if depth == 0 && ends_return_type(name, position) => return &name[position + 1..],
            _ => {}
        }
    }
    name
}

/// For a space outside brackets. Others follow `operator`, or come before the qualifiers of an
/// enclosing function, as in `A::f() const::{lambda()#1}`.
fn ends_return_type(name: &str, space: usize) -> bool {
    let (before, after) = name.split_at(space);
    let is_before_qualifier = ["const", "volatile", "&", "&&"].iter().any(|qualifier| {
        let rest = after[1..].strip_prefix(qualifier);
        rest.is_some_and(|rest| rest.starts_with([' ', ':']))
    });
    !is_before_qualifier && !before.contains("operator")
}

/// Whether a text is the whole name, with or without its return type, its parameters and its C++
/// modules.
pub fn is_spelling_of(text: &str, demangled: &str) -> bool {
    is_spelling_as_it_stands(text, demangled)
        || without_modules(demangled).is_some_and(|name| is_spelling_as_it_stands(text, &name))
}

fn is_spelling_as_it_stands(text: &str, demangled: &str) -> bool {
    // Most names fail here, which costs far less than cutting them.
    if !demangled.contains(text) {
        return false;
    }
    let name = demangled.split(" [clone ").next().unwrap_or(demangled);
    let bare = bare_name(name);
    let bare_start = without_parameters(name).len() - bare.len();
    [name, &name[bare_start..]].iter().any(|spelling| {
        let rest = spelling.strip_prefix(text);
        rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('('))
    })
}

/// `Circle::area()` for `Circle@geo.shapes:detail::area()`, or `None` if no module is named.
fn without_modules(demangled: &str) -> Option<String> {
    // After the parameters, `@` starts a version or `@PLT`.
    let (signature, suffix) = demangled.split_at(demangled.rfind(')')?);
    let (start, rest) = signature.split_once('@')?;

    let is_in_module_name = |letter: char| letter.is_alphanumeric() || "_.:".contains(letter);
    let mut name = start.to_owned();
    for part in rest.split('@') {
        let length = part.find(|letter| !is_in_module_name(letter));
        let module = &part[..length.unwrap_or(part.len())];
        name += &part[module.find("::").unwrap_or(module.len())..];
    }
    Some(name + suffix)
}

fn without_parameters(demangled: &str) -> &str {
    let is_qualifier = |letter: char| letter.is_ascii_lowercase() || " &".contains(letter);
    let unqualified = demangled.trim_end_matches(is_qualifier);
    if !unqualified.ends_with(')') {
        return demangled;
    }
    let mut depth = 0;
    for (position, letter) in unqualified.char_indices().rev() {
        match letter {
            ')' => depth += 1,
            '(' if depth == 1 => return &demangled[..position],
            '(' => depth -= 1,
            _ => {}
        }
    }
    demangled
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn return_types_and_parameters_are_cut() {
        for (demangled, bare) in [
            ("main", "main"),
            (
                "unsigned long ns::f<int, long>(void (*)(int)) const",
                "ns::f<int, long>",
            ),
            ("(anonymous namespace)::g()", "(anonymous namespace)::g"),
            ("operator new(unsigned long)", "operator new"),
            ("<T as a::Trait>::run", "<T as a::Trait>::run"),
            ("A@m f@m<A@m>(this A@m&)", "f@m<A@m>"),
            ("A::{unnamed type#1}::f()", "A::{unnamed type#1}::f"),
            ("decltype (({parm#1})<(1)) f<int>(int)", "f<int>"),
            ("int const f<int>()", "f<int>"),
            (
                "auto A::f() const &::{lambda<typename $T0>($T0)#1}::operator()<int>(int) const",
                "A::f() const &::{lambda<typename $T0>($T0)#1}::operator()<int>",
            ),
        ] {
            assert_eq!(bare_name(demangled), bare);
        }
    }

    #[test]
    fn modules_may_be_left_out() {
        let name = "geo::Circle@geo.shapes:detail::grow(Size@units) const";
        for text in [
            "geo::Circle::grow",
            "geo::Circle::grow(Size) const",
            "geo::Circle@geo.shapes:detail::grow",
        ] {
            assert!(is_spelling_of(text, name), "{text}");
        }
        assert!(!is_spelling_of("puts", "puts@PLT"));
    }

    #[test]
    fn only_whole_names_are_spellings() {
        let name = "int ns::f<int>(int) [clone .isra.0]";
        for text in [
            "ns::f<int>",
            "ns::f<int>(int)",
            "int ns::f<int>",
            "int ns::f<int>(int)",
        ] {
            assert!(is_spelling_of(text, name), "{text}");
        }
        for text in ["ns::f", "f<int>", "int"] {
            assert!(!is_spelling_of(text, name), "{text}");
        }
    }
}
