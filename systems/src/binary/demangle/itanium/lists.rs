//! The items of parameter lists and template argument lists: types, literals and pack expansions.

use super::text::TextSpan;
use super::{DemangledType, ItaniumParser, PackExpansion};

/// A list being printed, with commas between its elements.
pub struct CommaList {
    /// Everything up to the end of the last element, including what precedes the list.
    pub text: TextSpan,
    pub length: usize,
    /// While this is `Some`, each new element is also pushed here.
    pub captured: Option<Vec<DemangledType>>,
}

impl CommaList {
    /// `head` ends in the opening bracket.
    pub fn new(head: TextSpan) -> Self {
        Self {
            text: head,
            length: 0,
            captured: None,
        }
    }
}

impl ItaniumParser<'_> {
    /// The parameters of a `<bare-function-type>`, appended to `head` in parentheses.
    pub fn parameter_types(&mut self, head: TextSpan) -> Option<TextSpan> {
        let mut list = CommaList::new(self.text.append(head, "("));
        let is_void = self.input.eat("v");
        if !is_void {
            self.list_item(&mut list)?;
            while !self.input.is_at_end_of_parameters() {
                self.list_item(&mut list)?;
            }
        }
        Some(self.text.append(list.text, ")"))
    }

    /// Adds a literal, a type, or one type for each element of a pack.
    pub fn list_item(&mut self, list: &mut CommaList) -> Option<()> {
        if self.input.eat("L") {
            self.push_element(list, |parser| parser.literal().map(DemangledType::plain))
        } else if self.input.eat("Dp") {
            self.expand_pack(list)
        } else {
            self.push_element(list, Self::any_type)
        }
    }

    /// The comma is written before the element is read, so that joining them copies nothing.
    fn push_element(
        &mut self,
        list: &mut CommaList,
        read_element: impl FnOnce(&mut Self) -> Option<DemangledType>,
    ) -> Option<()> {
        if list.length > 0 {
            list.text = self.text.append(list.text, ", ");
        }
        let element = read_element(self)?;
        list.text = self.text.join(list.text, element.left);
        list.text = self.text.join(list.text, element.right);
        list.length += 1;

        if let Some(captured) = &mut list.captured {
            captured.push(element);
        }
        Some(())
    }

    /// A pack expansion, after its `Dp`.
    fn expand_pack(&mut self, list: &mut CommaList) -> Option<()> {
        let outer_expansion = self.pack_expansion;

        // The first reading finds where the pattern ends and how long its pack is.
        let pattern_start = self.input;
        self.select_pack_element(0);
        self.any_type()?;
        let pattern = self.input.read_since(pattern_start);
        let pack_length = self.pack_expansion?.pack_length?;

        for element_index in 0..pack_length {
            self.select_pack_element(element_index);
            self.push_element(list, |parser| parser.reread_type(pattern))?;
        }

        self.pack_expansion = outer_expansion;
        self.remember_pack_expansion();
        Some(())
    }

    fn select_pack_element(&mut self, element_index: usize) {
        self.pack_expansion = Some(PackExpansion {
            element_index,
            pack_length: None,
        });
    }

    /// An `<expr-primary>` after its `L`, if it is a boolean, an integer or an enumerator.
    fn literal(&mut self) -> Option<TextSpan> {
        if self.input.eat("b0E") {
            return Some(self.text.add("false"));
        }
        if self.input.eat("b1E") {
            return Some(self.text.add("true"));
        }

        let type_code = self.input.peek()?;
        if let Some(suffix) = integer_suffix(type_code) {
            self.input.skip(1);
            let value = self.literal_value(TextSpan::EMPTY)?;
            return Some(self.text.append(value, suffix));
        }
        let is_floating_point = matches!(type_code, b'd'..=b'g');
        if is_floating_point {
            return None;
        }

        // A value of any other type is printed with a cast.
        let opening = self.text.add("(");
        let type_name = self.simple_type()?;
        let cast = self.text.join(opening, type_name);
        let cast = self.text.append(cast, ")");
        self.literal_value(cast)
    }

    /// The number and the `E` that end a literal, appended to `head`.
    fn literal_value(&mut self, head: TextSpan) -> Option<TextSpan> {
        let sign = if self.input.eat("n") { "-" } else { "" };
        let digits = self.input.digits();
        if digits.is_empty() {
            return None;
        }
        self.input.expect("E")?;
        Some(self.text.append_all(head, [sign, digits]))
    }
}

/// The suffix of an integer literal, for the types that C++ has literals of.
fn integer_suffix(type_code: u8) -> Option<&'static str> {
    Some(match type_code {
        b'i' => "",
        b'j' => "u",
        b'l' => "l",
        b'm' => "ul",
        b'x' => "ll",
        b'y' => "ull",
        _ => return None,
    })
}
