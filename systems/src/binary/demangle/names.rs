//! The names of functions and classes: scopes, operators, lambdas and template arguments.

use super::parser::{Argument, Parser, Scope, Substitution};
use super::text::Span;
use super::types::Type;

#[derive(Default)]
pub struct Name {
    pub text: Span,
    /// What follows a method's parameters, such as ` const`.
    pub qualifiers: Span,
    /// Only templates have theirs mangled, and of those not constructors, destructors or conversions.
    pub has_return_type: bool,
}

/// Each code of two letters, followed by its operator.
const OPERATORS: &str = "aN&= aS= aa&& ad& an& cl() cm, co~ dV/= de* dv/ eO^= eo^ eq== ge>= gt> ix[] lS<<= le<= \
    ls<< lt< mI-= mL*= mi- ml* mm-- ne!= ng- nt! oR|= oo|| or| pL+= pl+ pm->* pp++ ps+ pt-> rM%= rS>>= rm% rs>> ss<=>";
const ALLOCATORS: [(&str, &str); 4] = [
    ("nw", " new"),
    ("na", " new[]"),
    ("dl", " delete"),
    ("da", " delete[]"),
];

impl<'a> Parser<'a> {
    /// The template arguments of a function's name become the scope of what follows.
    pub fn name(&mut self, is_function: bool) -> Option<Name> {
        if self.eat("Z") {
            return self.nested(|it| it.local_name(is_function));
        }
        let (is_nested, uses) = (self.eat("N"), self.parameter_uses);
        let mut name = Name {
            qualifiers: if is_nested {
                self.qualifiers(true)
            } else {
                Span::default()
            },
            ..Name::default()
        };
        let (mut lacks_result, mut is_new) = (false, true);
        match self.peek()? {
            b'S' if self.eat("St") => {
                let scope = self.text.add("std");
                (name.text, lacks_result) = self.member(scope)?;
            }
            b'S' => (name.text, is_new) = (self.substitution(is_nested)?.simple()?, false),
            b'T' if is_nested => (name.text, is_new) = (self.any_type(false)?.simple()?, false),
            _ => (name.text, lacks_result) = self.member(Span::default())?,
        }
        loop {
            let has_arguments = self.peek() == Some(b'I') && !name.has_return_type;
            if if is_nested {
                self.eat("E")
            } else {
                !has_arguments
            } {
                name.has_return_type &= !lacks_result;
                return Some(name);
            }
            if std::mem::replace(&mut is_new, true) {
                let scope = self.expansion.is_none().then_some(self.scope.id);
                self.remember(match self.parameter_uses == uses {
                    true => Substitution::Fixed(Type::named(name.text)),
                    false => Substitution::Prefix {
                        text: name.text,
                        scope,
                    },
                });
            }
            name.has_return_type = has_arguments;
            if has_arguments {
                name.text = self.template_arguments(name.text, is_function)?;
            } else {
                (name.text, lacks_result) = self.nested(|it| it.member(name.text))?;
            }
        }
    }

    fn local_name(&mut self, is_function: bool) -> Option<Name> {
        let (outer, uses, expansion) = (
            std::mem::take(&mut self.scope),
            self.parameter_uses,
            self.expansion.take(),
        );
        let function = self.encoding(false)?;
        self.expect("E")?;
        let function = self.text.append(function, "::");
        let mut name = self.name(is_function)?;
        name.text = self.text.join(function, name.text);
        // A discriminator tells namesakes apart, and is not shown.
        match self.rest.as_bytes() {
            [b'_', b'0'..=b'9', ..] => self.rest = &self.rest[2..],
            [b'_', b'_', ..] if self.eat("__") => self.index(10).map(drop)?,
            _ => {}
        }
        if !is_function {
            // The enclosing function's parameters were its own, so the whole means the same anywhere.
            (self.scope, self.parameter_uses) = (outer, uses);
        }
        self.expansion = expansion;
        Some(name)
    }

    /// Adds one component to a scope. Also says whether it is a kind of function without a return type.
    fn member(&mut self, scope: Span) -> Option<(Span, bool)> {
        let mut text = if scope.is_empty() {
            scope
        } else {
            self.text.append(scope, "::")
        };
        let mut lacks_result = false;
        self.eat("L");
        match *self.rest.as_bytes() {
            [b'1'..=b'9', ..] => {
                self.last_identifier = self.identifier()?;
                let is_anonymous = self.last_identifier.starts_with("_GLOBAL__N");
                text = self.text.append(
                    text,
                    if is_anonymous {
                        "(anonymous namespace)"
                    } else {
                        self.last_identifier
                    },
                );
            }
            [kind @ (b'C' | b'D'), b'0'..=b'5', ..] if !self.last_identifier.is_empty() => {
                (self.rest, lacks_result) = (&self.rest[2..], true);
                text = self.text.append(text, if kind == b'D' { "~" } else { "" });
                text = self.text.append(text, self.last_identifier);
            }
            [b'U', ..] => text = self.unnamed_type(text)?,
            [b'c', b'v', ..] if self.eat("cv") => {
                text = self.text.append(text, "operator ");
                let target = self.without_parameters(Self::simple_type)?;
                (text, lacks_result) = (self.text.join(text, target), true);
            }
            _ => {
                let code;
                (code, self.rest) = self.rest.split_at_checked(2)?;
                let in_words = || {
                    ALLOCATORS
                        .iter()
                        .find(|(known, _)| *known == code)
                        .map(|(_, words)| *words)
                };
                let symbol = OPERATORS
                    .split_ascii_whitespace()
                    .find_map(|entry| entry.strip_prefix(code));
                text = self.text.append(text, "operator");
                text = self.text.append(text, symbol.or_else(in_words)?);
            }
        }
        while self.eat("B") {
            for piece in ["[abi:", self.identifier()?, "]"] {
                text = self.text.append(text, piece);
            }
        }
        Some((text, lacks_result))
    }

    fn identifier(&mut self) -> Option<&'a str> {
        let (length, identifier) = (self.take_while(u8::is_ascii_digit).parse().ok()?, self.rest);
        self.rest = identifier.get(length..)?;
        Some(&identifier[..length])
    }

    fn unnamed_type(&mut self, mut text: Span) -> Option<Span> {
        if self.eat("Ul") {
            let opening = self.text.append(text, "{lambda");
            text = self.without_parameters(|it| it.parameters(opening))?;
            self.expect("E")?;
        } else {
            self.expect("Ut")?;
            text = self.text.append(text, "{unnamed type");
        }
        let number = self.index(10)? + 1;
        self.last_identifier = "";
        Some(self.text.append(text, &format!("#{number}}}")))
    }

    /// In a lambda's signature or a conversion, a template parameter refers to arguments that have yet to come.
    fn without_parameters(&mut self, rule: impl FnOnce(&mut Self) -> Option<Span>) -> Option<Span> {
        let uses = self.parameter_uses;
        rule(self).filter(|_| self.parameter_uses == uses)
    }

    /// `S_`, `S0_` and so on, or an abbreviation for a class of the standard library.
    pub fn substitution(&mut self, is_prefix: bool) -> Option<Type> {
        self.expect("S")?;
        let (short, class, arguments) = match self.peek()? {
            b'a' => ("allocator", "allocator", ""),
            b'b' => ("basic_string", "basic_string", ""),
            b's' => (
                "string",
                "basic_string",
                "<char, std::char_traits<char>, std::allocator<char> >",
            ),
            b'i' => (
                "istream",
                "basic_istream",
                "<char, std::char_traits<char> >",
            ),
            b'o' => (
                "ostream",
                "basic_ostream",
                "<char, std::char_traits<char> >",
            ),
            b'd' => (
                "iostream",
                "basic_iostream",
                "<char, std::char_traits<char> >",
            ),
            _ => {
                self.last_identifier = "";
                let index = self.index(36)?;
                return self.recall(*self.substitutions.get(index)?);
            }
        };
        (self.rest, self.last_identifier) = (&self.rest[1..], class);
        let in_full = is_prefix && matches!(self.peek(), Some(b'C' | b'D'));
        let pieces = if in_full {
            ["std::", class, arguments]
        } else {
            ["std::", short, ""]
        };
        Some(Type::named(
            pieces
                .into_iter()
                .fold(Span::default(), |text, piece| self.text.append(text, piece)),
        ))
    }

    fn recall(&mut self, substitution: Substitution<'a>) -> Option<Type> {
        match substitution {
            Substitution::Fixed(known) => Some(known),
            Substitution::Dependent(source) => self.reread(source),
            Substitution::Prefix { text, scope } => {
                self.parameter_uses += 1;
                (scope == Some(self.scope.id)).then_some(Type::named(text))
            }
        }
    }

    pub fn template_arguments(&mut self, template: Span, opens_scope: bool) -> Option<Span> {
        self.expect("I")?;
        let (identifier, mut kept) = (self.last_identifier, Vec::new());
        let opening = if self.text.get(template).ends_with('<') {
            " <"
        } else {
            "<"
        };
        let mut list = self.list(template, opening);
        let mut ends_in_empty_pack = false;
        while !self.eat("E") {
            let is_pack = self.eat("J");
            let (mut members, before) = (Vec::new(), list.length);
            while !(is_pack && self.eat("E")) {
                self.add_to_list(&mut list, |member| {
                    members.extend(opens_scope.then_some(member))
                })?;
                if !is_pack {
                    break;
                }
            }
            ends_in_empty_pack = list.length == before;
            if opens_scope {
                kept.push(if is_pack {
                    Argument::Pack(members)
                } else {
                    Argument::One(*members.first()?)
                });
            }
        }
        if opens_scope {
            self.scopes += 1;
            self.scope = Scope {
                id: self.scopes,
                arguments: kept,
            };
        }
        self.last_identifier = identifier;
        let is_spaced = self.text.get(list.text).ends_with('>') && !ends_in_empty_pack;
        Some(
            self.text
                .append(list.text, if is_spaced { " >" } else { ">" }),
        )
    }
}
