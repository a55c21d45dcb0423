//! The substitution table, through which a name refers back to its earlier types and prefixes.

use std::mem;

use super::cursor::MangledCursor;
use super::scope::Binding;
use super::text::TextSpan;
use super::{DemangledType, ItaniumParser, ParserCheckpoint};

/// An earlier part of the name that a `<substitution>` can refer to.
#[derive(Clone, Copy)]
pub enum Substitution<'a> {
    /// A type or prefix that means the same everywhere.
    Fixed(DemangledType),
    Dependent(DependentPart<'a>),
    Module(TextSpan),
}

/// A type or prefix with a template parameter in it. It means something else in each template scope
/// and for each element of a pack, so it is kept mangled and read again.
#[derive(Clone, Copy)]
pub struct DependentPart<'a> {
    pub mangled: &'a str,
    production: Production,
    /// What it meant when it was last read, and in which scope that was.
    meaning: DemangledType,
    scope_id: u32,
}

#[derive(Clone, Copy, PartialEq)]
enum Production {
    Type,
    Prefix,
}

impl<'a> ItaniumParser<'a> {
    /// Whether a whole type or prefix is abbreviated here. `St` is only a namespace, `std::`, and a
    /// module is only a part of the name that follows it.
    #[inline]
    pub fn is_at_substitution(&self) -> bool {
        matches!(self.input.remaining(), [b'S', code, ..] if *code != b't')
            && self.peek_module_substitution().is_none()
    }

    /// The entry of the table that `input` starts by referring to, if it does.
    pub fn substitution_at(&self, mut input: MangledCursor) -> Option<Substitution<'a>> {
        input.expect("S")?;
        self.substitutions.get(input.seq_id_index()?).copied()
    }

    /// `<substitution>`: `S_`, `S0_` and so on, or an abbreviation for a standard class.
    pub fn substitution(&mut self) -> Option<DemangledType> {
        self.input.expect("S")?;
        if let Some(class) = StdAbbreviation::from_code(self.input.peek()?) {
            self.input.skip(1);
            self.class_name = class.template_name;
            let words = ["std::", class.short_name];
            let text = self.text.append_all(TextSpan::EMPTY, words);
            return Some(DemangledType::plain(text));
        }

        self.class_name = "";
        let index = self.input.seq_id_index()?;
        let Some(&substitution) = self.substitutions.get(index) else {
            // In a constraint, clang can count a class template's own name twice.
            let is_harmless = self.scope.binding == Binding::Unprinted;
            return is_harmless.then_some(DemangledType::plain(TextSpan::EMPTY));
        };
        match substitution {
            Substitution::Fixed(known) => Some(known),
            Substitution::Dependent(part) => self.dependent_meaning(index, part),
            Substitution::Module(_) => None,
        }
    }

    /// What the entry at `index` means in this scope.
    fn dependent_meaning(
        &mut self,
        index: usize,
        part: DependentPart<'a>,
    ) -> Option<DemangledType> {
        self.scope.param_uses += 1;
        if self.scope.binding == Binding::Unprinted {
            return Some(DemangledType::plain(TextSpan::EMPTY));
        }
        if part.scope_id == self.scope.id {
            return Some(part.meaning);
        }

        let meaning = self.reread(part.mangled, |parser| match part.production {
            Production::Type => parser.any_type(),
            Production::Prefix => parser.lone_prefix().map(DemangledType::plain),
        })?;
        self.substitutions[index] = Substitution::Dependent(DependentPart {
            meaning,
            scope_id: self.scope.id,
            ..part
        });
        Some(meaning)
    }

    /// A `<substitution>` that starts a nested name. A standard class is spelt in full before its
    /// constructor or destructor.
    pub fn substitution_in_prefix(&mut self) -> Option<TextSpan> {
        if let [b'S', code, b'C' | b'D', ..] = *self.input.remaining()
            && let Some(class) = StdAbbreviation::from_code(code)
        {
            self.input.skip(2);
            self.class_name = class.template_name;
            let words = ["std::", class.template_name, class.template_args];
            return Some(self.text.append_all(TextSpan::EMPTY, words));
        }
        let class = self.substitution()?;
        Some(self.text.join(class.left, class.right))
    }

    /// Reads a part of the name again, with what its template parameters stand for now.
    pub fn reread<T>(
        &mut self,
        mangled: &'a str,
        production: impl FnOnce(&mut Self) -> Option<T>,
    ) -> Option<T> {
        self.spend_steps(mangled.len())?;
        let outer_input = mem::replace(&mut self.input, MangledCursor::new(mangled));
        let was_rereading = mem::replace(&mut self.is_rereading, true);
        let result = self.within_limits(production);
        self.input = outer_input;
        self.is_rereading = was_rereading;
        result
    }

    /// Reads what comes next, then goes back to before it.
    pub fn look_ahead<T>(&mut self, production: impl FnOnce(&mut Self) -> Option<T>) -> Option<T> {
        let start = self.input;
        let substitution_count = self.substitutions.len();
        let result = self.within_limits(production)?;
        self.spend_steps(self.input.read_since(start).len())?;
        self.input = start;
        self.substitutions.truncate(substitution_count);
        Some(result)
    }

    /// Enters the type that was read since `start` into the table.
    #[inline]
    pub fn remember_type(&mut self, start: ParserCheckpoint<'a>, demangled: DemangledType) {
        self.remember_part(start, Production::Type, demangled);
    }

    /// Enters the `<prefix>` that was read since `start` into the table.
    #[inline]
    pub fn remember_prefix(&mut self, start: ParserCheckpoint<'a>, text: TextSpan) {
        self.remember_part(start, Production::Prefix, DemangledType::plain(text));
    }

    #[inline]
    fn remember_part(
        &mut self,
        start: ParserCheckpoint<'a>,
        production: Production,
        meaning: DemangledType,
    ) {
        let substitution = if self.used_template_param_since(start) {
            Substitution::Dependent(DependentPart {
                mangled: self.input.read_since(start.input),
                production,
                meaning,
                scope_id: self.scope.id,
            })
        } else {
            Substitution::Fixed(meaning)
        };
        self.remember(substitution);
    }

    #[inline]
    pub fn remember(&mut self, substitution: Substitution<'a>) {
        if !self.is_rereading {
            self.substitutions.push(substitution);
        }
    }
}

/// A class of the standard library that the ABI gives a fixed substitution.
struct StdAbbreviation {
    short_name: &'static str,
    template_name: &'static str,
    template_args: &'static str,
}

impl StdAbbreviation {
    /// `code` is the letter that follows `S`.
    fn from_code(code: u8) -> Option<Self> {
        const STRING_ARGS: &str = "<char, std::char_traits<char>, std::allocator<char> >";
        const STREAM_ARGS: &str = "<char, std::char_traits<char> >";

        let class = |short_name, template_name, template_args| Self {
            short_name,
            template_name,
            template_args,
        };
        Some(match code {
            b'a' => class("allocator", "allocator", ""),
            b'b' => class("basic_string", "basic_string", ""),
            b's' => class("string", "basic_string", STRING_ARGS),
            b'i' => class("istream", "basic_istream", STREAM_ARGS),
            b'o' => class("ostream", "basic_ostream", STREAM_ARGS),
            b'd' => class("iostream", "basic_iostream", STREAM_ARGS),
            _ => return None,
        })
    }
}
