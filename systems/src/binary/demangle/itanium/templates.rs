//! Template arguments, and the template parameters that refer to them.

use super::lists::CommaList;
use super::text::TextSpan;
use super::{DemangledType, ItaniumParser, NameRole, TemplateArg, TemplateScope};

impl ItaniumParser<'_> {
    /// `<template-args>`, appended to the name of the template.
    pub fn template_args(&mut self, template: TextSpan, role: NameRole) -> Option<TextSpan> {
        self.input.expect("I")?;
        let class_name = self.class_name;
        let follows_angle = self.text.get(template).ends_with('<');
        let opening = if follows_angle { " <" } else { "<" };
        let mut list = CommaList::new(self.text.append(template, opening));

        let mut args = Vec::new();
        let mut ends_in_empty_pack = false;
        while !self.input.eat("E") {
            let length_before = list.length;
            match role {
                NameRole::Encoding => args.push(self.captured_template_arg(&mut list)?),
                NameRole::Type => self.template_arg(&mut list)?,
            }
            ends_in_empty_pack = list.length == length_before;
        }

        if role == NameRole::Encoding {
            self.last_scope_id += 1;
            self.template_scope = TemplateScope {
                id: self.last_scope_id,
                args,
            };
        }
        // A constructor that follows is named after the template, not after its last argument.
        self.class_name = class_name;

        let needs_space = self.text.get(list.text).ends_with('>') && !ends_in_empty_pack;
        let closing = if needs_space { " >" } else { ">" };
        Some(self.text.append(list.text, closing))
    }

    /// Reads a `<template-arg>`, and returns it for template parameters to refer to.
    fn captured_template_arg(&mut self, list: &mut CommaList) -> Option<TemplateArg> {
        let is_pack = self.input.peek() == Some(b'J');
        list.captured = Some(Vec::new());
        self.template_arg(list)?;

        let elements = list.captured.take()?;
        if is_pack {
            Some(TemplateArg::Pack(elements))
        } else {
            Some(TemplateArg::Single(*elements.first()?))
        }
    }

    /// `<template-arg>`: one argument, or a pack of them between `J` and `E`.
    fn template_arg(&mut self, list: &mut CommaList) -> Option<()> {
        if !self.input.eat("J") {
            return self.list_item(list);
        }
        while !self.input.eat("E") {
            self.list_item(list)?;
        }
        Some(())
    }

    /// `<template-param>`: `T_`, `T0_` and so on. Returns the argument that it stands for.
    pub fn template_param(&mut self) -> Option<DemangledType> {
        let start = self.checkpoint();
        self.input.expect("T")?;
        let index = self.input.decimal_index()?;
        self.template_param_uses += 1;

        let arg = match self.template_scope.args.get(index)? {
            TemplateArg::Single(arg) => *arg,
            TemplateArg::Pack(elements) => {
                let expansion = self.pack_expansion.as_mut()?;
                expansion.pack_length = Some(elements.len());
                // A pattern is read once even for an empty pack, which has no element to give.
                let element = elements.get(expansion.element_index).copied();
                element.unwrap_or(DemangledType::plain(TextSpan::EMPTY))
            }
        };
        self.remember_type(start, arg);
        Some(arg)
    }
}
