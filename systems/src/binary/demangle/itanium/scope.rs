//! What template parameters stand for, which changes as the parser moves through a name.

use std::mem;

use super::lists::CommaList;
use super::text::TextSpan;
use super::{DemangledType, ItaniumParser};

#[derive(Clone, Copy, Default)]
pub struct TemplateScope {
    /// Text with a template parameter in it holds wherever this is the same. Each element of a pack
    /// expansion has its own.
    pub id: u32,
    pub binding: Binding,
    /// Counts the template parameters read. Text depends on one if this rose while it was read.
    pub param_uses: u32,
    pack_expansion: Option<PackExpansion>,
}

/// What `T_`, `T0_` and so on stand for.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Binding {
    #[default]
    Nothing,
    /// The template arguments of the function whose signature this is.
    Arguments(ArgumentListId),
    /// The parameters that a lambda declares, and after them one for each `auto`.
    Lambda(ArgumentListId),
    /// Arguments that have yet to be read, as they follow the type of a conversion operator.
    Conversion,
    /// Anything, since the text will not be printed.
    Unprinted,
}

/// An index into the parser's `argument_lists`.
#[derive(Clone, Copy, PartialEq)]
pub struct ArgumentListId(u32);

pub enum TemplateArg {
    Single(DemangledType),
    Pack(Vec<DemangledType>),
}

/// A pack expansion in progress.
#[derive(Clone, Copy)]
struct PackExpansion {
    element_index: usize,
    /// This is known once the pattern has named its pack.
    pack_length: Option<usize>,
}

impl ItaniumParser<'_> {
    pub fn keep_arguments(&mut self, arguments: Vec<TemplateArg>) -> ArgumentListId {
        let id = ArgumentListId(self.argument_lists.len() as u32);
        self.argument_lists.push(arguments);
        id
    }

    pub fn arguments(&mut self, id: ArgumentListId) -> &mut Vec<TemplateArg> {
        &mut self.argument_lists[id.0 as usize]
    }

    /// Reads a production in a scope of its own. To the outer scope, its text depends on nothing.
    #[inline]
    pub fn in_scope<T>(
        &mut self,
        binding: Binding,
        production: impl FnOnce(&mut Self) -> Option<T>,
    ) -> Option<T> {
        let inner = TemplateScope {
            id: self.new_scope_id(),
            binding,
            ..TemplateScope::default()
        };
        let outer = mem::replace(&mut self.scope, inner);
        let result = production(self);
        self.scope = outer;
        result
    }

    /// Reads a pattern with each pack standing for one of its elements. Also returns the length of
    /// the pack, if the pattern names one.
    pub fn for_pack_element(
        &mut self,
        element_index: usize,
        pattern: impl FnOnce(&mut Self) -> Option<TextSpan>,
    ) -> Option<(TextSpan, Option<usize>)> {
        let outer = self.scope;
        self.scope.id = self.new_scope_id();
        self.scope.pack_expansion = Some(PackExpansion {
            element_index,
            pack_length: None,
        });
        let text = pattern(self)?;
        let pack_length = self.scope.pack_expansion?.pack_length;
        self.return_to_expansion_of(outer);
        Some((text, pack_length))
    }

    /// Reads an operand that takes a pack as a whole, as that of `sizeof...` does.
    pub fn with_whole_packs(
        &mut self,
        operand: impl FnOnce(&mut Self) -> Option<TextSpan>,
    ) -> Option<TextSpan> {
        let outer = self.scope;
        self.scope.id = self.new_scope_id();
        self.scope.pack_expansion = None;
        let text = operand(self)?;
        self.return_to_expansion_of(outer);
        Some(text)
    }

    fn return_to_expansion_of(&mut self, outer: TemplateScope) {
        self.scope.id = outer.id;
        self.scope.pack_expansion = outer.pack_expansion;
    }

    fn new_scope_id(&mut self) -> u32 {
        self.last_scope_id += 1;
        self.last_scope_id
    }

    /// `<template-param>`: `T_`, `T0_` and so on. Returns what it stands for.
    pub fn template_param(&mut self) -> Option<DemangledType> {
        self.input.expect("T")?;
        // A level other than the innermost is named only where nothing is printed.
        if self.input.eat("L") {
            self.input.decimal_index()?;
        }
        let index = self.input.decimal_index()?;
        self.scope.param_uses += 1;

        let binding = self.scope.binding;
        match binding {
            Binding::Nothing => None,
            Binding::Lambda(declared) if index >= self.arguments(declared).len() => {
                let name = format!("auto:{}", index + 1);
                Some(DemangledType::plain(self.text.add(&name)))
            }
            Binding::Arguments(list) | Binding::Lambda(list) => self.bound_argument(list, index),
            Binding::Conversion | Binding::Unprinted => Some(DemangledType::plain(TextSpan::EMPTY)),
        }
    }

    fn bound_argument(&mut self, list: ArgumentListId, index: usize) -> Option<DemangledType> {
        let elements = match self.argument_lists[list.0 as usize].get(index)? {
            TemplateArg::Single(argument) => return Some(*argument),
            TemplateArg::Pack(elements) => elements,
        };
        if let Some(expansion) = &mut self.scope.pack_expansion {
            expansion.pack_length = Some(elements.len());
            // A pattern is read once even for an empty pack, which has no element to give.
            let element = elements.get(expansion.element_index).copied();
            return Some(element.unwrap_or(DemangledType::plain(TextSpan::EMPTY)));
        }

        let elements = elements.clone();
        self.spend_steps(elements.len())?;
        let mut whole_pack = CommaList::new(TextSpan::EMPTY);
        for element in elements {
            self.push_element(&mut whole_pack, |_| Some(element))?;
        }
        Some(DemangledType::plain(whole_pack.text))
    }
}
