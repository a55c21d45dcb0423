//! Splits text into lines, whatever its line ends.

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
    let mut start = 0;
    let ends = memchr::memchr_iter(line_end, text).chain([text.len()]);
    let lines = ends.map(move |end| {
        let line = &text[start..end];
        start = end + 1;
        line.trim_ascii()
    });
    lines.filter(|line| !line.is_empty())
}
