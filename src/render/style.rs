//! Changes how text looks: its colour and its length.

use std::io;

use anstyle::{AnsiColor, Style};
use terminal_size::{Width, terminal_size_of};

pub const HEADING: Style = Style::new().bold();
pub const FAINT: Style = Style::new().dimmed();
pub const HOT: Style = AnsiColor::Red.on_default().bold();
pub const WARNING: Style = AnsiColor::Yellow.on_default();
pub const GOOD: Style = AnsiColor::Green.on_default();

/// Wraps text in a style's escape codes. The console strips them where colour is not wanted.
pub fn paint(style: Style, text: &str) -> String {
    format!("{style}{text}{style:#}")
}

/// The first `length` characters, and an ellipsis if there are more.
pub fn shortened(text: &str, length: usize) -> String {
    match text.char_indices().nth(length) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.to_owned(),
    }
}

/// Breaks a paragraph into indented lines that fit the terminal.
pub fn wrapped(text: &str, indent: &str) -> String {
    const WIDEST: usize = 100;

    let screen = terminal_size_of(io::stdout()).map(|(Width(width), _)| usize::from(width));
    let room = screen
        .unwrap_or(WIDEST)
        .min(WIDEST)
        .saturating_sub(indent.len());
    let mut lines: Vec<String> = Vec::new();
    for word in text.split(' ') {
        match lines.last_mut() {
            Some(line) if line.chars().count() + word.chars().count() < room => {
                *line += " ";
                *line += word;
            }
            _ => lines.push(word.to_owned()),
        }
    }
    lines
        .iter()
        .map(|line| format!("{indent}{line}\n"))
        .collect()
}

/// A label of the tables, such as `jump_table`, as words.
pub fn words(label: &str) -> String {
    label.replace('_', " ")
}

#[cfg(test)]
mod tests {
    use super::shortened;

    #[test]
    fn shortening_counts_characters_not_bytes() {
        assert_eq!(shortened("größe", 5), "größe");
        assert_eq!(shortened("größe", 3), "grö…");
    }
}
