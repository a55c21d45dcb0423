//! The C++20 module that a name is attached to, which is printed as in `area@geo.shapes`.

use super::ItaniumParser;
use super::substitutions::Substitution;
use super::text::TextSpan;

impl ItaniumParser<'_> {
    /// `<module-name>`, which is empty if none comes next. A partition follows a colon.
    #[inline]
    pub fn module_name(&mut self) -> Option<TextSpan> {
        let mut module = TextSpan::EMPTY;
        if let Some(known) = self.peek_module_substitution() {
            self.input.skip(1);
            self.input.seq_id_index()?;
            module = known;
        }

        while self.input.eat("W") {
            let separator = if self.input.eat("P") {
                ":"
            } else if module.is_empty() {
                ""
            } else {
                "."
            };
            let part = self.input.source_name()?;
            module = self.text.append_all(module, [separator, part]);
            self.has_modules = true;
            self.remember(Substitution::Module(module));
        }
        Some(module)
    }

    /// The module that the next substitution stands for, if it stands for one.
    #[inline]
    pub fn peek_module_substitution(&self) -> Option<TextSpan> {
        if !self.has_modules {
            return None;
        }
        match self.substitution_at(self.input)? {
            Substitution::Module(module) => Some(module),
            _ => None,
        }
    }
}
