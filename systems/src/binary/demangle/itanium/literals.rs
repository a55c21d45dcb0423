//! Constants: numbers, strings, null pointers, and the names of functions and variables.

use super::text::TextSpan;
use super::{ItaniumParser, ReturnType};

impl ItaniumParser<'_> {
    /// `<expr-primary>`, after its `L`.
    pub fn literal(&mut self, head: TextSpan) -> Option<TextSpan> {
        for (code, word) in [("b0E", "false"), ("b1E", "true"), ("DnE", "nullptr")] {
            if self.input.eat(code) {
                return Some(self.text.append(head, word));
            }
        }
        if self.input.eat("_Z") {
            return self.external_name(head);
        }
        if let Some(suffix) = integer_suffix(self.input.peek()?) {
            self.input.skip(1);
            let value = self.integer_value(head)?;
            return Some(self.text.append(value, suffix));
        }

        // A value of any other type is printed with a cast.
        let is_floating_point = matches!(
            self.input.remaining(),
            [b'd'..=b'g' | b'C', ..] | [b'D', b'F' | b'd'..=b'h', ..]
        );
        let opening = self.text.append(head, "(");
        let type_name = self.whole_type(opening)?;
        let cast = self.text.append(type_name, ")");
        if self.input.eat("E") {
            // Of a string or a lambda, only the type is mangled.
            Some(cast)
        } else if is_floating_point {
            self.floating_point_value(cast)
        } else {
            self.integer_value(cast)
        }
    }

    fn external_name(&mut self, head: TextSpan) -> Option<TextSpan> {
        let entity = self.within_limits(|parser| parser.encoding(ReturnType::Shown))?;
        self.input.expect("E")?;
        Some(self.text.join(head, entity.text))
    }

    /// The number and the `E` that end a literal.
    fn integer_value(&mut self, head: TextSpan) -> Option<TextSpan> {
        let sign = self.input.sign();
        let digits = self.input.digits();
        if digits.is_empty() {
            return None;
        }
        self.input.expect("E")?;
        Some(self.text.append_all(head, [sign, digits]))
    }

    /// The bits stay in hexadecimal, since their format depends on the target. A complex number has
    /// `_` between its parts.
    fn floating_point_value(&mut self, head: TextSpan) -> Option<TextSpan> {
        let bits = self
            .input
            .take_while(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f' | b'_'));
        self.input.expect("E")?;
        Some(self.text.append_all(head, ["[", bits, "]"]))
    }
}

/// The suffix of an integer literal, for the types that C++ has literals of.
fn integer_suffix(type_code: u8) -> Option<&'static str> {
    Some(match type_code {
        b'i' => "",
        b'j' => "u",
        b'l' => "l",
        b'm' => "ul",
        b'x' => "ll",
        b'y' => "ull",
        _ => return None,
    })
}
