//! Says what is wrong with a line, and decides whether that is an error or a warning.

use super::split::{line_end, trim_start};
use crate::core::{Diagnostic, Error, Result, limits};
use crate::profile::CUT_SHORT;
use crate::profile::model::Recording;

/// How many bytes of a line a message quotes.
const QUOTE_LENGTH: usize = 60;

/// Why a line cannot be read.
#[derive(Debug, thiserror::Error)]
pub enum Malformed {
    /// A field is missing or is not what the format has there.
    #[error("{message}")]
    Unexpected {
        message: Box<str>,
        /// What was found starts with a minus sign.
        is_negative: bool,
    },
    #[error("the line is longer than the limit of {} bytes", limits::LINE_LENGTH)]
    TooLong,
    #[error("this callgrind profile has no instruction addresses")]
    NoAddresses,
    #[error("no `events:` line with Ir comes before it")]
    NoInstructionEvent,
}

pub type Parsed<T> = Result<T, Malformed>;

impl Malformed {
    /// Whether losing the end of the file could have caused this. That makes no number negative and
    /// no line longer.
    fn may_be_truncation(&self) -> bool {
        match self {
            Self::Unexpected { is_negative, .. } => !is_negative,
            Self::TooLong | Self::NoAddresses => false,
            Self::NoInstructionEvent => true,
        }
    }
}

/// The line holds `found` where it should hold `what`.
#[cold]
pub fn expected(what: &str, found: &[u8]) -> Malformed {
    let message = if found.is_empty() {
        format!("expected {what}, found the end of the line")
    } else {
        format!("expected {what}, found {}", quote(found))
    };
    Malformed::Unexpected {
        message: message.into(),
        is_negative: found.starts_with(b"-"),
    }
}

/// A short, printable excerpt.
pub fn quote(text: &[u8]) -> String {
    let excerpt = &text[..text.len().min(QUOTE_LENGTH)];
    let ellipsis = if text.len() > QUOTE_LENGTH { "..." } else { "" };
    format!("`{}{ellipsis}`", excerpt.trim_ascii().escape_ascii())
}

#[inline]
pub fn check_length(line: &[u8]) -> Parsed<()> {
    if line.len() > limits::LINE_LENGTH {
        return Err(Malformed::TooLong);
    }
    Ok(())
}

/// Turns a bad line, which is a slice of `file`, into an error. If the file was only cut off in
/// that line, adds a warning instead.
pub fn reject(file: &[u8], line: &[u8], cause: Malformed, recording: &mut Recording) -> Result<()> {
    let line_start = line.as_ptr().addr() - file.as_ptr().addr();
    let (before, from_line) = file.split_at(line_start);
    let line_end = line_end(file);
    let line_number = memchr::memchr_iter(line_end, before).count() + 1;
    let path = &recording.source.path;

    let is_first = trim_start(before).is_empty();
    let is_terminated = from_line.contains(&line_end);
    if is_first || is_terminated || !cause.may_be_truncation() {
        let remedy = "mend that line, or record the profile again";
        return Err(Error::in_file(
            path,
            format!("line {line_number}: {cause}"),
            remedy,
        ));
    }

    let message =
        format!("{path}: line {line_number}, the last, is cut short and was left out ({cause})");
    let warning = Diagnostic::warning(CUT_SHORT, message).about(1, None);
    recording.diagnostics.push(warning);
    Ok(())
}
