//! The names in an expression that could not be looked up before the template was instantiated.

use super::substitutions::Substitution;
use super::text::TextSpan;
use super::{Dialect, ItaniumParser};

impl ItaniumParser<'_> {
    pub fn is_at_unresolved_name(&self) -> bool {
        matches!(
            self.input.remaining(),
            [b'1'..=b'9', ..] | [b's', b'r', ..] | [b'o' | b'd', b'n', ..]
        )
    }

    /// `<unresolved-name>`, after any `gs`.
    pub fn unresolved_name(&mut self, head: TextSpan) -> Option<TextSpan> {
        if !self.input.eat("sr") {
            return self.base_unresolved_name(head);
        }
        // To gcc any scope is a `<type>`, whose parts enter the substitution table.
        let scope = if self.is_at_qualifier_levels() && self.rely_on_dialect() == Dialect::Clang {
            self.qualifier_levels(head)?
        } else {
            self.whole_type(head)?
        };
        let scope = self.text.append(scope, "::");
        self.base_unresolved_name(scope)
    }

    /// What follows `.` or `->`.
    pub fn member_name(&mut self) -> Option<TextSpan> {
        // gcc mangles the `~` of some destructors as the operator.
        if self.input.eat("co") {
            return self.destructor_name(TextSpan::EMPTY);
        }
        if matches!(self.input.remaining(), [b'L', ..] | [b'g', b's', ..]) {
            return self.expression(TextSpan::EMPTY);
        }
        self.unresolved_name(TextSpan::EMPTY)
    }

    /// Whether the scope that comes next can be a list of `<unresolved-qualifier-level>`. That
    /// starts with an identifier, or with `N` and a type that has no name yet.
    fn is_at_qualifier_levels(&self) -> bool {
        let mut input = self.input;
        if !input.eat("N") {
            return input.is_at_digit();
        }
        let first_type = match self.substitution_at(input) {
            Some(Substitution::Dependent(part)) => part.mangled.as_bytes(),
            _ => input.remaining(),
        };
        matches!(first_type, [b'T' | b'D' | b'u', ..])
    }

    fn qualifier_levels(&mut self, head: TextSpan) -> Option<TextSpan> {
        let mut text = if self.input.eat("N") {
            self.whole_type(head)?
        } else {
            self.simple_id(head)?
        };
        while !self.input.eat("E") {
            let scope = self.text.append(text, "::");
            text = self.within_limits(|parser| parser.simple_id(scope))?;
        }
        Some(text)
    }

    /// `<base-unresolved-name>`.
    fn base_unresolved_name(&mut self, head: TextSpan) -> Option<TextSpan> {
        if self.input.is_at_digit() {
            return self.simple_id(head);
        }
        if self.input.eat("dn") {
            return self.destructor_name(head);
        }
        // Older compilers leave out the `on`.
        self.input.eat("on");
        let operator = self.operator_name(head)?;
        self.optional_template_args(operator)
    }

    /// `<destructor-name>`.
    fn destructor_name(&mut self, head: TextSpan) -> Option<TextSpan> {
        let tilde = self.text.append(head, "~");
        if self.input.is_at_digit() && self.rely_on_dialect() == Dialect::Clang {
            return self.simple_id(tilde);
        }
        self.whole_type(tilde)
    }

    /// `<simple-id>`.
    fn simple_id(&mut self, head: TextSpan) -> Option<TextSpan> {
        let name = self.identifier(head)?;
        let name = self.abi_tags(name)?;
        self.optional_template_args(name)
    }

    pub fn optional_template_args(&mut self, name: TextSpan) -> Option<TextSpan> {
        if self.input.peek() == Some(b'I') {
            return self.template_args(name);
        }
        Some(name)
    }
}
