//! Types, and the lists of them that are parameters and template arguments.

use super::parser::{Argument, Expansion, Parser, Substitution};
use super::text::Span;

/// C++ writes a declarator inside some types: `void (*` and `)(int)`.
#[derive(Clone, Copy)]
pub struct Type {
    left: Span,
    right: Span,
    kind: Kind,
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Plain,
    Qualified,
    Function,
    Array,
    Reference,
    RvalueReference,
}

impl Type {
    pub fn named(left: Span) -> Self {
        Self {
            left,
            right: Span::default(),
            kind: Kind::Plain,
        }
    }

    /// Its text, if no part of it would follow a declarator.
    pub fn simple(self) -> Option<Span> {
        self.right.is_empty().then_some(self.left)
    }
}

pub struct List {
    pub text: Span,
    pub length: usize,
}

fn built_in(code: &[u8]) -> Option<&'static str> {
    Some(match code {
        [b'a', ..] => "signed char",
        [b'b', ..] => "bool",
        [b'c', ..] => "char",
        [b'd', ..] => "double",
        [b'e', ..] => "long double",
        [b'f', ..] => "float",
        [b'g', ..] => "__float128",
        [b'h', ..] => "unsigned char",
        [b'i', ..] => "int",
        [b'j', ..] => "unsigned int",
        [b'l', ..] => "long",
        [b'm', ..] => "unsigned long",
        [b'n', ..] => "__int128",
        [b'o', ..] => "unsigned __int128",
        [b's', ..] => "short",
        [b't', ..] => "unsigned short",
        [b'v', ..] => "void",
        [b'w', ..] => "wchar_t",
        [b'x', ..] => "long long",
        [b'y', ..] => "unsigned long long",
        [b'z', ..] => "...",
        [b'D', b'a', ..] => "auto",
        [b'D', b'c', ..] => "decltype(auto)",
        [b'D', b'i', ..] => "char32_t",
        [b'D', b'n', ..] => "decltype(nullptr)",
        [b'D', b's', ..] => "char16_t",
        [b'D', b'u', ..] => "char8_t",
        _ => return None,
    })
}

impl<'a> Parser<'a> {
    pub fn simple_type(&mut self) -> Option<Span> {
        self.any_type(true)?.simple()
    }

    /// At the start of a nested name, template arguments belong to that name, and `takes_arguments` is false.
    pub fn any_type(&mut self, takes_arguments: bool) -> Option<Type> {
        if let Some(name) = built_in(self.rest.as_bytes()) {
            self.rest = &self.rest[1 + usize::from(self.peek() == Some(b'D'))..];
            return Some(Type::named(self.text.add(name)));
        }
        self.nested(|it| it.substitutable_type(takes_arguments))
    }

    fn substitutable_type(&mut self, takes_arguments: bool) -> Option<Type> {
        let (source, uses) = (self.rest, self.parameter_uses);
        let remember = |parser: &mut Self, found: Type| {
            let source = &source[..source.len() - parser.rest.len()];
            let is_fixed = parser.parameter_uses == uses;
            parser.remember(if is_fixed {
                Substitution::Fixed(found)
            } else {
                Substitution::Dependent(source)
            });
            found
        };
        let template = match source.as_bytes() {
            [b'T', ..] => self
                .template_parameter()
                .map(|found| remember(self, found))?,
            [b'S', second, ..] if *second != b't' => self.substitution(false)?,
            _ => return self.compound_type().map(|found| remember(self, found)),
        };
        if self.peek() != Some(b'I') || !takes_arguments {
            return Some(template);
        }
        let text = self.template_arguments(template.simple()?, false)?;
        Some(remember(self, Type::named(text)))
    }

    /// Reads a type again, with what its template parameters stand for now.
    pub fn reread(&mut self, source: &'a str) -> Option<Type> {
        let saved = (
            std::mem::replace(&mut self.rest, source),
            std::mem::replace(&mut self.is_rereading, true),
        );
        let found = self.any_type(true);
        (self.rest, self.is_rereading) = saved;
        found
    }

    fn template_parameter(&mut self) -> Option<Type> {
        self.expect("T")?;
        let index = self.index(10)?;
        self.parameter_uses += 1;
        match self.scope.arguments.get(index)? {
            Argument::One(argument) => Some(*argument),
            Argument::Pack(members) => {
                let expansion = self.expansion.as_mut()?;
                expansion.length = Some(members.len());
                Some(
                    members
                        .get(expansion.turn)
                        .copied()
                        .unwrap_or_else(|| Type::named(Span::default())),
                )
            }
        }
    }

    fn compound_type(&mut self) -> Option<Type> {
        match self.peek()? {
            b'r' | b'V' | b'K' => self.qualified_type(),
            b'F' => self.function_type(Span::default()),
            b'P' if self.eat("P") => self
                .any_type(true)
                .and_then(|target| self.declare(target, "*", Kind::Plain)),
            b'R' if self.eat("R") => match self.any_type(true)? {
                target @ Type {
                    kind: Kind::Reference,
                    ..
                } => Some(target),
                target @ Type {
                    kind: Kind::RvalueReference,
                    left,
                    ..
                } => Some(Type {
                    left: left.without_last(),
                    kind: Kind::Reference,
                    ..target
                }),
                target => self.declare(target, "&", Kind::Reference),
            },
            b'O' if self.eat("O") => match self.any_type(true)? {
                target @ Type {
                    kind: Kind::Reference | Kind::RvalueReference,
                    ..
                } => Some(target),
                target => self.declare(target, "&&", Kind::RvalueReference),
            },
            b'A' if self.eat("A") => self.array_type(),
            b'M' if self.eat("M") => {
                let (class, member) = (self.simple_type()?, self.any_type(true)?);
                let opened = self.declare(
                    member,
                    if member.right.is_empty() { " " } else { "" },
                    Kind::Plain,
                )?;
                let left = self.text.join(opened.left, class);
                Some(Type {
                    left: self.text.append(left, "::*"),
                    ..opened
                })
            }
            b'N' | b'Z' | b'S' | b'1'..=b'9' => Some(Type::named(self.name(false)?.text)),
            _ => None,
        }
    }

    fn declare(
        &mut self,
        Type {
            mut left,
            mut right,
            kind: inner,
        }: Type,
        mark: &str,
        kind: Kind,
    ) -> Option<Type> {
        if matches!(inner, Kind::Function | Kind::Array) {
            let closing = self.text.add(")");
            right = self.text.join(closing, right);
            left = self
                .text
                .append(left, if inner == Kind::Array { " (" } else { "(" });
        }
        let is_reference = matches!(inner, Kind::Reference | Kind::RvalueReference);
        (!is_reference).then(|| Type {
            left: self.text.append(left, mark),
            right,
            kind,
        })
    }

    /// With `of_method`, also `&` or `&&`.
    pub fn qualifiers(&mut self, of_method: bool) -> Span {
        let [is_restrict, is_volatile, is_const] = ["r", "V", "K"].map(|code| self.eat(code));
        let [is_lvalue, is_rvalue] = ["R", "O"].map(|code| of_method && self.eat(code));
        let words = [
            (is_const, " const"),
            (is_volatile, " volatile"),
            (is_restrict, " restrict"),
            (is_lvalue, " &"),
            (is_rvalue, " &&"),
        ];
        words
            .into_iter()
            .filter(|(has, _)| *has)
            .fold(Span::default(), |text, (_, word)| {
                self.text.append(text, word)
            })
    }

    fn qualified_type(&mut self) -> Option<Type> {
        let qualifiers = self.qualifiers(false);
        if self.peek() == Some(b'F') {
            return self.function_type(qualifiers);
        }
        let inner = self.any_type(true)?;
        let is_repeated = self
            .text
            .get(inner.left)
            .ends_with(self.text.get(qualifiers));
        match inner.kind {
            Kind::Qualified | Kind::Array if is_repeated => Some(inner),
            Kind::Array => Some(Type {
                left: self.text.join(inner.left, qualifiers),
                ..inner
            }),
            Kind::Plain => Some(Type {
                left: self.text.join(inner.left, qualifiers),
                kind: Kind::Qualified,
                ..inner
            }),
            _ => None,
        }
    }

    fn function_type(&mut self, qualifiers: Span) -> Option<Type> {
        self.expect("F")?;
        let result = self.simple_type()?;
        let (left, parameters) = (
            self.text.append(result, " "),
            self.parameters(Span::default())?,
        );
        self.expect("E")?;
        Some(Type {
            left,
            right: self.text.join(parameters, qualifiers),
            kind: Kind::Function,
        })
    }

    fn array_type(&mut self) -> Option<Type> {
        let length = self.take_while(u8::is_ascii_digit);
        self.expect("_")?;
        let element = self.any_type(true)?;
        let inner = if element.kind == Kind::Array {
            element.right.without_first()
        } else {
            element.right
        };
        let own = [" [", length, "]"]
            .into_iter()
            .fold(Span::default(), |text, piece| self.text.append(text, piece));
        let is_known = element.kind == Kind::Array || inner.is_empty();
        is_known.then(|| Type {
            left: element.left,
            right: self.text.join(own, inner),
            kind: Kind::Array,
        })
    }

    /// Adds a function's parameters, in parentheses.
    pub fn parameters(&mut self, head: Span) -> Option<Span> {
        let mut list = self.list(head, "(");
        if !self.eat("v") {
            self.add_to_list(&mut list, drop)?;
            while !matches!(self.peek(), None | Some(b'E' | b'.')) {
                self.add_to_list(&mut list, drop)?;
            }
        }
        Some(self.text.append(list.text, ")"))
    }

    pub fn list(&mut self, head: Span, opening: &str) -> List {
        List {
            text: self.text.append(head, opening),
            length: 0,
        }
    }

    /// Adds a type, a constant, or a type for each member of a pack, and shows each to `seen`.
    pub fn add_to_list(&mut self, list: &mut List, mut seen: impl FnMut(Type)) -> Option<()> {
        let mut add = |parser: &mut Self, read: &mut dyn FnMut(&mut Self) -> Option<Type>| {
            let head = if list.length > 0 {
                parser.text.append(list.text, ", ")
            } else {
                list.text
            };
            let member = read(parser)?;
            let head = parser.text.join(head, member.left);
            *list = List {
                text: parser.text.join(head, member.right),
                length: list.length + 1,
            };
            seen(member);
            Some(())
        };
        if self.eat("L") {
            return add(self, &mut |it| it.constant().map(Type::named));
        } else if !self.eat("Dp") {
            return add(self, &mut |it| it.any_type(true));
        }
        let (source, outer) = (
            self.rest,
            self.expansion.replace(Expansion {
                turn: 0,
                length: None,
            }),
        );
        self.any_type(true)?;
        let (pattern, length) = (
            &source[..source.len() - self.rest.len()],
            self.expansion?.length?,
        );
        for turn in 0..length {
            self.expansion = Some(Expansion { turn, length: None });
            add(self, &mut |it| it.reread(pattern))?;
        }
        self.expansion = outer;
        // The expansion takes a number too, but is no single type: a reference to it is left out.
        self.remember(Substitution::Dependent(""));
        Some(())
    }

    fn constant(&mut self) -> Option<Span> {
        if let Some(truth) = [("b0E", "false"), ("b1E", "true")]
            .into_iter()
            .find(|(code, _)| self.eat(code))
        {
            return Some(self.text.add(truth.1));
        }
        let suffixes = [
            ("i", ""),
            ("j", "u"),
            ("l", "l"),
            ("m", "ul"),
            ("x", "ll"),
            ("y", "ull"),
        ];
        let (mut text, mut suffix) = (Span::default(), "");
        if let Some((_, known)) = suffixes.into_iter().find(|(code, _)| self.eat(code)) {
            suffix = known;
        } else if matches!(self.peek()?, b'd'..=b'g') {
            return None;
        } else {
            let (opening, kind) = (self.text.add("("), self.simple_type()?);
            text = self.text.join(opening, kind);
            text = self.text.append(text, ")");
        }
        let (sign, digits) = (
            if self.eat("n") { "-" } else { "" },
            self.take_while(u8::is_ascii_digit),
        );
        self.expect("E").filter(|()| !digits.is_empty())?;
        Some(
            [sign, digits, suffix]
                .into_iter()
                .fold(text, |text, piece| self.text.append(text, piece)),
        )
    }
}
