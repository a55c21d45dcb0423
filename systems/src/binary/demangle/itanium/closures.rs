//! Types without a name, and the template parameters that a lambda declares.

use super::lists::CommaList;
use super::scope::{ArgumentListId, Binding, TemplateArg};
use super::text::TextSpan;
use super::{DemangledType, ItaniumParser};

/// A declaration such as `typename... $T0`, without its name.
pub struct ParamDecl {
    text: TextSpan,
    /// The source's names are not mangled. This and the parameter's index make one up.
    name_prefix: &'static str,
}

impl ItaniumParser<'_> {
    /// `<unnamed-type-name>`: the closure type of a lambda, or a class or enum without a name.
    pub fn unnamed_type_name(&mut self, head: TextSpan) -> Option<TextSpan> {
        let text = if self.input.eat("Ul") {
            let opening = self.text.append(head, "{lambda");
            let declared = self.keep_arguments(Vec::new());
            let signature = self.in_scope(Binding::Lambda(declared), |parser| {
                parser.lambda_signature(opening, declared)
            })?;
            self.class_name = "";
            signature
        } else {
            self.input.expect("Ut")?;
            self.text.append(head, "{unnamed type")
        };

        let number = self.input.decimal_index()? + 1;
        Some(self.text.append(text, &format!("#{number}}}")))
    }

    /// `<lambda-sig>` and its `E`.
    fn lambda_signature(&mut self, head: TextSpan, declared: ArgumentListId) -> Option<TextSpan> {
        let mut text = head;
        if self.is_at_template_param_decl() {
            let mut list = CommaList::new(self.text.append(text, "<"));
            while self.is_at_template_param_decl() {
                self.push_text(&mut list, |parser| parser.named_param_decl(declared))?;
            }
            text = self.text.append(list.text, ">");
        }
        self.skip_requires_clause()?;

        text = self.parameter_types(text)?;
        self.skip_requires_clause()?;
        self.input.expect("E")?;
        Some(text)
    }

    fn named_param_decl(&mut self, declared: ArgumentListId) -> Option<TextSpan> {
        let decl = self.template_param_decl()?;
        let text = self.text.append(decl.text, " ");
        let index = self.arguments(declared).len();
        let name = self.text.add(&format!("{}{index}", decl.name_prefix));
        let parameter = TemplateArg::Single(DemangledType::plain(name));
        self.arguments(declared).push(parameter);
        Some(self.text.join(text, name))
    }

    #[inline]
    pub fn is_at_template_param_decl(&self) -> bool {
        matches!(
            self.input.remaining(),
            [b'T', b'y' | b'k' | b'n' | b't' | b'p', ..]
        )
    }

    /// `<template-param-decl>`.
    pub fn template_param_decl(&mut self) -> Option<ParamDecl> {
        self.within_limits(|parser| {
            let (text, name_prefix) = match parser.input.take(2)? {
                "Ty" => (parser.text.add("typename"), "$T"),
                "Tk" => {
                    parser.skip_type_constraint()?;
                    (parser.text.add("typename"), "$T")
                }
                "Tn" => (parser.whole_type(TextSpan::EMPTY)?, "$N"),
                "Tt" => (parser.template_template_param_decl()?, "$TT"),
                "Tp" => {
                    let element = parser.template_param_decl()?;
                    (parser.text.append(element.text, "..."), element.name_prefix)
                }
                _ => return None,
            };
            Some(ParamDecl { text, name_prefix })
        })
    }

    fn template_template_param_decl(&mut self) -> Option<TextSpan> {
        let mut list = CommaList::new(self.text.add("template<"));
        while self.is_at_template_param_decl() {
            self.push_text(&mut list, |parser| Some(parser.template_param_decl()?.text))?;
        }
        self.skip_requires_clause()?;
        self.input.expect("E")?;
        Some(self.text.append(list.text, "> class"))
    }
}
