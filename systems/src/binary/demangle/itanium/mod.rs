//! Demangles the C++ names that hold no expression, in one pass and as `c++filt -i` spells them.
//!
//! This is a recursive-descent parser for section 5.1 of the Itanium C++ ABI. Its methods are named
//! after the productions there, such as `<nested-name>`, and each child module holds a group of
//! them. A method returns `None` for input that is malformed or that it does not support, and that
//! ends the parse.

mod cursor;
mod encoding;
mod lists;
mod names;
mod substitutions;
mod templates;
mod text;
mod types;
mod unqualified_names;

use self::cursor::MangledCursor;
use self::text::{TextBuffer, TextSpan};
use crate::core::limits;

/// How many recursive productions may be read for each byte of the name.
const STEPS_PER_BYTE: usize = 16;
/// The buffer holds intermediate text too, so it may be longer than a name.
const BUFFER_LIMIT: usize = 4 * limits::NAME_LENGTH;

/// Reads a `<mangled-name>`.
pub fn demangle(name: &str) -> Option<String> {
    let mut parser = ItaniumParser::new(name);
    parser.input.expect("_Z")?;
    let encoding = parser.encoding(ReturnType::Shown)?;
    let whole_name = parser.clone_suffixes(encoding)?;

    let demangled = parser.text.get(whole_name);
    if demangled.len() > limits::NAME_LENGTH {
        return None;
    }
    Some(demangled.to_owned())
}

struct ItaniumParser<'a> {
    input: MangledCursor<'a>,
    text: TextBuffer,
    /// What `S_`, `S0_` and so on stand for.
    substitutions: Vec<Substitution<'a>>,
    /// Whether the input is being read a second time, which adds no substitutions.
    is_rereading: bool,
    template_scope: TemplateScope,
    /// The id that was last given to a template scope.
    last_scope_id: u32,
    /// Counts the template parameters read. Text depends on one if this rose while it was read.
    template_param_uses: u32,
    pack_expansion: Option<PackExpansion>,
    /// The name that a constructor or destructor would have here; empty if it is unknown.
    class_name: &'a str,
    depth: usize,
    steps_left: usize,
}

impl<'a> ItaniumParser<'a> {
    fn new(name: &'a str) -> Self {
        Self {
            input: MangledCursor::new(name),
            text: TextBuffer::default(),
            substitutions: Vec::with_capacity(32),
            is_rereading: false,
            template_scope: TemplateScope::default(),
            last_scope_id: 0,
            template_param_uses: 0,
            pack_expansion: None,
            class_name: "",
            depth: 0,
            steps_left: STEPS_PER_BYTE * name.len(),
        }
    }

    /// Reads a production that can recur or repeat earlier text, within the limits on depth, time
    /// and size.
    #[inline]
    fn within_limits<T>(&mut self, production: impl FnOnce(&mut Self) -> Option<T>) -> Option<T> {
        self.steps_left = self.steps_left.checked_sub(1)?;
        if self.depth >= limits::NESTING {
            return None;
        }

        self.depth += 1;
        let result = production(self);
        self.depth -= 1;

        if self.text.len() > BUFFER_LIMIT {
            return None;
        }
        result
    }

    #[inline]
    fn checkpoint(&self) -> ParserCheckpoint<'a> {
        ParserCheckpoint {
            input: self.input,
            template_param_uses: self.template_param_uses,
        }
    }

    #[inline]
    fn used_template_param_since(&self, start: ParserCheckpoint) -> bool {
        self.template_param_uses != start.template_param_uses
    }
}

/// The state of the parser where a production starts.
#[derive(Clone, Copy)]
struct ParserCheckpoint<'a> {
    input: MangledCursor<'a>,
    template_param_uses: u32,
}

/// Whether a function's return type is printed, if its name has one.
#[derive(Clone, Copy, PartialEq)]
enum ReturnType {
    Shown,
    Hidden,
}

/// What a `<name>` is the name of.
#[derive(Clone, Copy, PartialEq)]
enum NameRole {
    /// The function or variable of an `<encoding>`. Its template arguments become the
    /// [`TemplateScope`] of what follows.
    Encoding,
    Type,
}

/// A type, in two halves, because C++ writes a declarator inside some: `void (*` and `)(int)`.
#[derive(Clone, Copy)]
struct DemangledType {
    left: TextSpan,
    right: TextSpan,
    kind: TypeKind,
}

#[derive(Clone, Copy, PartialEq)]
enum TypeKind {
    /// A named type, a pointer, or a pointer to member.
    Plain,
    Qualified,
    Function,
    Array,
    LvalueReference,
    RvalueReference,
}

impl DemangledType {
    fn plain(text: TextSpan) -> Self {
        Self {
            left: text,
            right: TextSpan::EMPTY,
            kind: TypeKind::Plain,
        }
    }

    /// The type's text, if no part of it would follow a declarator.
    fn simple_text(self) -> Option<TextSpan> {
        self.right.is_empty().then_some(self.left)
    }
}

/// An earlier part of the name that a `<substitution>` can refer to.
#[derive(Clone, Copy)]
enum Substitution<'a> {
    /// A type or prefix that means the same everywhere.
    Fixed(DemangledType),
    /// A type with a template parameter in it. It means something else in each template scope and
    /// for each element of a pack, so it is kept mangled and read again.
    DependentType(&'a str),
    /// A `<prefix>` with a template parameter in it. Its text holds only in the template scope that
    /// it was read in, and in none if that was during a pack expansion.
    DependentPrefix {
        text: TextSpan,
        scope_id: Option<u32>,
    },
}

/// The template arguments of the function being read, which `T_`, `T0_` and so on stand for.
#[derive(Default)]
struct TemplateScope {
    id: u32,
    args: Vec<TemplateArg>,
}

enum TemplateArg {
    Single(DemangledType),
    Pack(Vec<DemangledType>),
}

/// A pack expansion in progress. Its pattern is read once for each element of the pack.
#[derive(Clone, Copy)]
struct PackExpansion {
    element_index: usize,
    /// This is known once the pattern has named its pack.
    pack_length: Option<usize>,
}

#[cfg(test)]
mod tests {
    use super::demangle;

    /// Expected values are those of `c++filt -i`.
    #[test]
    fn reads_each_common_form() {
        let cases = [
            (
                "_ZN1a1BC2IJiRKcEEEDpOT_",
                "a::B::B<int, char const&>(int&&, char const&)",
            ),
            ("_ZN1a4ListIiJEE4pushEOi", "a::List<int>::push(int&&)"),
            (
                "_ZNSt6vectorISsSaISsEE9push_backERKSs",
                "std::vector<std::string, std::allocator<std::string> >::push_back(std::string const&)",
            ),
            (
                "_ZNSsC1EPKc",
                "std::basic_string<char, std::char_traits<char>, std::allocator<char> >::basic_string(char const*)",
            ),
            (
                "_ZN12_GLOBAL__N_11S4nameB5cxx11Ev",
                "(anonymous namespace)::S::name[abi:cxx11]()",
            ),
            (
                "_Z1fPFviEM1AKFivERA3_A4_Kc",
                "f(void (*)(int), int (A::*)() const, char const (&) [3][4])",
            ),
            ("_Z1fILb1ELj3ELin2EL1E7EEvv", "void f<true, 3u, -2, (E)7>()"),
            (
                "_ZZ1fIiEvT_ENKUlPcE0_clES1_",
                "f<int>(int)::{lambda(char*)#2}::operator()(char*) const",
            ),
            (
                "_Z1gIZ1fIiEvT_EUlvE_EvS1_",
                "void g<f<int>(int)::{lambda()#1}>(f<int>(int)::{lambda()#1})",
            ),
            ("_ZlsI1AEbRT_i", "bool operator<< <A>(A&, int)"),
            ("_ZNKR1AcvPKcEv", "A::operator char const*() const &"),
            ("_ZThn8_N1AD0Ev", "non-virtual thunk to A::~A()"),
            ("_ZL1fv.isra.0.cold", "f() [clone .isra.0] [clone .cold]"),
        ];
        for (name, expected) in cases {
            assert_eq!(demangle(name).as_deref(), Some(expected), "{name}");
        }
    }
}
