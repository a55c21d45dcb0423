//! Cuts a demangled name down to what a person calls the function.

/// The name without its return type, its parameters and what follows them.
pub fn bare_name(demangled: &str) -> &str {
    let name = without_parameters(demangled);
    let mut depth = 0_usize;
    for (position, letter) in name.char_indices().rev() {
        match letter {
            '>' | ')' => depth += 1,
            '<' | '(' => depth = depth.saturating_sub(1),
            ' ' if depth == 0 && !name[..position].contains("operator") => {
                return &name[position + 1..];
            }
            _ => {}
        }
    }
    name
}

/// Whether a text is the whole name, with or without its return type and its parameters.
pub fn is_spelling_of(text: &str, demangled: &str) -> bool {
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
        ] {
            assert_eq!(bare_name(demangled), bare);
        }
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
