//! One component of a name: an identifier, a constructor, an operator or a lambda.

use std::ops::Range;

use super::lists::CommaList;
use super::text::TextSpan;
use super::{ItaniumParser, NameRole};

pub struct UnqualifiedName {
    /// The enclosing scope, followed by this component.
    pub text: TextSpan,
    /// Whether it is a constructor, destructor or conversion operator.
    pub omits_return_type: bool,
    /// Whether it enters the substitution table when more of the name follows.
    pub is_substitutable: bool,
}

impl ItaniumParser<'_> {
    /// `<unqualified-name>`, appended to the scope that encloses it.
    #[inline]
    pub fn unqualified_name(&mut self, scope: TextSpan) -> Option<UnqualifiedName> {
        let mut head = scope;
        if !scope.is_empty() {
            head = self.text.append(scope, "::");
        }
        if !self.input.is_at_digit() {
            return self.uncommon_name(head, scope);
        }

        let mut text = self.identifier(head)?;
        if self.input.peek() == Some(b'B') {
            text = self.abi_tags(text)?;
        }
        Some(UnqualifiedName {
            text,
            omits_return_type: false,
            is_substitutable: true,
        })
    }

    /// Any `<unqualified-name>` but a plain identifier. `head` is the scope and its `::`.
    fn uncommon_name(&mut self, mut head: TextSpan, scope: TextSpan) -> Option<UnqualifiedName> {
        let module = self.module_name()?;
        // A constrained friend is mangled as a member of the class that defines it.
        if self.input.eat("F") {
            head = self.text.append(head, "friend ");
        }
        // `L` marks internal linkage, which is not printed.
        self.input.eat("L");

        let is_inherited_ctor = self.input.remaining().starts_with(b"CI");
        let (mut text, omits_return_type) = match self.input.remaining() {
            [b'1'..=b'9', ..] => (self.identifier(head)?, false),
            [b'C' | b'D', b'0'..=b'5', ..] => (self.ctor_dtor_name(head, scope)?, true),
            [b'C', b'I', b'0'..=b'5', ..] => (self.inherited_ctor_name(head)?, true),
            [b'D', b'C', ..] => (self.structured_binding(head)?, false),
            [b'U', ..] => (self.unnamed_type_name(head)?, false),
            [b'c', b'v', ..] => (self.conversion_operator_name(head)?, true),
            _ => (self.operator_name(head)?, false),
        };
        if !module.is_empty() {
            text = self.text.append(text, "@");
            text = self.text.join(text, module);
        }
        Some(UnqualifiedName {
            text: self.abi_tags(text)?,
            omits_return_type,
            is_substitutable: !(is_inherited_ctor && has_mark_of_clang(self.whole_input)),
        })
    }

    #[inline]
    pub fn identifier(&mut self, head: TextSpan) -> Option<TextSpan> {
        let identifier = self.input.source_name()?;
        self.class_name = identifier;
        if identifier.starts_with("_GLOBAL__N") {
            return Some(self.text.append(head, "(anonymous namespace)"));
        }
        Some(self.text.append(head, identifier))
    }

    /// `<ctor-dtor-name>`. Its digit says which variant it is, and is not printed.
    fn ctor_dtor_name(&mut self, head: TextSpan, class: TextSpan) -> Option<TextSpan> {
        if class.is_empty() {
            return None;
        }
        let is_destructor = self.input.take(2)?.starts_with('D');
        let tilde = if is_destructor { "~" } else { "" };
        let head = self.text.append(head, tilde);
        Some(self.append_class_name(head, class))
    }

    /// A constructor that `using Base::Base` brings in. It has the name of the base.
    ///
    /// Unlike gcc and the ABI, clang enters neither the base nor the constructor into the
    /// substitution table. Either reading succeeds, so only a guess at the compiler can choose.
    fn inherited_ctor_name(&mut self, head: TextSpan) -> Option<TextSpan> {
        self.input.skip(3);
        // The search is paid for, as a hostile name could ask for one every few bytes.
        self.spend_steps(self.whole_input.len())?;
        let base = if has_mark_of_clang(self.whole_input) {
            self.within_limits(|parser| parser.name(NameRole::Type))?
                .text
        } else {
            self.whole_type(TextSpan::EMPTY)?
        };
        Some(self.append_class_name(head, base))
    }

    fn append_class_name(&mut self, head: TextSpan, class: TextSpan) -> TextSpan {
        if !self.class_name.is_empty() {
            return self.text.append(head, self.class_name);
        }
        let name = class.part(last_identifier(self.text.get(class)));
        self.text.join(head, name)
    }

    /// The variable behind `auto [a, b] = ...`.
    fn structured_binding(&mut self, head: TextSpan) -> Option<TextSpan> {
        self.input.expect("DC")?;
        let mut list = CommaList::new(self.text.append(head, "["));
        while !self.input.eat("E") {
            self.push_text(&mut list, |parser| parser.identifier(TextSpan::EMPTY))?;
        }
        Some(self.text.append(list.text, "]"))
    }

    /// `<abi-tags>`, if there are any.
    #[inline]
    pub fn abi_tags(&mut self, mut text: TextSpan) -> Option<TextSpan> {
        while self.input.eat("B") {
            let tag = self.input.source_name()?;
            text = self.text.append_all(text, ["[abi:", tag, "]"]);
        }
        Some(text)
    }
}

/// libc++'s namespace, clang's name for a lambda, or the declaration of a template parameter.
fn has_mark_of_clang(name: &str) -> bool {
    ["St3__1", "$_", "ITk", "ITn"]
        .iter()
        .any(|mark| name.contains(mark))
}

/// Where a class's own name is in its text, as `B` is in `a::B@m[abi:x]<c::D>`.
fn last_identifier(class: &str) -> Range<usize> {
    let mut end = class.len();
    let mut depth = 0_usize;
    for (position, byte) in class.bytes().enumerate().rev() {
        match byte {
            b'>' | b']' | b'}' | b')' => depth += 1,
            b'<' | b'[' | b'{' | b'(' => depth = depth.saturating_sub(1),
            b':' if depth == 0 && class[..position].ends_with(':') => return position + 1..end,
            _ => {}
        }
        if depth == 0 && matches!(byte, b'<' | b'[' | b'@') {
            end = position;
        }
    }
    0..end
}
