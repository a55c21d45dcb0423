//! Concepts: type constraints, requires-clauses and requires-expressions.

use super::lists::CommaList;
use super::scope::Binding;
use super::text::TextSpan;
use super::{ItaniumParser, NameRole};

impl ItaniumParser<'_> {
    /// Skips `Q` and its expression, if they come next.
    #[inline]
    pub fn skip_requires_clause(&mut self) -> Option<()> {
        if self.input.eat("Q") {
            self.skip_constraint(|parser| parser.expression(TextSpan::EMPTY))?;
        }
        Some(())
    }

    /// Skips the conditions of clang's `__attribute__((enable_if))`, if they come next.
    #[inline]
    pub fn skip_enable_if_attribute(&mut self) -> Option<()> {
        if self.input.eat("Ua9enable_if") {
            self.skip_constraint(|parser| parser.template_args(TextSpan::EMPTY))?;
        }
        Some(())
    }

    /// Skips a `<type-constraint>`, as in `template <std::integral T>`.
    pub fn skip_type_constraint(&mut self) -> Option<()> {
        self.skip_constraint(|parser| Some(parser.name(NameRole::Type)?.text))
    }

    /// A constraint has to be parsed, since the rest of the name can refer to its parts.
    fn skip_constraint(
        &mut self,
        constraint: impl FnOnce(&mut Self) -> Option<TextSpan>,
    ) -> Option<()> {
        let class_name = self.class_name;
        self.in_scope(Binding::Unprinted, constraint)?;
        self.class_name = class_name;
        Some(())
    }

    /// A requires-expression, after its `rq`, or after `rQ` if it `has_parameters`.
    pub fn requires_expression(
        &mut self,
        head: TextSpan,
        has_parameters: bool,
    ) -> Option<TextSpan> {
        let mut text = self.text.append(head, "requires ");
        if has_parameters {
            let mut list = CommaList::new(self.text.append(text, "("));
            while !self.input.eat("_") {
                self.push_element(&mut list, Self::any_type)?;
            }
            text = self.text.append(list.text, ") ");
        }

        text = self.text.append(text, "{ ");
        while !self.input.eat("E") {
            text = self.within_limits(|parser| parser.requirement(text))?;
            text = self.text.append(text, "; ");
        }
        Some(self.text.append(text, "}"))
    }

    /// `<requirement>`.
    fn requirement(&mut self, head: TextSpan) -> Option<TextSpan> {
        match self.input.take(1)? {
            "X" => self.expression_requirement(head),
            "T" => {
                let keyword = self.text.append(head, "typename ");
                self.whole_type(keyword)
            }
            "Q" => {
                let keyword = self.text.append(head, "requires ");
                self.expression(keyword)
            }
            _ => None,
        }
    }

    /// `a + b`, or with demands on it, `{a + b} noexcept -> Concept`.
    fn expression_requirement(&mut self, head: TextSpan) -> Option<TextSpan> {
        let expression = self.expression(TextSpan::EMPTY)?;
        if !matches!(self.input.peek()?, b'N' | b'R') {
            return Some(self.text.join(head, expression));
        }

        let mut text = self.text.append(head, "{");
        text = self.text.join(text, expression);
        text = self.text.append(text, "}");
        if self.input.eat("N") {
            text = self.text.append(text, " noexcept");
        }
        if self.input.eat("R") {
            text = self.text.append(text, " -> ");
            let concept = self.name(NameRole::Type)?;
            text = self.text.join(text, concept.text);
        }
        Some(text)
    }
}
