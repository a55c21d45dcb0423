//! An aligned table that fits the terminal.

use std::fmt;

use super::{HEADING, clean, markdown, paint, shortened};

/// Narrower than this, a name is of no use.
const LEAST_TEXT_WIDTH: usize = 24;

pub struct Table {
    /// The headings come first.
    rows: Vec<Vec<String>>,
    is_text: Vec<bool>,
}

impl Table {
    /// A heading that starts with `<` is of a text column, which is aligned left and may be shortened.
    pub fn new(headings: &[&str]) -> Self {
        let names = headings
            .iter()
            .map(|heading| heading.trim_start_matches('<').to_owned())
            .collect();
        Self {
            rows: vec![names],
            is_text: headings
                .iter()
                .map(|heading| heading.starts_with('<'))
                .collect(),
        }
    }

    pub fn row(&mut self, cells: impl IntoIterator<Item = String>) {
        self.rows.push(
            cells
                .into_iter()
                .map(|cell| clean(&cell).into_owned())
                .collect(),
        );
    }

    pub fn with_rows<Row: IntoIterator<Item = String>>(
        mut self,
        rows: impl IntoIterator<Item = Row>,
    ) -> Self {
        rows.into_iter().for_each(|cells| self.row(cells));
        self
    }

    pub fn to_markdown(&self) -> String {
        let line = |cells: Vec<String>| format!("| {} |\n", cells.join(" | "));
        let escaped = |row: &Vec<String>| line(row.iter().map(|cell| markdown(cell)).collect());
        let rule = line(
            self.is_text
                .iter()
                .map(|is_text| if *is_text { "---" } else { "---:" }.to_owned())
                .collect(),
        );
        escaped(&self.rows[0]) + &rule + &self.rows[1..].iter().map(escaped).collect::<String>()
    }

    /// Nothing is shortened for a pipe or a file.
    fn widths(&self) -> Vec<usize> {
        let widest = |column: usize| {
            self.rows
                .iter()
                .filter_map(|row| row.get(column))
                .map(|cell| cell.chars().count())
                .max()
                .unwrap_or(0)
        };
        let mut widths: Vec<usize> = (0..self.is_text.len()).map(widest).collect();
        let screen = terminal_size::terminal_size_of(std::io::stdout())
            .map_or(usize::MAX, |(width, _)| width.0.into());
        while widths.iter().map(|width| width + 2).sum::<usize>() > screen {
            let texts = widths
                .iter_mut()
                .zip(&self.is_text)
                .filter(|(width, is_text)| **is_text && **width > LEAST_TEXT_WIDTH);
            let Some((width, _)) = texts.max_by_key(|(width, _)| **width) else {
                break;
            };
            *width = (*width - 1).min(screen.max(LEAST_TEXT_WIDTH));
        }
        widths
    }
}

impl fmt::Display for Table {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let widths = self.widths();
        for (number, row) in self.rows.iter().enumerate() {
            let mut line = String::new();
            for (column, (cell, &width)) in row.iter().zip(&widths).enumerate() {
                let (length, is_last) = (cell.chars().count(), column + 1 == row.len());
                let padding = " ".repeat(if is_last && self.is_text[column] {
                    0
                } else {
                    width.saturating_sub(length)
                });
                line += &match self.is_text[column] {
                    true if length > width => format!("  {}", shortened(cell, width - 1)),
                    true => format!("  {cell}{padding}"),
                    false => format!("  {padding}{cell}"),
                };
            }
            match line.trim_end() {
                "" if number == 0 => {}
                heading if number == 0 => writeln!(out, "{}", paint(HEADING, heading))?,
                line => writeln!(out, "{line}")?,
            }
        }
        Ok(())
    }
}
