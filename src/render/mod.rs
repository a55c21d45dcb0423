//! Text for people: numbers, colours, aligned tables, and names made safe to print.

pub mod quality;
pub mod summary;
mod table;

use std::borrow::Cow;

use anstyle::{AnsiColor, Style};
use dynoscope_schemas::Counters;
pub use table::Table;

pub const HEADING: Style = Style::new().bold();
pub const FAINT: Style = Style::new().dimmed();
pub const HOT: Style = AnsiColor::Red.on_default().bold();
pub const WARNING: Style = AnsiColor::Yellow.on_default();
pub const GOOD: Style = AnsiColor::Green.on_default();

/// The console strips the colour again where it is not wanted.
pub fn paint(style: Style, text: &str) -> String {
    format!("{style}{text}{style:#}")
}

/// Spells out control characters and direction overrides, so that a name cannot command the terminal.
pub fn clean(text: &str) -> Cow<'_, str> {
    let is_unsafe = |it: char| {
        it.is_control()
            || matches!(it, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{2028}' | '\u{2029}')
    };
    let escape = |it: char| {
        if is_unsafe(it) {
            it.escape_default().to_string()
        } else {
            it.to_string()
        }
    };
    if text.chars().any(is_unsafe) {
        text.chars().map(escape).collect::<String>().into()
    } else {
        text.into()
    }
}

/// The first `length` characters, and an ellipsis if there are more.
pub fn shortened(text: &str, length: usize) -> String {
    text.chars()
        .take(length)
        .chain(text.chars().nth(length).map(|_| '…'))
        .collect()
}

/// With thousands separators.
pub fn number(value: impl TryInto<i64>) -> String {
    let value = value.try_into().unwrap_or(i64::MAX);
    let digits = value.unsigned_abs().to_string();
    let groups: Vec<_> = digits
        .as_bytes()
        .rchunks(3)
        .rev()
        .map(String::from_utf8_lossy)
        .collect();
    format!("{}{}", if value < 0 { "-" } else { "" }, groups.join(","))
}

pub fn known(value: Option<i64>) -> String {
    value.map_or("?".to_owned(), number)
}

pub fn signed(value: i64) -> String {
    format!("{}{}", if value > 0 { "+" } else { "" }, number(value))
}

/// Empty if the whole is 0.
pub fn percent(part: i64, whole: i64) -> String {
    if whole == 0 {
        String::new()
    } else {
        format!("{:.1}%", 100.0 * part as f64 / whole as f64)
    }
}

/// The change from one value to another, in percent.
pub fn change(old: i64, new: i64) -> String {
    match old {
        _ if old == new => "=".to_owned(),
        0 => "new".to_owned(),
        _ => format!("{:+.2}%", 100.0 * (new as f64 - old as f64) / old as f64),
    }
}

/// Counter names to values.
pub fn counters_json(counters: &Counters) -> serde_json::Value {
    counters
        .iter()
        .map(|(counter, value)| (counter.label(), value))
        .collect()
}

/// One word for a shell.
pub fn shell_word(word: &str) -> String {
    let is_plain = word
        .bytes()
        .all(|byte| byte.is_ascii_alphanumeric() || b"-_=./,:+@".contains(&byte));
    if is_plain && !word.is_empty() {
        word.to_owned()
    } else {
        format!("'{}'", clean(word).replace('\'', r"'\''"))
    }
}

/// Text for a cell of a Markdown table, with nothing left that could format, link or mention.
pub fn markdown(text: &str) -> String {
    let escape = |it: char| match it {
        '@' => "@&#8203;".to_owned(),
        '\\' | '`' | '*' | '_' | '[' | ']' | '<' | '>' | '|' | '#' | '&' | '~' | '!' | '$'
        | ':' => format!("\\{it}"),
        _ => it.to_string(),
    };
    clean(text).chars().map(escape).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_are_grouped() {
        assert_eq!(
            [number(0), number(999), number(1_234_567), number(-1000)],
            ["0", "999", "1,234,567", "-1,000"]
        );
    }

    #[test]
    fn names_stay_text() {
        assert_eq!(clean("a\x1b[2J\u{9b}\n"), r"a\u{1b}[2J\u{9b}\n");
        assert_eq!(shlex::split(&shell_word("$(x) 'y'")).unwrap(), ["$(x) 'y'"]);
        assert_eq!(markdown("a|<b>*"), r"a\|\<b\>\*");
    }
}
