//! Expressions, as they appear in `decltype`, template arguments and the lengths of arrays.
//!
//! Operands are put in parentheses, so the printer needs no rules of precedence.

use super::ItaniumParser;
use super::operators::operator_spelling;
use super::text::TextSpan;

impl ItaniumParser<'_> {
    /// `<expression>`.
    pub fn expression(&mut self, head: TextSpan) -> Option<TextSpan> {
        self.within_limits(|parser| {
            if parser.input.eat("L") {
                return parser.literal(head);
            }
            if parser.is_at_template_param() {
                return parser.template_param_value(head);
            }
            if parser.is_at_function_param() {
                return parser.function_param(head);
            }
            if parser.input.eat("gs") {
                let global_scope = parser.text.append(head, "::");
                return parser.expression(global_scope);
            }
            if parser.is_at_unresolved_name() {
                return parser.unresolved_name(head);
            }
            if parser.input.eat("u") {
                let builtin = parser.identifier(head)?;
                return parser.args_in_parentheses(builtin);
            }
            parser.operation(head)
        })
    }

    /// An expression, in parentheses unless it is a parameter or the name of an entity.
    pub fn operand(&mut self, head: TextSpan) -> Option<TextSpan> {
        if self.is_at_function_param() || self.input.remaining().starts_with(b"L_Z") {
            return self.expression(head);
        }
        self.enclosed(head, "(", Self::expression, ")")
    }

    pub fn enclosed(
        &mut self,
        head: TextSpan,
        opening: &str,
        production: impl FnOnce(&mut Self, TextSpan) -> Option<TextSpan>,
        closing: &str,
    ) -> Option<TextSpan> {
        let opening = self.text.append(head, opening);
        let text = production(self, opening)?;
        Some(self.text.append(text, closing))
    }

    /// As a value, a template parameter does not enter the substitution table.
    fn template_param_value(&mut self, head: TextSpan) -> Option<TextSpan> {
        let argument = self.template_param()?;
        let text = self.text.join(head, argument.left);
        let text = self.text.join(text, argument.right);
        self.optional_template_args(text)
    }

    /// `fL` starts a fold too, but there an operator follows.
    fn is_at_function_param(&self) -> bool {
        matches!(
            self.input.remaining(),
            [b'f', b'p', ..] | [b'f', b'L', b'0'..=b'9', ..]
        )
    }

    /// `<function-param>`. Only its position is printed.
    fn function_param(&mut self, head: TextSpan) -> Option<TextSpan> {
        if self.input.eat("fpT") {
            return Some(self.text.append(head, "this"));
        }
        if self.input.take(2)? == "fL" {
            self.input.digits();
            self.input.expect("p")?;
        }
        self.input.take_while(|byte| b"rVK".contains(byte));
        let number = self.input.decimal_index()? + 1;
        Some(self.text.append(head, &format!("{{parm#{number}}}")))
    }

    /// An expression that starts with a code of two letters.
    fn operation(&mut self, head: TextSpan) -> Option<TextSpan> {
        let code = self.input.take(2)?;
        match code {
            "ad" | "co" | "de" | "ng" | "nt" | "ps" => {
                self.prefixed(head, operator_spelling(code)?)
            }
            "aw" => self.prefixed(head, "co_await "),
            "dl" => self.prefixed(head, "delete "),
            "da" => self.prefixed(head, "delete[] "),
            "tw" => self.prefixed(head, "throw "),
            "tr" => Some(self.text.append(head, "throw")),
            "pp" | "mm" => self.increment(head, operator_spelling(code)?),

            "st" => self.enclosed(head, "sizeof (", Self::whole_type, ")"),
            "sz" => self.enclosed(head, "sizeof (", Self::expression, ")"),
            "at" => self.enclosed(head, "alignof (", Self::whole_type, ")"),
            "az" => self.enclosed(head, "alignof (", Self::expression, ")"),
            "ti" => self.enclosed(head, "typeid (", Self::whole_type, ")"),
            "te" => self.enclosed(head, "typeid (", Self::expression, ")"),
            "nx" => self.enclosed(head, "noexcept (", Self::expression, ")"),

            "cl" | "cp" => {
                let callee = self.operand(head)?;
                self.expression_list(callee, ["(", ")"], "E")
            }
            "ix" => {
                let array = self.operand(head)?;
                self.enclosed(array, "[", Self::expression, "]")
            }
            "dt" => self.member_access(head, "."),
            "pt" => self.member_access(head, "->"),
            "qu" => {
                let condition_and_first = self.binary(head, "?")?;
                self.prefixed(condition_and_first, " : ")
            }
            // A bare `>` would seem to end a list of template arguments.
            "gt" => self.enclosed(head, "(", Self::greater_than, ")"),

            "sp" | "sZ" | "sP" | "sy" | "fl" | "fr" | "fL" | "fR" => {
                self.pack_operation(head, code)
            }
            "rq" | "rQ" => self.requires_expression(head, code == "rQ"),
            _ => match binary_operator(code) {
                Some(operator) => self.binary(head, operator),
                None => self.cast_or_initializer(head, code),
            },
        }
    }

    pub fn prefixed(&mut self, head: TextSpan, operator: &str) -> Option<TextSpan> {
        let operator = self.text.append(head, operator);
        self.operand(operator)
    }

    fn binary(&mut self, head: TextSpan, operator: &str) -> Option<TextSpan> {
        let left = self.operand(head)?;
        self.prefixed(left, operator)
    }

    fn greater_than(&mut self, head: TextSpan) -> Option<TextSpan> {
        let left = self.enclosed(head, "(", Self::expression, ")")?;
        self.enclosed(left, ">(", Self::expression, ")")
    }

    /// `++` or `--`, which comes first if `_` follows its code.
    fn increment(&mut self, head: TextSpan, operator: &str) -> Option<TextSpan> {
        if self.input.eat("_") {
            return self.prefixed(head, operator);
        }
        let operand = self.operand(head)?;
        Some(self.text.append(operand, operator))
    }

    fn member_access(&mut self, head: TextSpan, operator: &str) -> Option<TextSpan> {
        let object = self.operand(head)?;
        let text = self.text.append(object, operator);
        let member = self.member_name()?;
        if self.text.get(member).ends_with('>') {
            let opening = self.text.append(text, "(");
            let text = self.text.join(opening, member);
            return Some(self.text.append(text, ")"));
        }
        Some(self.text.join(text, member))
    }

    fn pack_operation(&mut self, head: TextSpan, code: &str) -> Option<TextSpan> {
        match code {
            "sp" => {
                let elements = self.pack_expansion(Self::expression)?;
                Some(self.text.join(head, elements))
            }
            "sZ" => self.with_whole_packs(|parser| {
                parser.enclosed(head, "sizeof...(", Self::expression, ")")
            }),
            "sP" => {
                let keyword = self.text.append(head, "sizeof...");
                self.args_in_parentheses(keyword)
            }
            "sy" => self.pack_index(head, Self::expression),
            _ => self.with_whole_packs(|parser| parser.fold(head, code)),
        }
    }

    /// `(... + a)`, `(a + ...)` or `(a + ... + b)`.
    fn fold(&mut self, head: TextSpan, code: &str) -> Option<TextSpan> {
        let operator = binary_operator(self.input.take(2)?)?;
        let mut text = self.text.append(head, "(");
        if code != "fl" {
            text = self.operand(text)?;
            text = self.text.append(text, operator);
        }
        text = self.text.append(text, "...");
        if code != "fr" {
            text = self.prefixed(text, operator)?;
        }
        Some(self.text.append(text, ")"))
    }

    /// `pack...[index]`, for a pack of types or of values.
    pub fn pack_index(
        &mut self,
        head: TextSpan,
        read_pack: fn(&mut Self, TextSpan) -> Option<TextSpan>,
    ) -> Option<TextSpan> {
        let pack = self.with_whole_packs(|parser| parser.enclosed(head, "(", read_pack, ")"))?;
        self.enclosed(pack, "...[", Self::expression, "]")
    }
}

/// For a code that is not of a unary operator, a call or a subscript.
fn binary_operator(code: &str) -> Option<&'static str> {
    match code {
        "ds" => Some(".*"),
        "nw" | "na" => None,
        _ => operator_spelling(code),
    }
}
