//! An aligned table that fits the terminal.

use std::fmt;

use super::escape::{clean, escape_markdown};
use super::screen::screen_width;
use super::short_names::ShortNames;
use super::style::{HEADING, paint, shortened};

/// A text column is not narrowed below this, since a shorter name is of no use.
const MIN_TEXT_WIDTH: usize = 24;
/// What is printed before every cell.
const GUTTER: &str = "  ";

pub struct TextTable {
    headings: Vec<String>,
    column_kinds: Vec<TableColumnKind>,
    /// A row may have fewer cells than there are columns. If its last is text, that may run on.
    rows: Vec<Vec<String>>,
}

#[derive(Clone, Copy, PartialEq)]
enum TableColumnKind {
    /// Aligned left, and shortened if the terminal is too narrow.
    Text,
    /// Aligned right, and never shortened.
    Number,
}

impl TextTable {
    /// A heading that starts with `<` makes a text column, which is aligned left and may be
    /// shortened. If all headings are empty, the table is printed without a line for them.
    pub fn new(headings: &[&str]) -> Self {
        let mut table = Self {
            headings: Vec::new(),
            column_kinds: Vec::new(),
            rows: Vec::new(),
        };
        for heading in headings {
            let kind = if heading.starts_with('<') {
                TableColumnKind::Text
            } else {
                TableColumnKind::Number
            };
            table.column_kinds.push(kind);
            table
                .headings
                .push(heading.trim_start_matches('<').to_owned());
        }
        table
    }

    /// Appends a row, and makes its cells safe to print.
    pub fn row(&mut self, cells: impl IntoIterator<Item = String>) {
        let cleaned = cells.into_iter().map(|cell| clean(&cell).into_owned());
        self.rows.push(cleaned.collect());
    }

    pub fn with_rows<Row: IntoIterator<Item = String>>(
        mut self,
        rows: impl IntoIterator<Item = Row>,
    ) -> Self {
        for cells in rows {
            self.row(cells);
        }
        self
    }

    /// Shortens the names of functions, which are all that the column with this heading holds.
    pub fn with_short_names(mut self, heading: &str) -> Self {
        let column = self.headings.iter().position(|other| other == heading);
        let column = column.expect("the table has this column");
        let whole: Vec<String> = self.rows.iter().map(|row| row[column].clone()).collect();
        let names = ShortNames::of(whole.iter().map(String::as_str));
        for (row, name) in self.rows.iter_mut().zip(&whole) {
            row[column] = names.get(name).to_owned();
        }
        self
    }

    pub fn to_markdown(&self) -> String {
        let alignments: Vec<_> = self
            .column_kinds
            .iter()
            .map(|kind| match kind {
                TableColumnKind::Text => "---",
                TableColumnKind::Number => "---:",
            })
            .collect();

        let mut text = markdown_row(&self.headings);
        text += &format!("| {} |\n", alignments.join(" | "));
        for row in &self.rows {
            text += &markdown_row(row);
        }
        text
    }

    /// The length of the longest cell in each column, in characters.
    fn full_widths(&self) -> Vec<usize> {
        let mut widths: Vec<usize> = self
            .headings
            .iter()
            .map(|heading| heading.chars().count())
            .collect();
        for row in &self.rows {
            let bounded = &row[..row.len() - usize::from(self.runs_on(row))];
            for (width, cell) in widths.iter_mut().zip(bounded) {
                *width = cell.chars().count().max(*width);
            }
        }
        widths
    }

    fn runs_on(&self, row: &[String]) -> bool {
        (1..self.headings.len()).contains(&row.len())
            && self.column_kinds[row.len() - 1] == TableColumnKind::Text
    }

    /// Narrows the widest text column until the table fits, or until none can be narrowed.
    fn narrow_to_fit(&self, widths: &mut [usize], screen_width: usize) {
        let gutters = widths.len() * GUTTER.len();
        while gutters + widths.iter().sum::<usize>() > screen_width {
            let widest = (0..widths.len())
                .filter(|&column| self.column_kinds[column] == TableColumnKind::Text)
                .max_by_key(|&column| widths[column]);
            let Some(column) = widest.filter(|&column| widths[column] > MIN_TEXT_WIDTH) else {
                break;
            };
            // A column that is wider than the whole screen loses all of that excess in one step.
            widths[column] = (widths[column] - 1).min(screen_width.max(MIN_TEXT_WIDTH));
        }
    }

    fn aligned_line(&self, cells: &[String], widths: &[usize]) -> String {
        let mut line = String::new();
        for (column, (cell, &width)) in cells.iter().zip(widths).enumerate() {
            let length = cell.chars().count();
            let is_last = column + 1 == cells.len();
            line += GUTTER;
            match self.column_kinds[column] {
                TableColumnKind::Text if is_last && self.runs_on(cells) => line += cell,
                TableColumnKind::Text if length > width => line += &shortened(cell, width - 1),
                // The last column is often thousands of characters wide, and needs no padding.
                TableColumnKind::Text if is_last => line += cell,
                TableColumnKind::Text => {
                    line += cell;
                    line += &" ".repeat(width - length);
                }
                TableColumnKind::Number => {
                    line += &" ".repeat(width - length);
                    line += cell;
                }
            }
        }
        line.truncate(line.trim_end().len());
        line
    }
}

impl fmt::Display for TextTable {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut widths = self.full_widths();
        if let Some(screen_width) = screen_width() {
            self.narrow_to_fit(&mut widths, screen_width);
        }

        let headings = self.aligned_line(&self.headings, &widths);
        if !headings.is_empty() {
            writeln!(out, "{}", paint(HEADING, &headings))?;
        }
        for row in &self.rows {
            writeln!(out, "{}", self.aligned_line(row, &widths))?;
        }
        Ok(())
    }
}

fn markdown_row(cells: &[String]) -> String {
    let escaped: Vec<_> = cells.iter().map(|cell| escape_markdown(cell)).collect();
    format!("| {} |\n", escaped.join(" | "))
}

#[cfg(test)]
mod tests {
    use super::{MIN_TEXT_WIDTH, TextTable};

    fn line_on_screen(screen_width: usize) -> String {
        let table =
            TextTable::new(&["count", "<name"]).with_rows([["7".to_owned(), "x".repeat(100)]]);
        let mut widths = table.full_widths();
        table.narrow_to_fit(&mut widths, screen_width);
        table.aligned_line(&table.rows[0], &widths)
    }

    #[test]
    fn text_is_shortened_to_fit_the_screen() {
        assert_eq!(line_on_screen(40), format!("      7  {}…", "x".repeat(30)));
    }

    #[test]
    fn text_stays_useful_on_a_tiny_screen() {
        let name = "x".repeat(MIN_TEXT_WIDTH - 1);
        assert_eq!(line_on_screen(10), format!("      7  {name}…"));
    }
}
