//! The types that C++ writes around a declarator: functions, pointers, references and arrays.

use super::text::TextSpan;
use super::{DemangledType, ItaniumParser, TypeKind};

impl ItaniumParser<'_> {
    #[inline]
    pub fn is_at_function_type(&self) -> bool {
        matches!(
            self.input.remaining(),
            [b'F', ..] | [b'D', b'o' | b'O' | b'w' | b'x', ..]
        )
    }

    /// `<function-type>`, whose `qualifiers` have been read already.
    pub fn function_type(&mut self, qualifiers: TextSpan) -> Option<DemangledType> {
        let mut exceptions = self.exception_spec()?;
        if self.input.eat("Dx") {
            exceptions = self.text.append(exceptions, " transaction_safe");
        }
        self.input.expect("F")?;
        // `Y` marks `extern "C"`, which is not printed.
        self.input.eat("Y");

        let result = self.any_type()?;
        let space = if result.right.is_empty() { " " } else { "" };
        let left = self.text.append(result.left, space);

        let mut right = self.parameter_types(TextSpan::EMPTY)?;
        right = self.text.join(right, qualifiers);
        right = self.ref_qualifier(right);
        right = self.text.join(right, exceptions);
        self.input.expect("E")?;
        Some(DemangledType {
            left,
            right: self.text.join(right, result.right),
            kind: TypeKind::Function,
        })
    }

    /// `<exception-spec>`, which is empty if none comes next.
    fn exception_spec(&mut self) -> Option<TextSpan> {
        if self.input.eat("Do") {
            Some(self.text.add(" noexcept"))
        } else if self.input.eat("DO") {
            let keyword = self.text.add(" noexcept");
            self.expression_list(keyword, ["(", ")"], "E")
        } else if self.input.eat("Dw") {
            let keyword = self.text.add(" throw");
            self.args_in_parentheses(keyword)
        } else {
            Some(TextSpan::EMPTY)
        }
    }

    /// The `<ref-qualifier>` of a member function, if it has one.
    #[inline]
    pub fn ref_qualifier(&mut self, head: TextSpan) -> TextSpan {
        if self.input.eat("R") {
            self.text.append(head, " &")
        } else if self.input.eat("O") {
            self.text.append(head, " &&")
        } else {
            head
        }
    }

    pub fn pointer_type(&mut self) -> Option<DemangledType> {
        self.input.expect("P")?;
        let target = self.any_type()?;
        self.add_declarator(target, "*", TypeKind::Plain)
    }

    /// References collapse: `&` applied to either kind of reference gives `&`.
    pub fn lvalue_reference_type(&mut self) -> Option<DemangledType> {
        self.input.expect("R")?;
        let target = self.any_type()?;
        match target.kind {
            TypeKind::LvalueReference => Some(target),
            TypeKind::RvalueReference => Some(DemangledType {
                left: target.left.without_last_byte(),
                right: target.right,
                kind: TypeKind::LvalueReference,
            }),
            _ => self.add_declarator(target, "&", TypeKind::LvalueReference),
        }
    }

    /// References collapse: `&&` applied to a reference leaves it as it is.
    pub fn rvalue_reference_type(&mut self) -> Option<DemangledType> {
        self.input.expect("O")?;
        let target = self.any_type()?;
        match target.kind {
            TypeKind::LvalueReference | TypeKind::RvalueReference => Some(target),
            _ => self.add_declarator(target, "&&", TypeKind::RvalueReference),
        }
    }

    /// `<pointer-to-member-type>`.
    pub fn pointer_to_member_type(&mut self) -> Option<DemangledType> {
        self.input.expect("M")?;
        let class = self.whole_type(TextSpan::EMPTY)?;
        let member = self.any_type()?;

        let space = if member.right.is_empty() { " " } else { "" };
        let mut pointer = self.add_declarator(member, space, TypeKind::Plain)?;
        pointer.left = self.text.join(pointer.left, class);
        pointer.left = self.text.append(pointer.left, "::*");
        Some(pointer)
    }

    /// Makes a type of `kind` by writing a declarator such as `*` between the halves of `target`.
    /// In a function or an array it needs parentheses, and nothing can point to a reference.
    pub fn add_declarator(
        &mut self,
        target: DemangledType,
        declarator: &str,
        kind: TypeKind,
    ) -> Option<DemangledType> {
        let opening = match target.kind {
            TypeKind::LvalueReference | TypeKind::RvalueReference => return None,
            TypeKind::Plain | TypeKind::Qualified => None,
            TypeKind::Function => Some("("),
            TypeKind::Array => Some(" ("),
        };

        let mut left = target.left;
        let mut right = target.right;
        if let Some(opening) = opening {
            let closing = self.text.add(")");
            right = self.text.join(closing, right);
            left = self.text.append(left, opening);
        }
        left = self.text.append(left, declarator);
        Some(DemangledType { left, right, kind })
    }

    /// `<array-type>`.
    pub fn array_type(&mut self) -> Option<DemangledType> {
        self.input.expect("A")?;
        let opening = self.text.add(" [");
        let length = self.dimension(opening)?;
        let dimension = self.text.append(length, "]");
        let element = self.any_type()?;

        let mut rest = element.right;
        if element.kind == TypeKind::Array {
            // Only the first dimension has a space before it: `int [3][4]`.
            rest = rest.without_first_byte();
        }
        Some(DemangledType {
            left: element.left,
            right: self.text.join(dimension, rest),
            kind: TypeKind::Array,
        })
    }

    /// A number, an expression or nothing, and the `_` after it.
    pub fn dimension(&mut self, head: TextSpan) -> Option<TextSpan> {
        let text = if matches!(self.input.peek()?, b'0'..=b'9' | b'_') {
            let digits = self.input.digits();
            self.text.append(head, digits)
        } else {
            self.expression(head)?
        };
        self.input.expect("_")?;
        Some(text)
    }
}
