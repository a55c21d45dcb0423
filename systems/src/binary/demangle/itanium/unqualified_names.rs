//! One component of a name: an identifier, a constructor, an operator or a lambda.

use super::ItaniumParser;
use super::text::TextSpan;

pub struct UnqualifiedName {
    /// The enclosing scope, followed by this component.
    pub text: TextSpan,
    /// Whether it is a constructor, destructor or conversion operator.
    pub omits_return_type: bool,
}

impl ItaniumParser<'_> {
    /// `<unqualified-name>`, appended to the scope that encloses it.
    pub fn unqualified_name(&mut self, scope: TextSpan) -> Option<UnqualifiedName> {
        let head = if scope.is_empty() {
            scope
        } else {
            self.text.append(scope, "::")
        };
        // `L` marks internal linkage, which is not printed.
        self.input.eat("L");

        let (text, omits_return_type) = match self.input.remaining() {
            [b'1'..=b'9', ..] => (self.identifier(head)?, false),
            [b'C' | b'D', b'0'..=b'5', ..] => (self.ctor_dtor_name(head)?, true),
            [b'U', ..] => (self.unnamed_type_name(head)?, false),
            [b'c', b'v', ..] => (self.conversion_operator_name(head)?, true),
            _ => (self.operator_name(head)?, false),
        };
        Some(UnqualifiedName {
            text: self.abi_tags(text)?,
            omits_return_type,
        })
    }

    fn identifier(&mut self, head: TextSpan) -> Option<TextSpan> {
        let identifier = self.input.source_name()?;
        self.class_name = identifier;
        if identifier.starts_with("_GLOBAL__N") {
            return Some(self.text.append(head, "(anonymous namespace)"));
        }
        Some(self.text.append(head, identifier))
    }

    /// `<ctor-dtor-name>`. Its digit says which variant it is, and is not printed.
    fn ctor_dtor_name(&mut self, head: TextSpan) -> Option<TextSpan> {
        if self.class_name.is_empty() {
            return None;
        }
        let is_destructor = self.input.take(2)?.starts_with('D');
        let tilde = if is_destructor { "~" } else { "" };
        Some(self.text.append_all(head, [tilde, self.class_name]))
    }

    /// `<unnamed-type-name>`: the closure type of a lambda, or a class or enum without a name.
    fn unnamed_type_name(&mut self, head: TextSpan) -> Option<TextSpan> {
        let text = if self.input.eat("Ul") {
            let opening = self.text.append(head, "{lambda");
            let signature =
                self.without_template_params(|parser| parser.parameter_types(opening))?;
            self.input.expect("E")?;
            signature
        } else {
            self.input.expect("Ut")?;
            self.text.append(head, "{unnamed type")
        };

        let number = self.input.decimal_index()? + 1;
        self.class_name = "";
        Some(self.text.append(text, &format!("#{number}}}")))
    }

    fn conversion_operator_name(&mut self, head: TextSpan) -> Option<TextSpan> {
        self.input.expect("cv")?;
        let keyword = self.text.append(head, "operator ");
        let target = self.without_template_params(Self::simple_type)?;
        Some(self.text.join(keyword, target))
    }

    /// Fails if `production` uses a template parameter. In a lambda's signature or a conversion
    /// operator, one refers to arguments that have yet to be read.
    fn without_template_params(
        &mut self,
        production: impl FnOnce(&mut Self) -> Option<TextSpan>,
    ) -> Option<TextSpan> {
        let start = self.checkpoint();
        let text = production(self)?;
        if self.used_template_param_since(start) {
            return None;
        }
        Some(text)
    }

    /// `<operator-name>`.
    fn operator_name(&mut self, head: TextSpan) -> Option<TextSpan> {
        let spelling = operator_spelling(self.input.take(2)?)?;
        Some(self.text.append_all(head, ["operator", spelling]))
    }

    /// `<abi-tags>`, if there are any.
    fn abi_tags(&mut self, mut text: TextSpan) -> Option<TextSpan> {
        while self.input.eat("B") {
            let tag = self.input.source_name()?;
            text = self.text.append_all(text, ["[abi:", tag, "]"]);
        }
        Some(text)
    }
}

/// What follows the word `operator` for a code of two letters.
fn operator_spelling(code: &str) -> Option<&'static str> {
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
