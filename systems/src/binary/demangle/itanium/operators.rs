//! The names of operators, and how each is written.

use super::ItaniumParser;
use super::scope::Binding;
use super::text::TextSpan;

impl ItaniumParser<'_> {
    /// `<operator-name>`.
    pub fn operator_name(&mut self, head: TextSpan) -> Option<TextSpan> {
        let code = self.input.take(2)?;
        let keyword = match code.as_bytes() {
            b"cv" => {
                let keyword = self.text.append(head, "operator ");
                return self.whole_type(keyword);
            }
            b"li" => "operator\"\" ",
            [b'v', b'0'..=b'9'] => "operator ",
            _ => {
                let spelling = operator_spelling(code)?;
                return Some(self.text.append_all(head, ["operator", spelling]));
            }
        };
        let name = self.input.source_name()?;
        Some(self.text.append_all(head, [keyword, name]))
    }

    /// The name in the declaration of a conversion operator. A template parameter in its type
    /// refers to the arguments that follow, if any do.
    pub fn conversion_operator_name(&mut self, head: TextSpan) -> Option<TextSpan> {
        let start = self.input;
        let (text, is_dependent) = self.in_scope(Binding::Conversion, |parser| {
            let text = parser.operator_name(head)?;
            Some((text, parser.scope.param_uses > 0))
        })?;
        if !is_dependent {
            return Some(text);
        }

        let mangled = self.input.read_since(start);
        let read_again =
            |parser: &mut Self| parser.reread(mangled, |parser| parser.operator_name(head));
        let own_arguments = self.look_ahead(|parser| {
            parser.abi_tags(TextSpan::EMPTY)?;
            if parser.input.peek() != Some(b'I') {
                return Some(None);
            }
            let (_, arguments) = parser.kept_template_args(TextSpan::EMPTY)?;
            Some(Some(arguments))
        })?;
        match own_arguments {
            Some(arguments) => self.in_scope(Binding::Arguments(arguments), read_again),
            None => read_again(self),
        }
    }

    /// Whether template arguments come next that belong to the template parameter before them. In
    /// `cvT_IiE` they are the conversion operator's, unless it has another list after them.
    pub fn is_at_args_of_template_param(&mut self) -> Option<bool> {
        if self.scope.binding != Binding::Conversion {
            return Some(true);
        }
        self.look_ahead(|parser| {
            parser.template_args(TextSpan::EMPTY)?;
            Some(parser.input.peek() == Some(b'I'))
        })
    }
}

/// What follows the word `operator` for a code of two letters.
pub fn operator_spelling(code: &str) -> Option<&'static str> {
    Some(match code {
        "nw" => " new",
        "na" => " new[]",
        "dl" => " delete",
        "da" => " delete[]",
        "aN" => "&=",
        "aS" => "=",
        "aa" => "&&",
        "ad" => "&",
        "an" => "&",
        "aw" => " co_await",
        "cl" => "()",
        "cm" => ",",
        "co" => "~",
        "dV" => "/=",
        "de" => "*",
        "dv" => "/",
        "eO" => "^=",
        "eo" => "^",
        "eq" => "==",
        "ge" => ">=",
        "gt" => ">",
        "ix" => "[]",
        "lS" => "<<=",
        "le" => "<=",
        "ls" => "<<",
        "lt" => "<",
        "mI" => "-=",
        "mL" => "*=",
        "mi" => "-",
        "ml" => "*",
        "mm" => "--",
        "ne" => "!=",
        "ng" => "-",
        "nt" => "!",
        "oR" => "|=",
        "oo" => "||",
        "or" => "|",
        "pL" => "+=",
        "pl" => "+",
        "pm" => "->*",
        "pp" => "++",
        "ps" => "+",
        "pt" => "->",
        "rM" => "%=",
        "rS" => ">>=",
        "rm" => "%",
        "rs" => ">>",
        "ss" => "<=>",
        _ => return None,
    })
}
