//! Makes names from a binary safe to print to a terminal, in a shell command or in Markdown.

use std::borrow::Cow;

/// The characters besides letters and digits that a shell gives no special meaning.
const SHELL_SAFE_PUNCTUATION: &[u8] = b"-_=./,:+@";

/// Spells out control characters and direction overrides, so that a name cannot command the
/// terminal.
pub fn clean(text: &str) -> Cow<'_, str> {
    if !text.chars().any(can_command_terminal) {
        return Cow::Borrowed(text);
    }

    let mut cleaned = String::new();
    for character in text.chars() {
        if can_command_terminal(character) {
            cleaned.extend(character.escape_default());
        } else {
            cleaned.push(character);
        }
    }
    Cow::Owned(cleaned)
}

/// Lines that may hold names from the inputs, as a text that is safe to print.
pub fn clean_lines(lines: &[String]) -> String {
    lines.iter().map(|line| clean(line) + "\n").collect()
}

fn can_command_terminal(character: char) -> bool {
    let sets_direction = matches!(character, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    let separates_lines = matches!(character, '\u{2028}' | '\u{2029}');
    character.is_control() || sets_direction || separates_lines
}

/// Escapes DEL and the C1 controls, which JSON allows raw but a terminal would act on.
pub fn escape_json_controls(json: &str) -> String {
    let mut escaped = String::with_capacity(json.len());
    for character in json.chars() {
        if character.is_control() && character > '~' {
            escaped += &format!("\\u{:04x}", u32::from(character));
        } else {
            escaped.push(character);
        }
    }
    escaped
}

/// Quotes text, if it needs that to be one word for a shell.
pub fn shell_word(word: &str) -> String {
    let is_plain = word
        .bytes()
        .all(|byte| byte.is_ascii_alphanumeric() || SHELL_SAFE_PUNCTUATION.contains(&byte));
    if is_plain && !word.is_empty() {
        word.to_owned()
    } else {
        format!("'{}'", clean(word).replace('\'', r"'\''"))
    }
}

pub fn command_line(words: &[impl AsRef<str>]) -> String {
    let quoted: Vec<String> = words.iter().map(|word| shell_word(word.as_ref())).collect();
    quoted.join(" ")
}

/// Text for a cell of a Markdown table, with nothing left that could format, link or mention.
pub fn escape_markdown(text: &str) -> String {
    let mut escaped = String::new();
    for character in clean(text).chars() {
        match character {
            // A zero-width space keeps `@name` from mentioning a user.
            '@' => escaped.push_str("@&#8203;"),
            '\\' | '`' | '*' | '_' | '[' | ']' | '<' | '>' | '|' | '#' | '&' | '~' | '!' | '$'
            | ':' => {
                escaped.push('\\');
                escaped.push(character);
            }
            _ => escaped.push(character),
        }
    }
    escaped
}

#[cfg(test)]
mod tests {
    use super::{clean, escape_markdown, shell_word};

    #[test]
    fn control_characters_are_spelled_out() {
        assert_eq!(clean("a\x1b[2J\u{9b}\n"), r"a\u{1b}[2J\u{9b}\n");
    }

    #[test]
    fn a_shell_reads_a_quoted_word_back() {
        let word = "$(x) 'y'";
        assert_eq!(shlex::split(&shell_word(word)).unwrap(), [word]);
    }

    #[test]
    fn markdown_punctuation_is_escaped() {
        assert_eq!(escape_markdown("a|<b>*"), r"a\|\<b\>\*");
    }
}
