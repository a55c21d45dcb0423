//! The types that a compiler provides, from `int` to `_BitInt(7)` and vectors.

use super::ItaniumParser;
use super::text::TextSpan;

impl ItaniumParser<'_> {
    /// `_Float16`, `_Float32x` and the like, after their `DF`.
    pub fn sized_float_type(&mut self) -> Option<TextSpan> {
        if self.input.eat("16b") {
            return Some(self.text.add("std::bfloat16_t"));
        }
        let bits = self.input.digits();
        let suffix = match self.input.take(1)? {
            "_" => "",
            "x" => "x",
            _ => return None,
        };
        Some(
            self.text
                .append_all(TextSpan::EMPTY, ["_Float", bits, suffix]),
        )
    }

    /// `_BitInt(N)`, after its `DB` or `DU`.
    pub fn bit_int_type(&mut self, opening: &str) -> Option<TextSpan> {
        let opening = self.text.add(opening);
        let text = self.dimension(opening)?;
        Some(self.text.append(text, ")"))
    }

    /// A vector, after its `Dv`.
    pub fn vector_type(&mut self) -> Option<TextSpan> {
        // gcc puts `_` before a length that is an expression.
        self.input.eat("_");
        let length = self.dimension(TextSpan::EMPTY)?;
        let mut text = self.whole_type(TextSpan::EMPTY)?;
        text = self.text.append(text, " __vector(");
        text = self.text.join(text, length);
        Some(self.text.append(text, ")"))
    }

    /// A vendor's type after its `u`. With arguments it is a trait, such as `__decay(T)`.
    pub fn vendor_type(&mut self) -> Option<TextSpan> {
        let name = self.input.source_name()?;
        let text = self.text.add(name);
        if self.input.eat("I") {
            return self.args_in_parentheses(text);
        }
        Some(text)
    }
}

/// The `<builtin-type>` that `mangled` starts with. Codes that start with `D` have two letters.
pub fn builtin_type(mangled: &[u8]) -> Option<&'static str> {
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
        [b'D', b'd', ..] => "decimal64",
        [b'D', b'e', ..] => "decimal128",
        [b'D', b'f', ..] => "decimal32",
        [b'D', b'h', ..] => "half",
        [b'D', b'i', ..] => "char32_t",
        [b'D', b'n', ..] => "decltype(nullptr)",
        [b'D', b's', ..] => "char16_t",
        [b'D', b'u', ..] => "char8_t",
        _ => return None,
    })
}
