//! Reads the words, names and numbers of one line. Lines need not be UTF-8.

use super::malformed::{Parsed, expected};

/// A number of this many digits fits an `i64`, in decimal and in hexadecimal.
const SHORT_NUMBER_DIGITS: usize = 15;

/// The value of each byte as a digit, or `u8::MAX`. Testing for a letter would be a branch that no
/// CPU can predict.
const DIGIT_VALUES: [u8; 256] = {
    let mut values = [u8::MAX; 256];
    let mut value = 0;
    while value < 16 {
        let digit = b"0123456789abcdef"[value];
        values[digit as usize] = value as u8;
        value += 1;
    }
    values
};

/// A cursor over the fields of a line, which are separated by spaces and tabs.
pub struct Fields<'a> {
    rest: &'a [u8],
}

impl<'a> Fields<'a> {
    #[inline]
    pub fn new(line: &'a [u8]) -> Self {
        Self { rest: line }
    }

    /// The text that has not been read yet.
    #[inline]
    pub fn rest(&self) -> &'a [u8] {
        self.rest
    }

    /// Takes the next field, which is empty at the end of the line.
    #[inline]
    pub fn word(&mut self) -> &'a [u8] {
        let end = self.rest.iter().position(u8::is_ascii_whitespace);
        self.take(end.unwrap_or(self.rest.len()))
    }

    /// Takes a field that may be long, and in which a backslash escapes the next byte. Escapes are
    /// left in.
    #[inline]
    pub fn name(&mut self) -> Parsed<&'a [u8]> {
        let mut end = 0;
        while let Some(unsearched) = self.rest.get(end..)
            && let Some(distance) = memchr::memchr3(b' ', b'\t', b'\\', unsearched)
        {
            end += distance;
            if self.rest[end] != b'\\' {
                return Ok(self.take(end));
            }
            // The backslash and the byte that it escapes are both part of the name.
            end += 2;
        }

        if self.rest.is_empty() {
            return Err(expected("a name", self.rest));
        }
        Ok(self.take(self.rest.len()))
    }

    /// Takes the next field if it equals `field` and a space follows it.
    #[inline]
    pub fn skip(&mut self, field: &[u8]) -> bool {
        let is_next = self.rest.get(field.len()) == Some(&b' ') && self.rest.starts_with(field);
        if is_next {
            self.take(field.len());
        }
        is_next
    }

    /// Takes a hexadecimal number. `what` names it in the error.
    #[inline(always)]
    pub fn hex(&mut self, what: &str) -> Parsed<u64> {
        match self.short_number(16) {
            Some(value) => Ok(value),
            None => self.any_hex(what),
        }
    }

    /// Takes a decimal count, which saturates. `what` names it in the error.
    #[inline(always)]
    pub fn count(&mut self, what: &str) -> Parsed<i64> {
        match self.short_number(10) {
            Some(value) => Ok(value as i64),
            None => self.any_count(what),
        }
    }

    /// Fails if any field is left.
    #[inline]
    pub fn finish(&self) -> Parsed<()> {
        if !self.rest.is_empty() {
            return Err(expected("the end of the line", self.rest));
        }
        Ok(())
    }

    /// The fast path for nearly every number: bare digits, too few to overflow. One pass finds its
    /// end and reads it.
    #[inline(always)]
    fn short_number(&mut self, radix: u8) -> Option<u64> {
        let mut value = 0;
        let mut length = 0;
        for byte in self.rest.iter().take(SHORT_NUMBER_DIGITS) {
            let digit = DIGIT_VALUES[usize::from(*byte)];
            if digit >= radix {
                break;
            }
            value = value * u64::from(radix) + u64::from(digit);
            length += 1;
        }

        let ends_field = matches!(self.rest.get(length), None | Some(b' '));
        if length == 0 || !ends_field {
            return None;
        }
        self.take(length);
        Some(value)
    }

    fn any_hex(&mut self, what: &str) -> Parsed<u64> {
        let word = self.word();
        parse_hex(word).ok_or_else(|| expected(what, word))
    }

    fn any_count(&mut self, what: &str) -> Parsed<i64> {
        let word = self.word();
        parse_count(word)
            .ok_or_else(|| expected(&format!("{what} (a decimal number, not negative)"), word))
    }

    /// Takes `length` bytes as a field, and skips the white space after them.
    #[inline]
    fn take(&mut self, length: usize) -> &'a [u8] {
        let (field, rest) = self.rest.split_at(length);
        self.rest = match rest {
            // Nearly every separator is one space, which needs no loop.
            [b' ', b'!'..=u8::MAX, ..] => &rest[1..],
            _ => rest.trim_ascii_start(),
        };
        field
    }
}

/// Parses hexadecimal digits in either case, with or without `0x`.
#[inline]
pub fn parse_hex(word: &[u8]) -> Option<u64> {
    let digits = match word {
        [b'0', b'x' | b'X', digits @ ..] => digits,
        _ => word,
    };
    if digits.is_empty() {
        return None;
    }

    let mut value: u64 = 0;
    for byte in digits {
        value = value.checked_mul(16)?;
        value |= u64::from(char::from(*byte).to_digit(16)?);
    }
    Some(value)
}

/// Parses decimal digits. A number that is too large becomes `i64::MAX`.
#[inline]
pub fn parse_count(word: &[u8]) -> Option<i64> {
    if word.is_empty() {
        return None;
    }

    let mut value: i64 = 0;
    for byte in word {
        if !byte.is_ascii_digit() {
            return None;
        }
        value = value
            .saturating_mul(10)
            .saturating_add(i64::from(byte - b'0'));
    }
    Some(value)
}
