//! Splits text into lines, whatever its line ends.

use memchr::Memchr;

const BYTE_ORDER_MARK: &[u8] = b"\xef\xbb\xbf";

/// The text after a byte order mark and blank lines.
pub fn trim_start(text: &[u8]) -> &[u8] {
    text.strip_prefix(BYTE_ORDER_MARK)
        .unwrap_or(text)
        .trim_ascii_start()
}

/// The byte to split lines at. It is LF, unless the first line ends in a lone CR.
pub fn line_end(text: &[u8]) -> u8 {
    let first_end = memchr::memchr2(b'\n', b'\r', text).unwrap_or(text.len());
    match text[first_end..] {
        [b'\r', b'\n' | b'\r', ..] => b'\n',
        [b'\r', ..] => b'\r',
        _ => b'\n',
    }
}

/// The lines that are not blank, trimmed.
pub fn lines(text: &[u8], line_end: u8) -> impl Iterator<Item = &[u8]> {
    NonBlankLines {
        text,
        start: 0,
        ends: memchr::memchr_iter(line_end, text),
    }
}

struct NonBlankLines<'a> {
    text: &'a [u8],
    /// The offset of the next line.
    start: usize,
    ends: Memchr<'a>,
}

impl<'a> Iterator for NonBlankLines<'a> {
    type Item = &'a [u8];

    #[inline]
    fn next(&mut self) -> Option<&'a [u8]> {
        while self.start < self.text.len() {
            let end = self.ends.next().unwrap_or(self.text.len());
            let line = self.text[self.start..end].trim_ascii();
            self.start = end + 1;
            if !line.is_empty() {
                return Some(line);
            }
        }
        None
    }
}
