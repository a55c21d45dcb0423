//! Demangles the C++ names that hold no expression, in one pass and as `c++filt -i` spells them.
//!
//! The grammar is that of the Itanium C++ ABI, section 5.1. Every method returns `None` for what it leaves out.

use super::text::{Span, Text};
use super::types::Type;
use crate::core::limits;

pub fn demangle(name: &str) -> Option<String> {
    let mut parser = Parser {
        rest: name.strip_prefix("_Z")?,
        text: Text::default(),
        substitutions: Vec::with_capacity(32),
        scope: Scope::default(),
        scopes: 0,
        parameter_uses: 0,
        expansion: None,
        is_rereading: false,
        last_identifier: "",
        depth: 0,
        steps: 16 * name.len(),
    };
    let encoding = parser.encoding(true)?;
    let whole = parser.clones(encoding)?;
    Some(parser.text.get(whole).to_owned()).filter(|text| text.len() <= limits::NAME_LENGTH)
}

pub struct Parser<'a> {
    pub rest: &'a str,
    pub text: Text,
    pub substitutions: Vec<Substitution<'a>>,
    pub scope: Scope,
    /// How many scopes there have been.
    pub scopes: u32,
    /// Goes up with each template parameter read, which tells whether a piece depends on one.
    pub parameter_uses: u32,
    pub expansion: Option<Expansion>,
    /// What is read a second time adds no substitutions.
    pub is_rereading: bool,
    /// What a constructor is called.
    pub last_identifier: &'a str,
    depth: usize,
    steps: usize,
}

/// What `S_`, `S0_` and so on stand for.
#[derive(Clone, Copy)]
pub enum Substitution<'a> {
    Fixed(Type),
    /// A type with a template parameter in it, which means something else in each scope and each turn of a pack.
    Dependent(&'a str),
    /// The same for the start of a nested name, which holds only in the scope that it was read in.
    Prefix {
        text: Span,
        scope: Option<u32>,
    },
}

/// The template arguments of the function being read, which `T_`, `T0_` and so on stand for.
#[derive(Default)]
pub struct Scope {
    pub id: u32,
    pub arguments: Vec<Argument>,
}

pub enum Argument {
    One(Type),
    Pack(Vec<Type>),
}

#[derive(Clone, Copy)]
pub struct Expansion {
    pub turn: usize,
    /// Known once the pattern has named its pack.
    pub length: Option<usize>,
}

impl<'a> Parser<'a> {
    #[inline]
    pub fn peek(&self) -> Option<u8> {
        self.rest.as_bytes().first().copied()
    }

    #[inline]
    pub fn eat(&mut self, prefix: &str) -> bool {
        self.rest
            .strip_prefix(prefix)
            .map(|rest| self.rest = rest)
            .is_some()
    }

    #[inline]
    pub fn expect(&mut self, prefix: &str) -> Option<()> {
        self.eat(prefix).then_some(())
    }

    /// `_` is 0, `0_` is 1, and so on.
    #[inline]
    pub fn index(&mut self, radix: u32) -> Option<usize> {
        let digits = self.take_while(|byte| byte.is_ascii_digit() || byte.is_ascii_uppercase());
        let index = if digits.is_empty() {
            0
        } else {
            usize::from(u16::from_str_radix(digits, radix).ok()?) + 1
        };
        self.expect("_").map(|()| index)
    }

    /// `wanted` must accept only ASCII.
    #[inline]
    pub fn take_while(&mut self, wanted: impl Fn(&u8) -> bool) -> &'a str {
        let taken;
        (taken, self.rest) = self
            .rest
            .split_at(self.rest.bytes().take_while(wanted).count());
        taken
    }

    #[inline]
    pub fn remember(&mut self, substitution: Substitution<'a>) {
        if !self.is_rereading {
            self.substitutions.push(substitution);
        }
    }

    /// Runs a rule that can recur or repeat earlier text, within the limits on depth, time and size.
    #[inline]
    pub fn nested<T>(&mut self, rule: impl FnOnce(&mut Self) -> Option<T>) -> Option<T> {
        self.steps = self.steps.checked_sub(1)?;
        if self.depth >= limits::NESTING {
            return None;
        }
        self.depth += 1;
        let result = rule(self);
        self.depth -= 1;
        result.filter(|_| self.text.len() <= 4 * limits::NAME_LENGTH)
    }

    /// A function or a variable. One that only encloses a local name is shown without its return type.
    pub fn encoding(&mut self, shows_return_type: bool) -> Option<Span> {
        for (code, offsets, words) in [
            ("Th", 1, "non-virtual thunk to "),
            ("Tv", 2, "virtual thunk to "),
        ] {
            if self.eat(code) {
                for _ in 0..offsets {
                    self.take_while(|byte| byte.is_ascii_digit() || *byte == b'n');
                    self.expect("_")?;
                }
                let (words, target) = (
                    self.text.add(words),
                    self.nested(|it| it.encoding(shows_return_type))?,
                );
                return Some(self.text.join(words, target));
            }
        }
        let name = self.name(true)?;
        if matches!(self.peek(), None | Some(b'E' | b'.')) {
            return name.qualifiers.is_empty().then_some(name.text);
        }
        let mut text = name.text;
        if name.has_return_type {
            let result = self.simple_type()?;
            if shows_return_type {
                let result = self.text.append(result, " ");
                text = self.text.join(result, text);
            }
        }
        text = self.parameters(text)?;
        Some(self.text.join(text, name.qualifiers))
    }

    /// `.cold`, `.isra.0` and the like.
    fn clones(&mut self, mut text: Span) -> Option<Span> {
        while !self.rest.is_empty() {
            let start = self.rest;
            self.expect(".")?;
            if self
                .take_while(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_'))
                .is_empty()
            {
                return None;
            }
            while matches!(self.rest.as_bytes(), [b'.', b'0'..=b'9', ..]) && self.eat(".") {
                self.take_while(u8::is_ascii_digit);
            }
            for piece in [" [clone ", &start[..start.len() - self.rest.len()], "]"] {
                text = self.text.append(text, piece);
            }
        }
        Some(text)
    }
}
