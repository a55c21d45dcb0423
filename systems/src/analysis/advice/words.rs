//! Names and figures as a finding's sentences have them.

use crate::binary::bare_name;

/// Such as "15,000" or "8.0 million".
pub fn rounded(count: i64) -> String {
    match count {
        ..1_000 => count.to_string(),
        1_000..1_000_000 => format!("{},{:03}", count / 1_000, count % 1_000),
        1_000_000..1_000_000_000 => format!("{:.1} million", count as f64 / 1e6),
        _ => format!("{:.1} billion", count as f64 / 1e9),
    }
}

/// A demangled name without its return type, parameters and template arguments.
pub fn plain_name(demangled: &str) -> String {
    let name = bare_name(demangled.split('@').next().unwrap_or(demangled));
    let operator = name.find("operator").unwrap_or(name.len());
    let mut plain = String::new();
    // For each open `<`, whether it holds arguments. That of Rust's `<T as Trait>::f` does not.
    let mut open: Vec<bool> = Vec::new();
    for (position, letter) in name.char_indices() {
        let is_hidden = open.contains(&true);
        match letter {
            _ if position == operator && !is_hidden => return plain + &name[operator..],
            '<' => open.push(!plain.is_empty() && !plain.ends_with([' ', '<']) || is_hidden),
            '>' if open.pop() == Some(true) => continue,
            _ => {}
        }
        if !open.contains(&true) {
            plain.push(letter);
        }
    }
    // What is left of `::<impl T>::`.
    plain.trim_end_matches("::").replace("::::", "::")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_plain_name_has_only_its_scopes() {
        for (name, plain) in [
            ("Square::area() const", "Square::area"),
            ("memcpy@PLT", "memcpy"),
            ("operator new(unsigned long)", "operator new"),
            (
                "void std::vector<int, std::allocator<int> >::_M_realloc_insert<int>(int&&)",
                "std::vector::_M_realloc_insert",
            ),
            (
                "<alloc::vec::Vec<T,A> as core::clone::Clone>::clone",
                "<alloc::vec::Vec as core::clone::Clone>::clone",
            ),
            ("alloc::slice::<impl [T]>::to_vec", "alloc::slice::to_vec"),
            ("core::ptr::drop_in_place::<u8>", "core::ptr::drop_in_place"),
        ] {
            assert_eq!(plain_name(name), plain);
        }
    }

    #[test]
    fn large_counts_are_rounded() {
        let counts = [999, 15_001, 7_960_000, 2_500_000_000];
        assert_eq!(
            counts.map(rounded),
            ["999", "15,001", "8.0 million", "2.5 billion"]
        );
    }
}
