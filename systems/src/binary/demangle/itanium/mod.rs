//! Demangles C++ names in one pass, and spells them as `c++filt -i` does.
//!
//! This is a recursive-descent parser for section 5.1 of the Itanium C++ ABI. Its methods are named
//! after the productions there, such as `<nested-name>`, and each child module holds a group of
//! them. A method returns `None` for input that is malformed, and that ends the parse. One that
//! takes a `head` returns that text followed by what it read.
//!
//! Constraints are read but not printed. They can be longer than the rest of the name, and they
//! only repeat why the compiler chose this overload.

mod builtin_types;
mod closures;
mod constraints;
mod cursor;
mod declarators;
mod encoding;
mod expressions;
mod initializers;
mod lists;
mod literals;
mod modules;
mod names;
mod operators;
mod scope;
mod special_names;
mod substitutions;
mod templates;
#[cfg(test)]
mod tests;
mod text;
mod types;
mod unqualified_names;
mod unresolved_names;

use self::cursor::MangledCursor;
use self::scope::{TemplateArg, TemplateScope};
use self::substitutions::Substitution;
use self::text::{TextBuffer, TextSpan};
use crate::core::limits;

/// The work allowed for each byte of the name. A step is a recursive production, or a byte that is
/// read again.
const STEPS_PER_BYTE: usize = 64;
/// A step can keep a template argument, so this bounds memory as well as time.
const STEP_LIMIT: usize = 8 * limits::NAME_LENGTH;
/// The buffer holds intermediate text too, so it may be longer than a name.
const BUFFER_LIMIT: usize = 4 * limits::NAME_LENGTH;

pub fn demangle(name: &str) -> Option<String> {
    let mut parser = ItaniumParser::new(name, Dialect::Clang);
    let demangled = parser.mangled_name();
    if demangled.is_none() && parser.has_relied_on_dialect {
        return ItaniumParser::new(name, Dialect::Gcc).mangled_name();
    }
    demangled
}

/// The compilers mangle `A<T>::x` in an expression differently, and a name does not say which of
/// them wrote it. Read in the wrong dialect, it nearly always fails.
#[derive(Clone, Copy, PartialEq)]
enum Dialect {
    Clang,
    Gcc,
}

struct ItaniumParser<'a> {
    whole_input: &'a str,
    input: MangledCursor<'a>,
    text: TextBuffer,
    /// What `S_`, `S0_` and so on stand for.
    substitutions: Vec<Substitution<'a>>,
    /// Whether any substitution is a module. Most names are spared the search for one.
    has_modules: bool,
    /// Whether the input is being read a second time, which adds no substitutions.
    is_rereading: bool,
    scope: TemplateScope,
    /// The id that was last given to a template scope.
    last_scope_id: u32,
    /// The lists that a scope can bind its template parameters to.
    argument_lists: Vec<Vec<TemplateArg>>,
    /// The name that a constructor or destructor would have here; empty if it is unknown.
    class_name: &'a str,
    dialect: Dialect,
    has_relied_on_dialect: bool,
    depth: usize,
    steps_left: usize,
}

impl<'a> ItaniumParser<'a> {
    fn new(name: &'a str, dialect: Dialect) -> Self {
        Self {
            whole_input: name,
            input: MangledCursor::new(name),
            text: TextBuffer::default(),
            substitutions: Vec::with_capacity(32),
            has_modules: false,
            is_rereading: false,
            scope: TemplateScope::default(),
            last_scope_id: 0,
            argument_lists: Vec::new(),
            class_name: "",
            dialect,
            has_relied_on_dialect: false,
            depth: 0,
            steps_left: STEPS_PER_BYTE.saturating_mul(name.len()).min(STEP_LIMIT),
        }
    }

    /// `<mangled-name>`.
    fn mangled_name(&mut self) -> Option<String> {
        self.input.expect("_Z")?;
        let encoding = self.encoding(ReturnType::Shown)?;
        let whole_name = self.clone_suffixes(encoding.text)?;

        let demangled = self.text.get(whole_name);
        if demangled.len() > limits::NAME_LENGTH {
            return None;
        }
        Some(demangled.to_owned())
    }

    fn rely_on_dialect(&mut self) -> Dialect {
        self.has_relied_on_dialect = true;
        self.dialect
    }

    /// Reads a production that can recur or repeat earlier text, within the limits on depth, time
    /// and size.
    #[inline]
    fn within_limits<T>(&mut self, production: impl FnOnce(&mut Self) -> Option<T>) -> Option<T> {
        self.spend_steps(1)?;
        if self.depth >= limits::NESTING {
            return None;
        }

        self.depth += 1;
        let result = production(self);
        self.depth -= 1;

        if !self.has_room() {
            return None;
        }
        result
    }

    #[inline]
    fn has_room(&self) -> bool {
        self.text.len() <= BUFFER_LIMIT
    }

    #[inline]
    fn spend_steps(&mut self, steps: usize) -> Option<()> {
        self.steps_left = self.steps_left.checked_sub(steps)?;
        Some(())
    }

    #[inline]
    fn checkpoint(&self) -> ParserCheckpoint<'a> {
        ParserCheckpoint {
            input: self.input,
            template_param_uses: self.scope.param_uses,
        }
    }

    #[inline]
    fn used_template_param_since(&self, start: ParserCheckpoint) -> bool {
        self.scope.param_uses != start.template_param_uses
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
    /// The function or variable of an `<encoding>`. Its template arguments are kept, for the
    /// [`TemplateScope`] of its signature.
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
}
