//! The `<name>` of a function, variable or class, with the scopes that enclose it.

use super::scope::ArgumentListId;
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
    /// Whether the first parameter is declared with `this`.
    pub has_explicit_object: bool,
    /// The innermost template arguments in the name of an encoding.
    pub arguments: Option<ArgumentListId>,
}

/// The components of a name that have been read so far.
struct NamePrefix {
    text: TextSpan,
    last_component: NameComponent,
    /// Whether the last unqualified name is a constructor, destructor or conversion operator.
    omits_return_type: bool,
    arguments: Option<ArgumentListId>,
}

#[derive(Clone, Copy, PartialEq)]
enum NameComponent {
    /// What is in the substitution table already, such as a template parameter, or never enters it.
    Unsubstitutable,
    UnqualifiedName,
    TemplateArgs,
}

impl NamePrefix {
    fn from_back_reference(text: TextSpan) -> Self {
        Self {
            text,
            last_component: NameComponent::Unsubstitutable,
            omits_return_type: false,
            arguments: None,
        }
    }

    fn from_unqualified_name(name: UnqualifiedName) -> Self {
        let last_component = if name.is_substitutable {
            NameComponent::UnqualifiedName
        } else {
            NameComponent::Unsubstitutable
        };
        Self {
            text: name.text,
            last_component,
            omits_return_type: name.omits_return_type,
            arguments: None,
        }
    }

    fn into_name(self, qualifiers: TextSpan) -> DemangledName {
        let is_template = self.last_component == NameComponent::TemplateArgs;
        DemangledName {
            text: self.text,
            qualifiers,
            has_return_type: is_template && !self.omits_return_type,
            has_explicit_object: false,
            arguments: self.arguments,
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
            NamePrefix::from_back_reference(self.substitution_in_prefix()?)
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
        let has_explicit_object = self.input.eat("H");
        let qualifiers = self.cv_qualifiers();
        let qualifiers = self.ref_qualifier(qualifiers);

        let start = self.checkpoint();
        let mut prefix = self.first_component()?;
        while !self.input.eat("E") {
            prefix = self.extend_prefix(prefix, start, role)?;
        }
        Some(DemangledName {
            has_explicit_object,
            ..prefix.into_name(qualifiers)
        })
    }

    /// A `<prefix>` that is the whole of the input.
    pub fn lone_prefix(&mut self) -> Option<TextSpan> {
        let start = self.checkpoint();
        let mut prefix = self.first_component()?;
        while self.input.peek().is_some() {
            prefix = self.extend_prefix(prefix, start, NameRole::Type)?;
        }
        Some(prefix.text)
    }

    #[inline]
    fn first_component(&mut self) -> Option<NamePrefix> {
        if self.is_at_substitution() {
            let text = self.substitution_in_prefix()?;
            Some(NamePrefix::from_back_reference(text))
        } else if self.is_at_param_or_decltype() {
            let text = self.within_limits(Self::param_or_decltype)?;
            self.class_name = "";
            Some(NamePrefix::from_back_reference(text))
        } else {
            self.global_or_std_name()
        }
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
        if prefix.last_component != NameComponent::Unsubstitutable {
            self.remember_prefix(start, prefix.text);
        }

        let can_take_args = prefix.last_component != NameComponent::TemplateArgs;
        if can_take_args && self.input.peek() == Some(b'I') {
            let (text, arguments) = match role {
                NameRole::Encoding => {
                    let (text, arguments) = self.kept_template_args(prefix.text)?;
                    (text, Some(arguments))
                }
                NameRole::Type => (self.template_args(prefix.text)?, None),
            };
            return Some(NamePrefix {
                text,
                last_component: NameComponent::TemplateArgs,
                omits_return_type: prefix.omits_return_type,
                arguments,
            });
        }

        // `M` says that the prefix is a variable, and that a lambda in its initializer follows.
        self.input.eat("M");
        let name = self.within_limits(|parser| parser.unqualified_name(prefix.text))?;
        Some(NamePrefix {
            arguments: prefix.arguments,
            ..NamePrefix::from_unqualified_name(name)
        })
    }

    /// `<local-name>`, after its `Z`: an enclosing function, then a name inside it.
    fn local_name(&mut self, role: NameRole) -> Option<DemangledName> {
        let function = self.encoding(ReturnType::Hidden)?;
        self.input.expect("E")?;
        let mut scope = self.text.append(function.text, "::");
        if let [b'd', b'0'..=b'9' | b'_', ..] = self.input.remaining() {
            self.input.skip(1);
            let number = self.input.decimal_index()? + 1;
            scope = self
                .text
                .append(scope, &format!("{{default arg#{number}}}::"));
        }

        let mut name = if let [b's'] | [b's', b'_' | b'.' | b'E', ..] = self.input.remaining() {
            self.input.skip(1);
            let text = self.text.add("string literal");
            NamePrefix::from_back_reference(text).into_name(TextSpan::EMPTY)
        } else {
            self.name(role)?
        };
        name.text = self.text.join(scope, name.text);
        name.arguments = name.arguments.or(function.arguments);
        self.skip_discriminator()?;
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
