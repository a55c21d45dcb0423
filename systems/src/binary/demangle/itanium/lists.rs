//! Lists with commas: of parameters, of expressions, and of the elements of a pack.

use super::text::TextSpan;
use super::{DemangledType, ItaniumParser};

/// A list being printed, with commas between its elements.
pub struct CommaList {
    /// Everything up to the end of the last element, including what precedes the list.
    pub text: TextSpan,
    pub length: usize,
}

impl CommaList {
    /// `head` ends in the opening bracket.
    pub fn new(head: TextSpan) -> Self {
        Self {
            text: head,
            length: 0,
        }
    }
}

impl ItaniumParser<'_> {
    /// The parameters of a `<bare-function-type>`, in parentheses.
    pub fn parameter_types(&mut self, head: TextSpan) -> Option<TextSpan> {
        let list = CommaList::new(self.text.append(head, "("));
        self.rest_of_parameter_types(list)
    }

    /// The same, for a list whose parenthesis is open already.
    pub fn rest_of_parameter_types(&mut self, mut list: CommaList) -> Option<TextSpan> {
        let is_void = self.input.eat("v");
        if !is_void {
            self.push_element(&mut list, Self::any_type)?;
            while !self.input.is_at_end_of_parameters() {
                self.push_element(&mut list, Self::any_type)?;
            }
        }
        Some(self.text.append(list.text, ")"))
    }

    /// Expressions up to and including `terminator`, between a pair of brackets.
    pub fn expression_list(
        &mut self,
        head: TextSpan,
        [opening, closing]: [&str; 2],
        terminator: &str,
    ) -> Option<TextSpan> {
        let mut list = CommaList::new(self.text.append(head, opening));
        while !self.input.eat(terminator) {
            self.push_text(&mut list, |parser| parser.expression(TextSpan::EMPTY))?;
        }
        Some(self.text.append(list.text, closing))
    }

    /// Adds an element and returns it. The expansion of an empty pack adds nothing.
    #[inline]
    pub fn push_element(
        &mut self,
        list: &mut CommaList,
        read_element: impl FnOnce(&mut Self) -> Option<DemangledType>,
    ) -> Option<DemangledType> {
        // The comma is written before the element is read, so that joining them copies nothing.
        let mut text = list.text;
        if list.length > 0 {
            text = self.text.append(text, ", ");
        }
        let element = read_element(self)?;
        if !element.left.is_empty() {
            text = self.text.join(text, element.left);
            list.text = self.text.join(text, element.right);
            list.length += 1;
        }
        self.has_room().then_some(element)
    }

    pub fn push_text(
        &mut self,
        list: &mut CommaList,
        read_text: impl FnOnce(&mut Self) -> Option<TextSpan>,
    ) -> Option<()> {
        self.push_element(list, |parser| read_text(parser).map(DemangledType::plain))?;
        Some(())
    }

    /// A pack expansion, after its `Dp` or `sp`. The pattern is read once for each element.
    pub fn pack_expansion(
        &mut self,
        read_pattern: fn(&mut Self, TextSpan) -> Option<TextSpan>,
    ) -> Option<TextSpan> {
        // The first reading also finds where the pattern ends and how long its pack is.
        let start = self.input;
        let (first, pack_length) =
            self.for_pack_element(0, |parser| read_pattern(parser, TextSpan::EMPTY))?;
        let pattern = self.input.read_since(start);

        let pack_length = match pack_length {
            // The elements of a lambda's or a function's parameter pack are not in the name.
            None => return Some(self.text.append(first, "...")),
            Some(0) => return Some(TextSpan::EMPTY),
            Some(length) => length,
        };
        let mut text = first;
        for index in 1..pack_length {
            let head = self.text.append(text, ", ");
            (text, _) = self.for_pack_element(index, |parser| {
                parser.reread(pattern, |parser| read_pattern(parser, head))
            })?;
        }
        Some(text)
    }
}
