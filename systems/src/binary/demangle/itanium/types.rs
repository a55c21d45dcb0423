//! The productions of `<type>`.

use super::text::TextSpan;
use super::{DemangledType, ItaniumParser, NameRole, TypeKind};

impl ItaniumParser<'_> {
    /// `<type>`.
    pub fn any_type(&mut self) -> Option<DemangledType> {
        if let Some(name) = builtin_type(self.input.remaining()) {
            let has_two_letters = self.input.peek() == Some(b'D');
            self.input.skip(if has_two_letters { 2 } else { 1 });
            return Some(DemangledType::plain(self.text.add(name)));
        }
        self.within_limits(Self::substitutable_type)
    }

    /// A `<type>` of which no part would follow a declarator.
    pub fn simple_type(&mut self) -> Option<TextSpan> {
        self.any_type()?.simple_text()
    }

    /// Every type but a builtin one enters the substitution table.
    fn substitutable_type(&mut self) -> Option<DemangledType> {
        let start = self.checkpoint();
        let referenced = if self.input.peek() == Some(b'T') {
            self.template_param()?
        } else if self.is_at_substitution() {
            self.substitution()?
        } else {
            let compound = self.compound_type()?;
            self.remember_type(start, compound);
            return Some(compound);
        };
        if self.input.peek() != Some(b'I') {
            return Some(referenced);
        }

        // The parameter or substitution stands for a template, and its arguments follow.
        let text = self.template_args(referenced.simple_text()?, NameRole::Type)?;
        let specialization = DemangledType::plain(text);
        self.remember_type(start, specialization);
        Some(specialization)
    }

    fn compound_type(&mut self) -> Option<DemangledType> {
        match self.input.peek()? {
            b'r' | b'V' | b'K' => self.qualified_type(),
            b'F' => self.function_type(TextSpan::EMPTY),
            b'P' => self.pointer_type(),
            b'R' => self.lvalue_reference_type(),
            b'O' => self.rvalue_reference_type(),
            b'A' => self.array_type(),
            b'M' => self.pointer_to_member_type(),
            b'N' | b'Z' | b'S' | b'1'..=b'9' => {
                let class = self.name(NameRole::Type)?;
                Some(DemangledType::plain(class.text))
            }
            _ => None,
        }
    }

    /// `<qualified-type>`.
    fn qualified_type(&mut self) -> Option<DemangledType> {
        let qualifiers = self.cv_qualifiers();
        if self.input.peek() == Some(b'F') {
            return self.function_type(qualifiers);
        }

        let inner = self.any_type()?;
        let inner_text = self.text.get(inner.left);
        let is_repeated = inner_text.ends_with(self.text.get(qualifiers));
        let kind = match inner.kind {
            TypeKind::Qualified | TypeKind::Array if is_repeated => return Some(inner),
            TypeKind::Array => TypeKind::Array,
            TypeKind::Plain => TypeKind::Qualified,
            _ => return None,
        };
        Some(DemangledType {
            left: self.text.join(inner.left, qualifiers),
            right: inner.right,
            kind,
        })
    }

    /// `<CV-qualifiers>`, which are printed in the reverse of their mangled order.
    pub fn cv_qualifiers(&mut self) -> TextSpan {
        let is_restrict = self.input.eat("r");
        let is_volatile = self.input.eat("V");
        let is_const = self.input.eat("K");

        let mut text = TextSpan::EMPTY;
        if is_const {
            text = self.text.append(text, " const");
        }
        if is_volatile {
            text = self.text.append(text, " volatile");
        }
        if is_restrict {
            text = self.text.append(text, " restrict");
        }
        text
    }

    /// `<function-type>`, whose `qualifiers` have been read already.
    fn function_type(&mut self, qualifiers: TextSpan) -> Option<DemangledType> {
        self.input.expect("F")?;
        let return_type = self.simple_type()?;
        let left = self.text.append(return_type, " ");
        let parameters = self.parameter_types(TextSpan::EMPTY)?;
        self.input.expect("E")?;
        Some(DemangledType {
            left,
            right: self.text.join(parameters, qualifiers),
            kind: TypeKind::Function,
        })
    }

    fn pointer_type(&mut self) -> Option<DemangledType> {
        self.input.expect("P")?;
        let target = self.any_type()?;
        self.add_declarator(target, "*", TypeKind::Plain)
    }

    /// References collapse: `&` applied to either kind of reference gives `&`.
    fn lvalue_reference_type(&mut self) -> Option<DemangledType> {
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
    fn rvalue_reference_type(&mut self) -> Option<DemangledType> {
        self.input.expect("O")?;
        let target = self.any_type()?;
        match target.kind {
            TypeKind::LvalueReference | TypeKind::RvalueReference => Some(target),
            _ => self.add_declarator(target, "&&", TypeKind::RvalueReference),
        }
    }

    /// `<pointer-to-member-type>`.
    fn pointer_to_member_type(&mut self) -> Option<DemangledType> {
        self.input.expect("M")?;
        let class = self.simple_type()?;
        let member = self.any_type()?;

        let space = if member.right.is_empty() { " " } else { "" };
        let mut pointer = self.add_declarator(member, space, TypeKind::Plain)?;
        pointer.left = self.text.join(pointer.left, class);
        pointer.left = self.text.append(pointer.left, "::*");
        Some(pointer)
    }

    /// Makes a type of `kind` by writing a declarator such as `*` between the halves of `target`.
    /// In a function or an array it needs parentheses, and nothing can point to a reference.
    fn add_declarator(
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

    /// `<array-type>`, unless its length is an expression.
    fn array_type(&mut self) -> Option<DemangledType> {
        self.input.expect("A")?;
        let length = self.input.digits();
        self.input.expect("_")?;
        let element = self.any_type()?;

        let inner_dimensions = if element.kind == TypeKind::Array {
            // Only the first dimension has a space before it: `int [3][4]`.
            element.right.without_first_byte()
        } else if element.right.is_empty() {
            TextSpan::EMPTY
        } else {
            return None;
        };
        let dimension = self.text.append_all(TextSpan::EMPTY, [" [", length, "]"]);
        Some(DemangledType {
            left: element.left,
            right: self.text.join(dimension, inner_dimensions),
            kind: TypeKind::Array,
        })
    }
}

/// The `<builtin-type>` that `mangled` starts with. Codes that start with `D` have two letters.
fn builtin_type(mangled: &[u8]) -> Option<&'static str> {
    Some(match mangled {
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
