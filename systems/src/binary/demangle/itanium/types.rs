//! The productions of `<type>`.

use super::builtin_types::builtin_type;
use super::text::TextSpan;
use super::{DemangledType, ItaniumParser, NameRole, TypeKind};

/// In the order that they are printed in.
const QUALIFIERS: [&str; 3] = [" const", " volatile", " restrict"];

impl ItaniumParser<'_> {
    /// `<type>`.
    pub fn any_type(&mut self) -> Option<DemangledType> {
        if let Some(name) = builtin_type(self.input.remaining()) {
            let has_two_letters = self.input.peek() == Some(b'D');
            self.input.skip(if has_two_letters { 2 } else { 1 });
            return Some(DemangledType::plain(self.text.add(name)));
        }
        if self.input.eat("DF") {
            return self.sized_float_type().map(DemangledType::plain);
        }
        self.within_limits(Self::substitutable_type)
    }

    /// A `<type>` with no declarator between its halves.
    pub fn whole_type(&mut self, head: TextSpan) -> Option<TextSpan> {
        let halves = self.any_type()?;
        let text = self.text.join(head, halves.left);
        Some(self.text.join(text, halves.right))
    }

    /// Every type but a builtin one enters the substitution table.
    fn substitutable_type(&mut self) -> Option<DemangledType> {
        let start = self.checkpoint();
        let referenced = if self.is_at_template_param() {
            let argument = self.template_param()?;
            self.remember_type(start, argument);
            argument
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
        if self.used_template_param_since(start) && !self.is_at_args_of_template_param()? {
            return Some(referenced);
        }

        // The parameter or substitution stands for a template, and its arguments follow.
        let specialization = DemangledType::plain(self.template_args(referenced.left)?);
        self.remember_type(start, specialization);
        Some(specialization)
    }

    #[inline]
    pub fn is_at_template_param(&self) -> bool {
        matches!(
            self.input.remaining(),
            [b'T', b'_' | b'L' | b'0'..=b'9', ..]
        )
    }

    #[inline]
    pub fn is_at_param_or_decltype(&self) -> bool {
        self.is_at_template_param() || matches!(self.input.remaining(), [b'D', b't' | b'T', ..])
    }

    /// A template parameter or a `decltype` as the scope of a name.
    pub fn param_or_decltype(&mut self) -> Option<TextSpan> {
        let start = self.checkpoint();
        let scope = if self.is_at_template_param() {
            self.template_param()?
        } else {
            self.compound_type()?
        };
        self.remember_type(start, scope);
        Some(self.text.join(scope.left, scope.right))
    }

    fn compound_type(&mut self) -> Option<DemangledType> {
        match self.input.remaining() {
            [b'N' | b'Z' | b'S' | b'W' | b'1'..=b'9', ..] | [b'U', b'l' | b't', ..] => {
                let class = self.name(NameRole::Type)?;
                Some(DemangledType::plain(class.text))
            }
            [b'r' | b'V' | b'K', ..] => self.qualified_type(),
            [b'P', ..] => self.pointer_type(),
            [b'R', ..] => self.lvalue_reference_type(),
            [b'O', ..] => self.rvalue_reference_type(),
            [b'A', ..] => self.array_type(),
            [b'M', ..] => self.pointer_to_member_type(),
            [b'U', ..] => self.vendor_qualified_type(),
            _ if self.is_at_function_type() => self.function_type(TextSpan::EMPTY),
            _ => self.uncommon_type().map(DemangledType::plain),
        }
    }

    fn uncommon_type(&mut self) -> Option<TextSpan> {
        let has_two_letters = matches!(self.input.peek()?, b'D' | b'T');
        match self.input.take(if has_two_letters { 2 } else { 1 })? {
            "Dp" => self.pack_expansion(Self::whole_type),
            "Dt" | "DT" => {
                let keyword = self.text.add("decltype ");
                self.expression_list(keyword, ["(", ")"], "E")
            }
            "Dy" => self.pack_index(TextSpan::EMPTY, Self::whole_type),
            "Dk" => self.constrained_placeholder("auto"),
            "DK" => self.constrained_placeholder("decltype(auto)"),
            "DB" => self.bit_int_type("_BitInt("),
            "DU" => self.bit_int_type("unsigned _BitInt("),
            "Dv" => self.vector_type(),
            "u" => self.vendor_type(),
            "C" => self.type_with_suffix(" complex"),
            "G" => self.type_with_suffix(" imaginary"),
            "Ts" => self.elaborated_type("class "),
            "Tu" => self.elaborated_type("union "),
            "Te" => self.elaborated_type("enum "),
            _ => None,
        }
    }

    fn constrained_placeholder(&mut self, placeholder: &str) -> Option<TextSpan> {
        self.skip_type_constraint()?;
        Some(self.text.add(placeholder))
    }

    fn type_with_suffix(&mut self, suffix: &str) -> Option<TextSpan> {
        let text = self.whole_type(TextSpan::EMPTY)?;
        Some(self.text.append(text, suffix))
    }

    fn elaborated_type(&mut self, keyword: &str) -> Option<TextSpan> {
        let keyword = self.text.add(keyword);
        let name = self.name(NameRole::Type)?;
        Some(self.text.join(keyword, name.text))
    }

    /// `<qualified-type>`.
    fn qualified_type(&mut self) -> Option<DemangledType> {
        let qualifiers = self.cv_qualifiers();
        if self.is_at_function_type() {
            return self.function_type(qualifiers);
        }

        let mut inner = self.any_type()?;
        match inner.kind {
            TypeKind::Qualified | TypeKind::Array => {
                inner.left = self.add_missing_qualifiers(inner.left, qualifiers);
                return Some(inner);
            }
            TypeKind::Function => inner = self.add_declarator(inner, "", TypeKind::Plain)?,
            _ => {}
        }
        Some(DemangledType {
            left: self.text.join(inner.left, qualifiers),
            right: inner.right,
            kind: TypeKind::Qualified,
        })
    }

    /// `const T` is `int const` even where `T` is that already.
    fn add_missing_qualifiers(&mut self, mut text: TextSpan, wanted: TextSpan) -> TextSpan {
        for qualifier in QUALIFIERS {
            if self.text.get(wanted).contains(qualifier)
                && !has_qualifier(self.text.get(text), qualifier)
            {
                text = self.text.append(text, qualifier);
            }
        }
        text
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

    /// A type with a qualifier such as `_Atomic` or an address space.
    fn vendor_qualified_type(&mut self) -> Option<DemangledType> {
        self.input.expect("U")?;
        let name = self.input.source_name()?;
        let mut qualifier = self.text.append_all(TextSpan::EMPTY, [" ", name]);
        if self.input.peek() == Some(b'I') {
            qualifier = self.template_args(qualifier)?;
        }

        // A type enters the substitution table once, with all of its qualifiers.
        let inner = match self.input.remaining() {
            [b'r' | b'V' | b'K', ..] | [b'U', b'1'..=b'9', ..] => {
                self.within_limits(Self::compound_type)?
            }
            _ => self.any_type()?,
        };
        if inner.kind == TypeKind::Function {
            let right = self.text.join(inner.right, qualifier);
            return Some(DemangledType { right, ..inner });
        }
        Some(DemangledType {
            left: self.text.join(inner.left, qualifier),
            right: inner.right,
            kind: TypeKind::Plain,
        })
    }
}

/// Whether `qualifier` is among those that a type's text ends in.
fn has_qualifier(mut text: &str, qualifier: &str) -> bool {
    for _ in QUALIFIERS {
        if text.ends_with(qualifier) {
            return true;
        }
        let shorter = QUALIFIERS.iter().find_map(|last| text.strip_suffix(last));
        text = shorter.unwrap_or_default();
    }
    false
}
