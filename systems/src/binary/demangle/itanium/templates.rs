//! The arguments of templates.

use super::lists::CommaList;
use super::scope::{ArgumentListId, Binding, TemplateArg};
use super::text::TextSpan;
use super::{DemangledType, ItaniumParser};

impl ItaniumParser<'_> {
    /// `<template-args>`, appended to the name of the template.
    pub fn template_args(&mut self, template: TextSpan) -> Option<TextSpan> {
        self.bracketed_args(template, None)
    }

    /// The same, with the arguments kept for template parameters to refer to.
    pub fn kept_template_args(&mut self, template: TextSpan) -> Option<(TextSpan, ArgumentListId)> {
        let mut arguments = Vec::new();
        let text = self.bracketed_args(template, Some(&mut arguments))?;
        Some((text, self.keep_arguments(arguments)))
    }

    fn bracketed_args(
        &mut self,
        template: TextSpan,
        mut kept: Option<&mut Vec<TemplateArg>>,
    ) -> Option<TextSpan> {
        self.input.expect("I")?;
        let class_name = self.class_name;
        let follows_angle = self.text.get(template).ends_with('<');
        let opening = if follows_angle { " <" } else { "<" };
        let mut list = CommaList::new(self.text.append(template, opening));

        let mut ends_in_empty_pack = false;
        while !matches!(self.input.peek()?, b'E' | b'Q') {
            let length_before = list.length;
            let argument = self.template_arg(&mut list, kept.is_some())?;
            if let Some(kept) = &mut kept {
                kept.push(argument);
            }
            ends_in_empty_pack = list.length == length_before;
        }
        // A constructor that follows is named after the template, not after its last argument.
        self.class_name = class_name;

        let needs_space = self.text.get(list.text).ends_with('>') && !ends_in_empty_pack;
        let closing = if needs_space { " >" } else { ">" };
        let text = self.text.append(list.text, closing);
        self.skip_requires_clause()?;
        self.input.expect("E")?;
        Some(text)
    }

    /// Template arguments up to an `E`, in parentheses, as an operator or a builtin takes them.
    pub fn args_in_parentheses(&mut self, head: TextSpan) -> Option<TextSpan> {
        let mut list = CommaList::new(self.text.append(head, "("));
        while !self.input.eat("E") {
            self.template_arg(&mut list, false)?;
        }
        Some(self.text.append(list.text, ")"))
    }

    /// `<template-arg>`: one argument, or a pack of them. The pack that is returned is empty unless
    /// it `is_kept`, which saves an allocation.
    #[inline]
    fn template_arg(&mut self, list: &mut CommaList, is_kept: bool) -> Option<TemplateArg> {
        // The parameter is declared where overloads could differ in nothing else.
        if self.is_at_template_param_decl() {
            self.in_scope(Binding::Unprinted, Self::template_param_decl)?;
        }
        // Before version 4.7, gcc opened a pack with `I`.
        if self.input.eat("J") || self.input.eat("I") {
            return self.within_limits(|parser| parser.argument_pack(list, is_kept));
        }
        let argument = self.push_element(list, Self::single_template_arg)?;
        Some(TemplateArg::Single(argument))
    }

    fn argument_pack(&mut self, list: &mut CommaList, is_kept: bool) -> Option<TemplateArg> {
        let mut elements = Vec::new();
        while !self.input.eat("E") {
            match self.template_arg(list, is_kept)? {
                TemplateArg::Single(element) if is_kept => elements.push(element),
                TemplateArg::Single(_) => {}
                TemplateArg::Pack(inner) => elements.extend(inner),
            }
        }
        Some(TemplateArg::Pack(elements))
    }

    /// A `<template-arg>` that is a literal, an expression or a type.
    #[inline]
    pub fn single_template_arg(&mut self) -> Option<DemangledType> {
        if self.input.eat("L") {
            self.literal(TextSpan::EMPTY).map(DemangledType::plain)
        } else if self.input.eat("X") {
            let value = self.expression(TextSpan::EMPTY)?;
            self.input.expect("E")?;
            Some(DemangledType::plain(value))
        } else {
            self.any_type()
        }
    }
}
