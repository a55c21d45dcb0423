//! The outermost productions: a function, a variable or a thunk, and the suffixes of its clones.

use super::text::TextSpan;
use super::{ItaniumParser, NameRole, ReturnType};

impl ItaniumParser<'_> {
    /// `<encoding>`: a thunk, a function with its signature, or a variable.
    pub fn encoding(&mut self, return_type: ReturnType) -> Option<TextSpan> {
        if self.input.eat("Th") {
            self.skip_thunk_offset()?;
            return self.thunk_target("non-virtual thunk to ", return_type);
        }
        if self.input.eat("Tv") {
            // A virtual thunk has a fixed offset and a virtual one.
            self.skip_thunk_offset()?;
            self.skip_thunk_offset()?;
            return self.thunk_target("virtual thunk to ", return_type);
        }

        let name = self.name(NameRole::Encoding)?;
        let is_variable = self.input.is_at_end_of_parameters();
        if is_variable {
            return name.qualifiers.is_empty().then_some(name.text);
        }

        let mut text = name.text;
        if name.has_return_type {
            let result = self.simple_type()?;
            if return_type == ReturnType::Shown {
                let result = self.text.append(result, " ");
                text = self.text.join(result, text);
            }
        }
        text = self.parameter_types(text)?;
        Some(self.text.join(text, name.qualifiers))
    }

    /// Skips one number of a `<call-offset>`, which is not printed.
    fn skip_thunk_offset(&mut self) -> Option<()> {
        self.input
            .take_while(|byte| byte.is_ascii_digit() || *byte == b'n');
        self.input.expect("_")
    }

    fn thunk_target(&mut self, label: &str, return_type: ReturnType) -> Option<TextSpan> {
        let label = self.text.add(label);
        let target = self.within_limits(|parser| parser.encoding(return_type))?;
        Some(self.text.join(label, target))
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
            .take_while(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_'));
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
