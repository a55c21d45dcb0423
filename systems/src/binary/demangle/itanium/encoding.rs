//! The outermost productions: a function or a variable, and the suffixes of its clones.

use super::lists::CommaList;
use super::names::DemangledName;
use super::scope::{ArgumentListId, Binding};
use super::text::TextSpan;
use super::{ItaniumParser, NameRole, ReturnType};

pub struct DemangledEncoding {
    pub text: TextSpan,
    pub arguments: Option<ArgumentListId>,
}

impl ItaniumParser<'_> {
    /// `<encoding>`: a function with its signature, a variable, or a special name.
    pub fn encoding(&mut self, return_type: ReturnType) -> Option<DemangledEncoding> {
        if matches!(self.input.peek()?, b'T' | b'G') {
            return Some(DemangledEncoding {
                text: self.within_limits(|parser| parser.special_name(return_type))?,
                arguments: None,
            });
        }

        let name = self.name(NameRole::Encoding)?;
        let is_variable = self.input.is_at_end_of_parameters();
        let text = if is_variable {
            name.qualifiers.is_empty().then_some(name.text)?
        } else if let Some(arguments) = name.arguments {
            self.in_scope(Binding::Arguments(arguments), |parser| {
                parser.function_signature(&name, return_type)
            })?
        } else {
            self.function_signature(&name, return_type)?
        };
        Some(DemangledEncoding {
            text,
            arguments: name.arguments,
        })
    }

    /// The `<bare-function-type>` of an encoding, printed around its name.
    fn function_signature(
        &mut self,
        name: &DemangledName,
        return_type: ReturnType,
    ) -> Option<TextSpan> {
        self.skip_enable_if_attribute()?;

        let mut text = name.text;
        if name.has_return_type {
            // Even a pointer to a function goes whole before the name, which is then easy to find.
            let result = self.whole_type(TextSpan::EMPTY)?;
            if return_type == ReturnType::Shown {
                let result = self.text.append(result, " ");
                text = self.text.join(result, text);
            }
        }

        let opening = if name.has_explicit_object {
            "(this "
        } else {
            "("
        };
        let list = CommaList::new(self.text.append(text, opening));
        text = self.rest_of_parameter_types(list)?;
        text = self.text.join(text, name.qualifiers);
        self.skip_requires_clause()?;
        Some(text)
    }

    /// Reads the rest of the input as suffixes such as `.cold` and `.isra.0`.
    pub fn clone_suffixes(&mut self, mut text: TextSpan) -> Option<TextSpan> {
        while self.input.peek().is_some() {
            let start = self.input;
            self.skip_clone_suffix()?;
            let suffix = self.input.read_since(start);
            text = self.text.append_all(text, [" [clone ", suffix, "]"]);
        }
        Some(text)
    }

    /// A suffix is a dot and a word, then any number of dots with a number after each.
    fn skip_clone_suffix(&mut self) -> Option<()> {
        self.input.expect(".")?;
        let word = self
            .input
            .take_while(|byte| byte.is_ascii_alphanumeric() || *byte == b'_');
        if word.is_empty() {
            return None;
        }

        while let [b'.', b'0'..=b'9', ..] = self.input.remaining() {
            self.input.skip(1);
            self.input.digits();
        }
        Some(())
    }
}
