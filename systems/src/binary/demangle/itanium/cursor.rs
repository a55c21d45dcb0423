//! Reads the tokens of a mangled name from left to right.

/// The part of a mangled name that has yet to be read.
#[derive(Clone, Copy)]
pub struct MangledCursor<'a> {
    rest: &'a str,
}

impl<'a> MangledCursor<'a> {
    #[inline]
    pub fn new(mangled: &'a str) -> Self {
        Self { rest: mangled }
    }

    #[inline]
    pub fn remaining(&self) -> &'a [u8] {
        self.rest.as_bytes()
    }

    #[inline]
    pub fn peek(&self) -> Option<u8> {
        self.remaining().first().copied()
    }

    #[inline]
    pub fn is_at_digit(&self) -> bool {
        matches!(self.peek(), Some(b'0'..=b'9'))
    }

    /// Whether a list of parameter types would end here: at the end of the name or of an enclosing
    /// production, or before a clone suffix, a requires-clause or a `<ref-qualifier>`.
    #[inline]
    pub fn is_at_end_of_parameters(&self) -> bool {
        matches!(
            self.remaining(),
            [] | [b'E' | b'.' | b'Q', ..] | [b'R' | b'O', b'E', ..]
        )
    }

    /// The text that was read since the cursor stood at `start`.
    #[inline]
    pub fn read_since(&self, start: Self) -> &'a str {
        &start.rest[..start.rest.len() - self.rest.len()]
    }

    /// Skips ASCII bytes that the caller has already looked at.
    #[inline]
    pub fn skip(&mut self, length: usize) {
        self.rest = &self.rest[length..];
    }

    /// Skips `token` if it comes next, and says whether it did.
    #[inline]
    pub fn eat(&mut self, token: &str) -> bool {
        let Some(rest) = self.rest.strip_prefix(token) else {
            return false;
        };
        self.rest = rest;
        true
    }

    #[inline]
    pub fn expect(&mut self, token: &str) -> Option<()> {
        self.eat(token).then_some(())
    }

    #[inline]
    pub fn take(&mut self, length: usize) -> Option<&'a str> {
        let (taken, rest) = self.rest.split_at_checked(length)?;
        self.rest = rest;
        Some(taken)
    }

    /// `is_wanted` must accept only ASCII.
    #[inline]
    pub fn take_while(&mut self, is_wanted: impl Fn(&u8) -> bool) -> &'a str {
        let length = self.rest.bytes().take_while(is_wanted).count();
        let (taken, rest) = self.rest.split_at(length);
        self.rest = rest;
        taken
    }

    #[inline]
    pub fn digits(&mut self) -> &'a str {
        self.take_while(u8::is_ascii_digit)
    }

    /// The sign of a `<number>`, as it is printed.
    #[inline]
    pub fn sign(&mut self) -> &'static str {
        if self.eat("n") { "-" } else { "" }
    }

    /// `<source-name>`: a length, then an identifier of that length.
    #[inline]
    pub fn source_name(&mut self) -> Option<&'a str> {
        // Every name has many of these, and `str::parse` would go over the digits a second time.
        let mut length = 0_usize;
        let mut digit_count = 0;
        while let Some(digit @ b'0'..=b'9') = self.remaining().get(digit_count) {
            length = length
                .checked_mul(10)?
                .checked_add(usize::from(digit - b'0'))?;
            digit_count += 1;
        }
        if length == 0 {
            return None;
        }
        self.skip(digit_count);
        self.take(length)
    }

    /// The index of a substitution, whose `<seq-id>` is in base 36.
    #[inline]
    pub fn seq_id_index(&mut self) -> Option<usize> {
        self.index_in_base(36)
    }

    #[inline]
    pub fn decimal_index(&mut self) -> Option<usize> {
        self.index_in_base(10)
    }

    /// `_` is 0, `0_` is 1, and so on.
    #[inline]
    fn index_in_base(&mut self, base: u32) -> Option<usize> {
        if self.eat("_") {
            return Some(0);
        }
        let digits = self.take_while(|byte| byte.is_ascii_digit() || byte.is_ascii_uppercase());
        self.expect("_")?;
        let number = u16::from_str_radix(digits, base).ok()?;
        Some(usize::from(number) + 1)
    }
}
