//! The substitution table, through which a name refers back to its earlier types and prefixes.

use std::mem;

use super::cursor::MangledCursor;
use super::text::TextSpan;
use super::{DemangledType, ItaniumParser, ParserCheckpoint, Substitution};

impl<'a> ItaniumParser<'a> {
    /// Whether a whole type or prefix is abbreviated here. `St` is only a namespace, `std::`.
    #[inline]
    pub fn is_at_substitution(&self) -> bool {
        matches!(self.input.remaining(), [b'S', code, ..] if *code != b't')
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
        match *self.substitutions.get(index)? {
            Substitution::Fixed(known) => Some(known),
            Substitution::DependentType(mangled) => self.reread_type(mangled),
            Substitution::DependentPrefix { text, scope_id } => {
                self.template_param_uses += 1;
                let is_same_scope = scope_id == Some(self.template_scope.id);
                is_same_scope.then_some(DemangledType::plain(text))
            }
        }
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
        self.substitution()?.simple_text()
    }

    /// Reads a type again, with what its template parameters stand for now.
    pub fn reread_type(&mut self, mangled: &'a str) -> Option<DemangledType> {
        let outer_input = mem::replace(&mut self.input, MangledCursor::new(mangled));
        let was_rereading = mem::replace(&mut self.is_rereading, true);
        let demangled = self.any_type();
        self.input = outer_input;
        self.is_rereading = was_rereading;
        demangled
    }

    /// Enters the type that was read since `start` into the table.
    #[inline]
    pub fn remember_type(&mut self, start: ParserCheckpoint<'a>, demangled: DemangledType) {
        let substitution = if self.used_template_param_since(start) {
            Substitution::DependentType(self.input.read_since(start.input))
        } else {
            Substitution::Fixed(demangled)
        };
        self.remember(substitution);
    }

    /// Enters the `<prefix>` that was read since `start` into the table.
    #[inline]
    pub fn remember_prefix(&mut self, start: ParserCheckpoint<'a>, text: TextSpan) {
        let substitution = if self.used_template_param_since(start) {
            let scope_id = match self.pack_expansion {
                Some(_) => None,
                None => Some(self.template_scope.id),
            };
            Substitution::DependentPrefix { text, scope_id }
        } else {
            Substitution::Fixed(DemangledType::plain(text))
        };
        self.remember(substitution);
    }

    /// A pack expansion takes an index in the table, but is no single type. Its entry is one that
    /// fails to parse, so a reference to it is unsupported.
    pub fn remember_pack_expansion(&mut self) {
        self.remember(Substitution::DependentType(""));
    }

    #[inline]
    fn remember(&mut self, substitution: Substitution<'a>) {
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
