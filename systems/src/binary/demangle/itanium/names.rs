//! The `<name>` of a function, variable or class, with the scopes that enclose it.

use std::mem;

use super::text::TextSpan;
use super::unqualified_names::UnqualifiedName;
use super::{ItaniumParser, NameRole, ParserCheckpoint, ReturnType};

pub struct DemangledName {
    pub text: TextSpan,
    /// What follows a method's parameters, such as ` const`.
    pub qualifiers: TextSpan,
    /// Whether a return type comes next. Only templates have theirs mangled, and of those not
    /// constructors, destructors or conversion operators.
    pub has_return_type: bool,
}

/// The components of a name that have been read so far.
struct NamePrefix {
    text: TextSpan,
    last_component: NameComponent,
    /// Whether the last unqualified name is a constructor, destructor or conversion operator.
    omits_return_type: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum NameComponent {
    /// A substitution or a template parameter, which is already in the substitution table or never
    /// enters it.
    BackReference,
    UnqualifiedName,
    TemplateArgs,
}

impl NamePrefix {
    fn from_back_reference(text: TextSpan) -> Self {
        Self {
            text,
            last_component: NameComponent::BackReference,
            omits_return_type: false,
        }
    }

    fn from_unqualified_name(name: UnqualifiedName) -> Self {
        Self {
            text: name.text,
            last_component: NameComponent::UnqualifiedName,
            omits_return_type: name.omits_return_type,
        }
    }

    fn into_name(self, qualifiers: TextSpan) -> DemangledName {
        let is_template = self.last_component == NameComponent::TemplateArgs;
        DemangledName {
            text: self.text,
            qualifiers,
            has_return_type: is_template && !self.omits_return_type,
        }
    }
}

impl<'a> ItaniumParser<'a> {
    /// `<name>`.
    pub fn name(&mut self, role: NameRole) -> Option<DemangledName> {
        if self.input.eat("Z") {
            self.within_limits(|parser| parser.local_name(role))
        } else if self.input.eat("N") {
            self.nested_name(role)
        } else {
            self.unscoped_name(role)
        }
    }

    /// `<unscoped-name>`, or `<unscoped-template-name>` and its arguments.
    fn unscoped_name(&mut self, role: NameRole) -> Option<DemangledName> {
        let start = self.checkpoint();
        let mut prefix = if self.is_at_substitution() {
            NamePrefix::from_back_reference(self.substitution()?.simple_text()?)
        } else {
            self.global_or_std_name()?
        };

        if self.input.peek() == Some(b'I') {
            prefix = self.extend_prefix(prefix, start, role)?;
        }
        Some(prefix.into_name(TextSpan::EMPTY))
    }

    /// `<nested-name>`, after its `N`.
    fn nested_name(&mut self, role: NameRole) -> Option<DemangledName> {
        let start = self.checkpoint();
        let qualifiers = self.method_qualifiers();
        let mut prefix = if self.is_at_substitution() {
            NamePrefix::from_back_reference(self.substitution_in_prefix()?)
        } else if self.input.peek() == Some(b'T') {
            let param = self.within_limits(Self::template_param)?;
            NamePrefix::from_back_reference(param.simple_text()?)
        } else {
            self.global_or_std_name()?
        };

        while !self.input.eat("E") {
            prefix = self.extend_prefix(prefix, start, role)?;
        }
        Some(prefix.into_name(qualifiers))
    }

    /// The `<CV-qualifiers>` and `<ref-qualifier>` of a member function.
    fn method_qualifiers(&mut self) -> TextSpan {
        let mut text = self.cv_qualifiers();
        if self.input.eat("R") {
            text = self.text.append(text, " &");
        }
        if self.input.eat("O") {
            text = self.text.append(text, " &&");
        }
        text
    }

    fn global_or_std_name(&mut self) -> Option<NamePrefix> {
        let namespace = if self.input.eat("St") {
            self.text.add("std")
        } else {
            TextSpan::EMPTY
        };
        let name = self.unqualified_name(namespace)?;
        Some(NamePrefix::from_unqualified_name(name))
    }

    /// Adds the next component to a name that began at `start`. What came before it is then known
    /// to be a `<prefix>`, and enters the substitution table.
    #[inline]
    fn extend_prefix(
        &mut self,
        prefix: NamePrefix,
        start: ParserCheckpoint<'a>,
        role: NameRole,
    ) -> Option<NamePrefix> {
        if prefix.last_component != NameComponent::BackReference {
            self.remember_prefix(start, prefix.text);
        }

        let can_take_args = prefix.last_component != NameComponent::TemplateArgs;
        if can_take_args && self.input.peek() == Some(b'I') {
            return Some(NamePrefix {
                text: self.template_args(prefix.text, role)?,
                last_component: NameComponent::TemplateArgs,
                omits_return_type: prefix.omits_return_type,
            });
        }

        let name = self.within_limits(|parser| parser.unqualified_name(prefix.text))?;
        Some(NamePrefix::from_unqualified_name(name))
    }

    /// `<local-name>`, after its `Z`: an enclosing function, then a name inside it.
    fn local_name(&mut self, role: NameRole) -> Option<DemangledName> {
        let outer_scope = mem::take(&mut self.template_scope);
        let outer_param_uses = self.template_param_uses;
        let outer_expansion = self.pack_expansion.take();

        let function = self.encoding(ReturnType::Hidden)?;
        self.input.expect("E")?;
        let function = self.text.append(function, "::");
        let mut name = self.name(role)?;
        name.text = self.text.join(function, name.text);
        self.skip_discriminator()?;

        if role == NameRole::Type {
            // Any template parameters were those of the enclosing function, so the type as a whole
            // means the same everywhere.
            self.template_scope = outer_scope;
            self.template_param_uses = outer_param_uses;
        }
        self.pack_expansion = outer_expansion;
        Some(name)
    }

    /// A `<discriminator>` tells apart the entities of one name in a function. It is not printed.
    fn skip_discriminator(&mut self) -> Option<()> {
        if let [b'_', b'0'..=b'9', ..] = self.input.remaining() {
            self.input.skip(2);
        } else if self.input.eat("__") {
            self.input.decimal_index()?;
        }
        Some(())
    }
}
