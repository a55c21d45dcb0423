//! What the line-based formats share: tolerant splitting, numbers, and errors that name the line.

use std::mem::take;
use std::ops::Range;

use rayon::prelude::*;

use super::Recording;
use super::model::{Record, Spaces};
use crate::core::file::Bytes;
use crate::core::{Diagnostic, Error, Result, limits};

/// What a line should have held at the place where it went wrong, and what it held.
pub struct Malformed(pub String);

pub type Parsed<T> = Result<T, Malformed>;

/// The text after a byte order mark and blank lines.
pub fn trim_start(bytes: &[u8]) -> &[u8] {
    bytes
        .strip_prefix(b"\xef\xbb\xbf")
        .unwrap_or(bytes)
        .trim_ascii_start()
}

/// A short, printable excerpt.
pub fn quote(text: &[u8]) -> String {
    let more = if text.len() > 60 { "..." } else { "" };
    format!(
        "`{}{more}`",
        text[..text.len().min(60)].trim_ascii().escape_ascii()
    )
}

/// Splits at LF. A file whose first line ends in a lone CR is split at CR.
pub fn line_end(text: &[u8]) -> u8 {
    match memchr::memchr2(b'\n', b'\r', text) {
        Some(at) if text[at] == b'\r' && !matches!(text.get(at + 1), Some(b'\n' | b'\r')) => b'\r',
        _ => b'\n',
    }
}

/// The lines that are not blank, trimmed.
pub fn lines(text: &[u8], end: u8) -> impl Iterator<Item = &[u8]> {
    let mut start = 0;
    let ends = memchr::memchr_iter(end, text).chain([text.len()]);
    ends.map(move |end| text[std::mem::replace(&mut start, end + 1)..end].trim_ascii())
        .filter(|line| !line.is_empty())
}

/// The value of each byte as a digit. Asking whether it is a letter would be a branch that no CPU can predict.
const DIGITS: [u8; 256] = {
    let (mut digits, mut value) = ([u8::MAX; 256], 0);
    while value < 16 {
        digits[b"0123456789abcdef"[value] as usize] = value as u8;
        value += 1;
    }
    digits
};

/// The fields of a line, split at spaces and tabs.
pub struct Fields<'a>(pub &'a [u8]);

impl<'a> Fields<'a> {
    #[inline]
    pub fn word(&mut self) -> &'a [u8] {
        self.split_at(
            self.0
                .iter()
                .position(u8::is_ascii_whitespace)
                .unwrap_or(self.0.len()),
        )
    }

    /// A long field in which a backslash escapes the next byte.
    #[inline]
    pub fn name(&mut self) -> Parsed<&'a [u8]> {
        let mut end = 0;
        while let Some(found) = self
            .0
            .get(end..)
            .and_then(|rest| memchr::memchr3(b' ', b'\t', b'\\', rest))
        {
            if self.0[end + found] != b'\\' {
                return Ok(self.split_at(end + found));
            }
            end += found + 2;
        }
        Some(self.split_at(self.0.len()))
            .filter(|name| !name.is_empty())
            .ok_or_else(|| expected("a name", b""))
    }

    /// Takes the next field if it is this one.
    #[inline]
    pub fn skip(&mut self, field: &[u8]) -> bool {
        let is_next = self.0.get(field.len()) == Some(&b' ') && self.0.starts_with(field);
        is_next.then(|| self.split_at(field.len())).is_some()
    }

    #[inline]
    pub fn hex(&mut self, what: &str) -> Parsed<u64> {
        self.short_number(16).map(Ok).unwrap_or_else(|| {
            let word = self.word();
            parse_hex(word).ok_or_else(|| expected(what, word))
        })
    }

    /// A decimal count, which saturates.
    #[inline]
    pub fn count(&mut self, what: &str) -> Parsed<i64> {
        self.short_number(10)
            .map(|count| Ok(count as i64))
            .unwrap_or_else(|| {
                let word = self.word();
                parse_count(word).ok_or_else(|| {
                    expected(&format!("{what} (a decimal number, not negative)"), word)
                })
            })
    }

    /// Nearly every number: bare digits, too few to overflow. One pass both finds its end and reads it.
    #[inline(always)]
    fn short_number(&mut self, radix: u8) -> Option<u64> {
        let (mut value, mut length) = (0, 0);
        for digit in self
            .0
            .iter()
            .take(15)
            .map(|byte| DIGITS[usize::from(*byte)])
            .take_while(|digit| *digit < radix)
        {
            (value, length) = (value * u64::from(radix) + u64::from(digit), length + 1);
        }
        (length > 0 && matches!(self.0.get(length), None | Some(b' ')))
            .then(|| self.split_at(length))
            .map(|_| value)
    }

    #[inline]
    pub fn finish(&self) -> Parsed<()> {
        if self.0.is_empty() {
            Ok(())
        } else {
            Err(expected("the end of the line", self.0))
        }
    }

    #[inline]
    fn split_at(&mut self, end: usize) -> &'a [u8] {
        let (field, rest) = self.0.split_at(end);
        self.0 = match rest {
            [b' ', b'!'..=u8::MAX, ..] => &rest[1..],
            _ => rest.trim_ascii_start(),
        };
        field
    }
}

#[inline]
pub fn parse_hex(word: &[u8]) -> Option<u64> {
    let digits = if let [b'0', b'x' | b'X', digits @ ..] = word {
        digits
    } else {
        word
    };
    let step = |value: u64, byte: &u8| {
        Some(value.checked_mul(16)? | u64::from(char::from(*byte).to_digit(16)?))
    };
    digits
        .iter()
        .try_fold(0, step)
        .filter(|_| !digits.is_empty())
}

#[inline]
pub fn parse_count(word: &[u8]) -> Option<i64> {
    let step = |value: i64, byte: &u8| {
        byte.is_ascii_digit().then(|| {
            value
                .saturating_mul(10)
                .saturating_add(i64::from(byte - b'0'))
        })
    };
    word.iter().try_fold(0, step).filter(|_| !word.is_empty())
}

#[cold]
pub fn expected(what: &str, found: &[u8]) -> Malformed {
    let found = if found.is_empty() {
        "the end of the line".to_owned()
    } else {
        quote(found)
    };
    Malformed(format!("expected {what}, found {found}"))
}

#[inline]
pub fn check_length(line: &[u8]) -> Parsed<()> {
    let too_long = || {
        Malformed(format!(
            "the line is longer than the limit of {} bytes",
            limits::LINE_LENGTH
        ))
    };
    if line.len() > limits::LINE_LENGTH {
        Err(too_long())
    } else {
        Ok(())
    }
}

/// Turns a bad line into an error, or into a warning if the file was only cut off in it.
pub fn reject(
    text: &[u8],
    line: &[u8],
    Malformed(cause): Malformed,
    recording: &mut Recording,
) -> Result<()> {
    let (start, end) = (line.as_ptr().addr() - text.as_ptr().addr(), line_end(text));
    let number = memchr::memchr_iter(end, &text[..start]).count() + 1;
    let is_cut = !text[start..].contains(&end)
        && line.len() <= limits::LINE_LENGTH
        && !cause.contains("found `-");
    let path = &recording.source.path;
    if !is_cut || trim_start(&text[..start]).is_empty() {
        return Err(Error::in_file(
            path,
            format_args!("line {number}: {cause}"),
            "mend that line, or record the profile again",
        ));
    }
    let message =
        format!("{path}: line {number}, the last, is cut short and was left out ({cause})");
    recording
        .diagnostics
        .push(Diagnostic::warning("cut_short", message).about(1, None));
    Ok(())
}

/// The records of one core's share of a file.
#[derive(Default)]
pub struct Part<'a> {
    pub spaces: Spaces,
    pub records: Vec<Record>,
    pub events: Vec<&'a [u8]>,
    /// A name as the file spells it, and its space. Most lines repeat one from the line before.
    pub recent: Option<(&'a [u8], u32)>,
}

/// Parses `body`, a suffix of `file`, on several cores. Returns the events that the lines named.
pub fn parse_in_parallel<'a>(
    file: &'a Bytes,
    body: &'a [u8],
    cores: usize,
    recording: &mut Recording,
    parse_line: impl Fn(Fields<'a>, &mut Part<'a>) -> Parsed<()> + Sync,
) -> Result<Vec<&'a [u8]>> {
    const STRETCH: usize = 2 << 20;
    let (end, mut stretches, mut start) = (line_end(file), Vec::new(), file.len() - body.len());
    while start < file.len() || stretches.is_empty() {
        let least = (start + STRETCH).min(file.len());
        let stop = memchr::memchr(end, &file[least..]).map_or(file.len(), |more| least + more + 1);
        stretches.push(std::mem::replace(&mut start, stop)..stop);
    }
    let parse_share = |(share, mut part): (&[Range<usize>], Part<'a>)| {
        let mut parse =
            |line| check_length(line).and_then(|()| parse_line(Fields(line), &mut part));
        let failure = share.iter().find_map(|stretch| {
            let failure = lines(&file[stretch.clone()], end)
                .find_map(|line| Some((line, parse(line).err()?)));
            file.release(stretch.clone());
            failure
        });
        (part, failure)
    };
    let mut parts: Vec<Part> = (0..cores).map(|_| Part::default()).collect();
    (parts[0].spaces, parts[0].records) =
        (take(&mut recording.spaces), take(&mut recording.records));
    let shares = stretches
        .par_chunks(stretches.len().div_ceil(cores))
        .zip(parts);
    let mut events = Vec::new();
    for (mut part, failure) in shares.map(parse_share).collect::<Vec<_>>() {
        if let Some((line, malformed)) = failure {
            reject(file, line, malformed, recording)?;
        }
        recording.spaces.adopt(part.spaces, &mut part.records);
        if recording.records.is_empty() {
            recording.records = part.records;
        } else {
            recording.records.append(&mut part.records);
        }
        events.extend(part.events);
    }
    Ok(events)
}
