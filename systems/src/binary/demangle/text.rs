//! A buffer that only grows, so that every piece of a name stays where a back-reference can find it.

/// A piece of a [`Text`].
#[derive(Clone, Copy, Default)]
pub struct Span {
    start: u32,
    end: u32,
}

impl Span {
    pub fn is_empty(self) -> bool {
        self.start == self.end
    }

    pub fn without_first(self) -> Self {
        Self {
            start: self.start + 1,
            ..self
        }
    }

    pub fn without_last(self) -> Self {
        Self {
            end: self.end - 1,
            ..self
        }
    }

    fn range(self) -> std::ops::Range<usize> {
        self.start as usize..self.end as usize
    }
}

/// Pieces are mostly made in the order that they are read in, and then joining two copies nothing.
pub struct Text(String);

impl Default for Text {
    /// One size for all, so that the allocator hands out the block that is still in the cache.
    fn default() -> Self {
        Self(String::with_capacity(4096))
    }
}

impl Text {
    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn get(&self, span: Span) -> &str {
        &self.0[span.range()]
    }

    pub fn add(&mut self, text: &str) -> Span {
        self.append(Span::default(), text)
    }

    #[inline]
    pub fn append(&mut self, head: Span, tail: &str) -> Span {
        let start = self.bring_to_end(head);
        self.0.push_str(tail);
        Span {
            start,
            end: self.0.len() as u32,
        }
    }

    #[inline]
    pub fn join(&mut self, head: Span, tail: Span) -> Span {
        if head.is_empty() || tail.is_empty() {
            return if head.is_empty() { tail } else { head };
        } else if head.end == tail.start {
            return Span {
                start: head.start,
                end: tail.end,
            };
        }
        let start = self.bring_to_end(head);
        self.0.extend_from_within(tail.range());
        Span {
            start,
            end: self.0.len() as u32,
        }
    }

    #[inline]
    fn bring_to_end(&mut self, span: Span) -> u32 {
        let end = self.0.len() as u32;
        if span.end == end {
            return span.start;
        } else if !span.is_empty() {
            self.0.extend_from_within(span.range());
        }
        end
    }
}
