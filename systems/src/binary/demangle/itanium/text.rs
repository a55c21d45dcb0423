//! A buffer that only grows, so that every part of a name stays where a substitution can find it.

use std::ops::Range;

/// A range of a [`TextBuffer`].
#[derive(Clone, Copy)]
pub struct TextSpan {
    start: u32,
    end: u32,
}

impl TextSpan {
    pub const EMPTY: Self = Self { start: 0, end: 0 };

    pub fn is_empty(self) -> bool {
        self.start == self.end
    }

    pub fn without_first_byte(self) -> Self {
        Self {
            start: self.start + 1,
            ..self
        }
    }

    pub fn without_last_byte(self) -> Self {
        Self {
            end: self.end - 1,
            ..self
        }
    }

    pub fn part(self, range: Range<usize>) -> Self {
        Self {
            start: self.start + range.start as u32,
            end: self.start + range.end as u32,
        }
    }

    fn range(self) -> Range<usize> {
        self.start as usize..self.end as usize
    }
}

/// The demangled text. Most spans are written in the order that they are printed in, and joining
/// two such neighbours copies nothing.
pub struct TextBuffer(String);

impl Default for TextBuffer {
    /// Every buffer starts at one size, so that the allocator hands out the block that is still in
    /// the cache.
    fn default() -> Self {
        Self(String::with_capacity(4096))
    }
}

impl TextBuffer {
    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn get(&self, span: TextSpan) -> &str {
        &self.0[span.range()]
    }

    pub fn add(&mut self, text: &str) -> TextSpan {
        self.append(TextSpan::EMPTY, text)
    }

    /// Returns a span that holds `head` followed by new text.
    #[inline]
    pub fn append(&mut self, head: TextSpan, tail: &str) -> TextSpan {
        let start = self.bring_to_end(head);
        self.0.push_str(tail);
        self.span_from(start)
    }

    #[inline]
    pub fn append_all<const N: usize>(&mut self, head: TextSpan, tails: [&str; N]) -> TextSpan {
        let start = self.bring_to_end(head);
        for tail in tails {
            self.0.push_str(tail);
        }
        self.span_from(start)
    }

    /// Returns a span that holds `head` followed by `tail`.
    #[inline]
    pub fn join(&mut self, head: TextSpan, tail: TextSpan) -> TextSpan {
        if head.is_empty() {
            return tail;
        }
        if tail.is_empty() {
            return head;
        }
        if head.end == tail.start {
            return TextSpan {
                start: head.start,
                end: tail.end,
            };
        }

        let start = self.bring_to_end(head);
        self.0.extend_from_within(tail.range());
        self.span_from(start)
    }

    /// Copies a span to the end of the buffer unless it is there already, and returns its start.
    #[inline]
    fn bring_to_end(&mut self, span: TextSpan) -> u32 {
        let end = self.0.len() as u32;
        if span.end == end {
            return span.start;
        }
        if !span.is_empty() {
            self.0.extend_from_within(span.range());
        }
        end
    }

    #[inline]
    fn span_from(&self, start: u32) -> TextSpan {
        TextSpan {
            start,
            end: self.0.len() as u32,
        }
    }
}
