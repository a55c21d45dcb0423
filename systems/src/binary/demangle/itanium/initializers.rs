//! The expressions that make a value of a given type: casts, braced lists and `new`.

use super::ItaniumParser;
use super::text::TextSpan;

impl ItaniumParser<'_> {
    /// One of these expressions, after its code.
    pub fn cast_or_initializer(&mut self, head: TextSpan, code: &str) -> Option<TextSpan> {
        match code {
            "cv" => self.conversion(head),
            "sc" => self.named_cast(head, "static_cast<"),
            "dc" => self.named_cast(head, "dynamic_cast<"),
            "cc" => self.named_cast(head, "const_cast<"),
            "rc" => self.named_cast(head, "reinterpret_cast<"),
            "mc" => self.member_pointer_conversion(head),
            "so" => self.subobject(head),
            "nw" => self.new_expression(head, "new "),
            "na" => self.new_expression(head, "new[] "),
            "tl" => {
                let class = self.whole_type(head)?;
                self.expression_list(class, ["{", "}"], "E")
            }
            "il" => self.expression_list(head, ["{", "}"], "E"),
            "di" | "dx" | "dX" => self.designated_initializer(head, code),
            _ => None,
        }
    }

    /// `(T)(a)`, or with any other number of operands, `T(a, b)`.
    fn conversion(&mut self, head: TextSpan) -> Option<TextSpan> {
        let target = self.whole_type(TextSpan::EMPTY)?;
        if self.input.eat("_") {
            let text = self.text.join(head, target);
            return self.expression_list(text, ["(", ")"], "E");
        }
        let opening = self.text.append(head, "(");
        let text = self.text.join(opening, target);
        self.enclosed(text, ")(", Self::expression, ")")
    }

    fn named_cast(&mut self, head: TextSpan, opening: &str) -> Option<TextSpan> {
        let cast = self.enclosed(head, opening, Self::whole_type, ">")?;
        self.enclosed(cast, "(", Self::expression, ")")
    }

    /// A pointer to a member, cast to that of a base or a derived class. Its offset is not printed.
    fn member_pointer_conversion(&mut self, head: TextSpan) -> Option<TextSpan> {
        let cast = self.enclosed(head, "(", Self::whole_type, ")")?;
        let text = self.enclosed(cast, "(", Self::expression, ")")?;
        self.input.sign();
        self.input.digits();
        self.input.expect("E")?;
        Some(text)
    }

    /// A member or an element of a variable, which clang gives by its type and offset.
    fn subobject(&mut self, head: TextSpan) -> Option<TextSpan> {
        let part_type = self.whole_type(TextSpan::EMPTY)?;
        let variable = self.expression(head)?;
        let sign = self.input.sign();
        let offset = match self.input.digits() {
            "" => "0",
            digits => digits,
        };
        // Which members of unions lead to it, and whether it is just past the end.
        while self.input.eat("_") {
            self.input.digits();
        }
        self.input.eat("p");
        self.input.expect("E")?;

        let opening = self.text.append(variable, ".<");
        let text = self.text.join(opening, part_type);
        Some(
            self.text
                .append_all(text, [" at offset ", sign, offset, ">"]),
        )
    }

    fn new_expression(&mut self, head: TextSpan, keyword: &str) -> Option<TextSpan> {
        let mut text = self.text.append(head, keyword);
        let has_placement = !self.input.eat("_");
        if has_placement {
            text = self.expression_list(text, ["(", ") "], "_")?;
        }
        text = self.whole_type(text)?;

        if self.input.eat("pi") {
            self.expression_list(text, ["(", ")"], "E")
        } else if self.input.eat("il") {
            self.expression_list(text, ["{", "}"], "E")
        } else {
            self.input.expect("E")?;
            Some(text)
        }
    }

    /// `.field=a`, `[index]=a` or `[first ... last]=a`. Designators can follow each other.
    fn designated_initializer(&mut self, head: TextSpan, code: &str) -> Option<TextSpan> {
        let designator = match code {
            "di" => self.enclosed(head, ".", Self::identifier, "")?,
            "dx" => self.enclosed(head, "[", Self::expression, "]")?,
            _ => {
                let first = self.enclosed(head, "[", Self::expression, " ... ")?;
                self.enclosed(first, "", Self::expression, "]")?
            }
        };
        if let [b'd', b'i' | b'x' | b'X', ..] = self.input.remaining() {
            return self.expression(designator);
        }
        self.prefixed(designator, "=")
    }
}
