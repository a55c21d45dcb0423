//! The width of the terminal that results are printed to, and text that fits it.

use std::io;
use std::sync::OnceLock;

use terminal_size::{Width, terminal_size_of};

use super::{WARNING, clean, paint};

/// Longer lines of prose are hard to read.
const WIDEST: usize = 100;

static WIDTH: OnceLock<Option<usize>> = OnceLock::new();

/// Where results go, if that is not standard output.
pub enum Screen {
    StandardError,
    File,
}

impl Screen {
    /// Comes before anything is laid out.
    pub fn choose(self) {
        let size = match self {
            Self::StandardError => terminal_size_of(io::stderr()),
            Self::File => None,
        };
        _ = WIDTH.set(size.map(|(Width(width), _)| width.into()));
    }
}

/// `None` for a pipe or a file, for which nothing is cut.
pub fn screen_width() -> Option<usize> {
    *WIDTH.get_or_init(|| terminal_size_of(io::stdout()).map(|(Width(width), _)| width.into()))
}

/// Breaks a paragraph into indented lines that fit the terminal.
pub fn wrapped(text: &str, indent: &str) -> String {
    let width = screen_width().unwrap_or(WIDEST).min(WIDEST);
    let room = width.saturating_sub(indent.len());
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

/// Text that is safe to print. In a log it stays one line, which can be searched for.
pub fn paragraph(text: &str) -> String {
    match screen_width() {
        Some(_) => wrapped(&clean(text), ""),
        None => format!("{}\n", clean(text)),
    }
}

pub fn caveats_text(caveats: &[String]) -> String {
    let painted = |caveat: &String| paint(WARNING, paragraph(caveat).trim_end()) + "\n";
    caveats.iter().map(painted).collect()
}
