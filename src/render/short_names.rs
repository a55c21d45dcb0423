//! The one rule by which the names of functions are shortened.
//!
//! A long name loses its return type, parameters and template arguments, and gets back only those
//! that tell it from the names beside it. If it is still too long, its outer scopes go. Names that
//! still look alike get a tag, which is the same in every command.

use std::hash::BuildHasher;
use std::mem;

use rayon::prelude::*;
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};

/// A name of up to this many bytes stays whole.
const SHORT_ENOUGH: usize = 48;
/// In characters, without the tag.
const LONGEST: usize = 80;

#[derive(Clone, Copy)]
struct Detail {
    has_parameters: bool,
    /// How many levels of template arguments are kept.
    template_depth: usize,
}

const LEAST_DETAIL_FIRST: [Detail; 4] = [
    Detail {
        has_parameters: false,
        template_depth: 0,
    },
    Detail {
        has_parameters: true,
        template_depth: 0,
    },
    Detail {
        has_parameters: false,
        template_depth: 1,
    },
    Detail {
        has_parameters: false,
        template_depth: 2,
    },
];

/// The short forms of the names that are shown together.
pub struct ShortNames<'a>(FxHashMap<&'a str, String>);

impl<'a> ShortNames<'a> {
    pub fn of(names: impl IntoIterator<Item = &'a str>) -> Self {
        let distinct: FxHashSet<&str> = names.into_iter().collect();
        let mut pending: Vec<&str> = distinct
            .iter()
            .copied()
            .filter(|name| name.len() > SHORT_ENOUGH)
            .collect();

        let mut short_names = FxHashMap::default();
        for detail in LEAST_DETAIL_FIRST {
            for (short, names) in grouped(mem::take(&mut pending), |name| shorten(name, detail)) {
                let is_free = |name: &str| short == name || !distinct.contains(&*short);
                match names[..] {
                    [name] if is_free(name) && short.chars().count() <= LONGEST => {
                        _ = short_names.insert(name, short)
                    }
                    _ => pending.extend(names),
                }
            }
        }

        for (shortest, names) in grouped(pending, shortest_name) {
            match names[..] {
                [name] if shortest.starts_with('…') => _ = short_names.insert(name, shortest),
                _ => short_names.extend(
                    names
                        .into_iter()
                        .map(|name| (name, tagged(&shortest, name))),
                ),
            }
        }
        Self(short_names)
    }

    pub fn get<'b>(&'b self, name: &'b str) -> &'b str {
        self.0.get(name).map_or(name, String::as_str)
    }
}

fn grouped(
    names: Vec<&str>,
    shorten: impl Fn(&str) -> String + Sync,
) -> FxHashMap<String, Vec<&str>> {
    let shortened: Vec<String> = names.par_iter().map(|name| shorten(name)).collect();
    let mut groups: FxHashMap<String, Vec<&str>> = FxHashMap::default();
    for (short, name) in shortened.into_iter().zip(names) {
        groups.entry(short).or_default().push(name);
    }
    groups
}

/// How a name is printed where it stands alone.
pub fn short_name(name: &str) -> String {
    if name.len() <= SHORT_ENOUGH {
        name.to_owned()
    } else {
        shortest_name(name)
    }
}

/// The least that can be said of a name, though others may share it.
pub fn shortest_name(name: &str) -> String {
    without_outer_scopes(shorten(name, LEAST_DETAIL_FIRST[0]))
}

/// Whether a name may be printed as this text.
pub fn is_short_form(text: &str, name: &str) -> bool {
    // Most names fail here, which costs far less than shortening them.
    let start = text
        .trim_start_matches('…')
        .split(['<', '(', '…', ' '])
        .next();
    if !name.contains(start.unwrap_or(text)) {
        return false;
    }
    let has_detail = |detail: &Detail| shorten(name, *detail) == text;
    let shortest = shortest_name(name);
    shortest == text || tagged(&shortest, name) == text || LEAST_DETAIL_FIRST.iter().any(has_detail)
}

fn tagged(shortest: &str, name: &str) -> String {
    let tag = FxBuildHasher.hash_one(name) & 0xff_ffff;
    format!("{shortest} #{tag:06x}")
}

/// The end of a name says most, so it is cut from the start, at a scope if there is one.
fn without_outer_scopes(name: String) -> String {
    if name.chars().count() <= LONGEST {
        return name;
    }
    let start = name.char_indices().nth_back(LONGEST - 2);
    let end = &name[start.map_or(0, |(position, _)| position)..];
    let scope = end.find("::").or_else(|| end.find('/'));
    format!("…{}", &end[scope.unwrap_or(0)..])
}

fn shorten(name: &str, detail: Detail) -> String {
    let elided = elide_arguments(name, detail);
    without_return_type(&elided).to_owned()
}

struct Bracket {
    is_parenthesis: bool,
    /// It holds template arguments.
    is_template: bool,
    is_shown: bool,
}

fn elide_arguments(name: &str, detail: Detail) -> String {
    let mut short = String::new();
    let mut template_depth = 0;
    let mut open: Vec<Bracket> = Vec::new();
    let mut rest = name;
    while let Some(token) = next_token(rest) {
        let is_shown = open.last().is_none_or(|bracket| bracket.is_shown);
        let before = &name[..name.len() - rest.len()];
        rest = &rest[token.len()..];

        // An expression has its operands in parentheses: `(N)<(2)`, and `((N)>(2))`.
        let is_operator = match token {
            "<" => {
                let after_operand = before.trim_end_matches('<');
                after_operand.ends_with(')') && !after_operand.ends_with("operator()")
            }
            ">" => open.last().is_some_and(|bracket| bracket.is_parenthesis),
            _ => false,
        };
        match token {
            "<" | "(" if !is_operator => {
                // Rust's `<T as Trait>::f` and C++'s `(anonymous namespace)` follow no name.
                let follows_name = !matches!(
                    before.as_bytes(),
                    [] | [.., b' ' | b'.' | b'<' | b'('] | [.., b':', b':']
                );
                let is_template = token == "<"
                    && (follows_name || before.ends_with("::") || before.ends_with("< "));
                template_depth += usize::from(is_template);
                let is_elided = if is_template {
                    template_depth > detail.template_depth
                } else {
                    token == "(" && follows_name && !detail.has_parameters && !rest.starts_with(')')
                };
                if is_shown {
                    short += token;
                    short.extend(is_elided.then_some('…'));
                }
                open.push(Bracket {
                    is_parenthesis: token == "(",
                    is_template,
                    is_shown: is_shown && !is_elided,
                });
            }
            ">" | ")" if !is_operator => {
                let was_template = open.pop().is_some_and(|bracket| bracket.is_template);
                template_depth -= usize::from(was_template);
                if open.last().is_none_or(|bracket| bracket.is_shown) {
                    short.truncate(short.trim_end().len());
                    short += token;
                }
            }
            _ if is_shown => short += token,
            _ => {}
        }
    }
    short
}

/// One character, a whole operator whose brackets open nothing, or text that holds neither.
fn next_token(text: &str) -> Option<&str> {
    const OPERATORS: [&str; 12] = [
        "()", "<=>", "<<=", ">>=", "->*", "<<", ">>", "<=", ">=", "->", "<", ">",
    ];
    let bytes = text.as_bytes();
    let is_plain = |position: &usize| match bytes[*position] {
        b'<' | b'>' | b'(' | b')' | b'-' => false,
        b'o' => !bytes[*position..].starts_with(b"operator"),
        _ => true,
    };
    let plain = (0..bytes.len()).take_while(is_plain).count();
    if plain > 0 {
        return Some(&text[..plain]);
    }

    let mut length = text.chars().next()?.len_utf8();
    if let Some(rest) = text.strip_prefix("operator")
        && let Some(operator) = OPERATORS
            .iter()
            .find(|operator| rest.starts_with(**operator))
    {
        length = "operator".len() + operator.len();
    } else if text.starts_with("->") {
        length = 2;
    }
    Some(&text[..length])
}

/// The name proper starts after the last space before the parameters, outside brackets.
fn without_return_type(name: &str) -> &str {
    let mut start = 0;
    let mut depth = 0;
    let has_parameters = name.contains('(');
    for (position, character) in name.char_indices() {
        let rest = &name[position..];
        match character {
            'o' if depth == 0 && rest.starts_with("operator") => break,
            '(' if depth == 0 && position > start && !name[..position].ends_with([':', '.']) => {
                break;
            }
            '<' | '(' | '{' | '[' => depth += 1,
            '>' | ')' | '}' | ']' => depth -= 1,
            ' ' if depth == 0 && has_parameters && !rest.starts_with(" [") => start = position + 1,
            _ => {}
        }
    }
    &name[start..]
}

#[cfg(test)]
mod tests {
    use super::{LONGEST, ShortNames, is_short_form};

    fn shortened<const N: usize>(names: [&str; N]) -> [String; N] {
        let short = ShortNames::of(names);
        names.map(|name| short.get(name).to_owned())
    }

    #[test]
    fn arguments_and_return_types_go() {
        let names = [
            "void std::vector<int, std::allocator<int> >::emplace<int&>(long, int&) const",
            "bool std::operator< <char, std::char_traits<char> >(std::string const&, char const*)",
            "(anonymous namespace)::Parser<std::pair<int, int> >::operator()(char const*)",
            "<alloc::vec::Vec<T, alloc::alloc::Global> as core::ops::drop::Drop>::drop",
            "example.com/some/rather/long/module/path.(*Server).handle",
            "std::enable_if<((1)<(2))&&((4)>((1)<<(1))), void>::type check<1, 4>(int)",
        ];
        let expected = [
            "std::vector<…>::emplace<…>(…) const",
            "std::operator< <…>(…)",
            "(anonymous namespace)::Parser<…>::operator()(…)",
            "<alloc::vec::Vec<…> as core::ops::drop::Drop>::drop",
            names[4],
            "check<…>(…)",
        ];
        assert_eq!(shortened(names), expected);
    }

    #[test]
    fn what_tells_names_apart_stays() {
        let names = [
            "Table<Key<int>, std::allocator<Key<int> > >::find(int)",
            "Table<Key<int>, std::allocator<Key<int> > >::find(long)",
            "Table<float, std::allocator<std::pair<int, int> > >::clear()",
            "Table<double, std::allocator<std::pair<int, int> > >::clear()",
        ];
        let expected = [
            "Table<…>::find(int)",
            "Table<…>::find(long)",
            "Table<float, std::allocator<…>>::clear()",
            "Table<double, std::allocator<…>>::clear()",
        ];
        assert_eq!(shortened(names), expected);
    }

    #[test]
    fn no_name_fills_a_line_and_each_can_be_typed_back() {
        let deep = |leaf: &str| {
            format!(
                "void sort<A<B<C<{leaf}, {}int> > > >(int)",
                "long, ".repeat(200)
            )
        };
        let scoped = format!("{}Parser::next(int)", "a_namespace::".repeat(20));
        let names = [&*deep("char"), &*deep("short"), &*scoped];
        let short = shortened(names);

        assert!(short[0].starts_with("sort<…>(…) #") && short[0] != short[1]);
        assert_eq!(
            short[2],
            format!("…::{}Parser::next(…)", "a_namespace::".repeat(4))
        );
        for (position, text) in short.iter().enumerate() {
            assert!(text.chars().count() <= LONGEST);
            let meant = names.map(|name| is_short_form(text, name));
            assert_eq!(meant, [0, 1, 2].map(|other| other == position), "{text}");
        }
    }
}
