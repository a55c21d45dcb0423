//! The names of what a compiler makes for itself, such as thunks, vtables and guard variables.

use super::text::TextSpan;
use super::{ItaniumParser, NameRole, ReturnType};

impl ItaniumParser<'_> {
    /// `<special-name>`.
    pub fn special_name(&mut self, return_type: ReturnType) -> Option<TextSpan> {
        if let [b'T', b'h' | b'v', ..] = self.input.remaining() {
            self.input.skip(1);
            let label = match self.input.peek()? {
                b'h' => "non-virtual thunk to ",
                _ => "virtual thunk to ",
            };
            self.skip_call_offset()?;
            return self.labelled_encoding(label, return_type);
        }

        match self.input.take(2)? {
            "Tc" => {
                // One offset adjusts `this`, and the other the result.
                self.skip_call_offset()?;
                self.skip_call_offset()?;
                self.labelled_encoding("covariant return thunk to ", return_type)
            }
            "GT" if self.input.eat("t") => {
                self.labelled_encoding("transaction clone for ", return_type)
            }
            "GT" if self.input.eat("n") => {
                self.labelled_encoding("non-transaction clone for ", return_type)
            }
            "GA" => self.labelled_encoding("hidden alias for ", return_type),
            "TV" => self.labelled_type("vtable for "),
            "TT" => self.labelled_type("VTT for "),
            "TI" => self.labelled_type("typeinfo for "),
            "TS" => self.labelled_type("typeinfo name for "),
            "TH" => self.labelled_name("TLS init function for "),
            "TW" => self.labelled_name("TLS wrapper function for "),
            "GV" => self.labelled_name("guard variable for "),
            "TC" => self.construction_vtable(),
            "GR" => self.reference_temporary(),
            "TA" => {
                let label = self.text.add("template parameter object for ");
                let value = self.single_template_arg()?;
                Some(self.text.join(label, value.left))
            }
            "GI" => {
                let label = self.text.add("initializer for module ");
                let module = self.module_name()?;
                (!module.is_empty()).then(|| self.text.join(label, module))
            }
            _ => None,
        }
    }

    /// Skips a `<call-offset>`, which is not printed. A virtual one has two numbers.
    fn skip_call_offset(&mut self) -> Option<()> {
        if self.input.eat("v") {
            self.skip_offset()?;
        } else {
            self.input.expect("h")?;
        }
        self.skip_offset()
    }

    fn skip_offset(&mut self) -> Option<()> {
        self.input.sign();
        self.input.digits();
        self.input.expect("_")
    }

    fn labelled_encoding(&mut self, label: &str, return_type: ReturnType) -> Option<TextSpan> {
        let label = self.text.add(label);
        let target = self.encoding(return_type)?;
        Some(self.text.join(label, target.text))
    }

    fn labelled_type(&mut self, label: &str) -> Option<TextSpan> {
        let label = self.text.add(label);
        self.whole_type(label)
    }

    fn labelled_name(&mut self, label: &str) -> Option<TextSpan> {
        let label = self.text.add(label);
        let variable = self.name(NameRole::Type)?;
        Some(self.text.join(label, variable.text))
    }

    fn construction_vtable(&mut self) -> Option<TextSpan> {
        let derived = self.whole_type(TextSpan::EMPTY)?;
        self.skip_offset()?;
        let base = self.labelled_type("construction vtable for ")?;
        let text = self.text.append(base, "-in-");
        Some(self.text.join(text, derived))
    }

    fn reference_temporary(&mut self) -> Option<TextSpan> {
        let variable = self.name(NameRole::Type)?;
        // Older compilers do not number the temporaries of a variable.
        let number = match self.input.peek() {
            None => 0,
            Some(_) => self.input.seq_id_index()?,
        };
        let label = self
            .text
            .add(&format!("reference temporary #{number} for "));
        Some(self.text.join(label, variable.text))
    }
}
