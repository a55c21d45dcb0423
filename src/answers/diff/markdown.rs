//! The findings of `diff` as a comment on a pull request.

use super::findings::DiffFindings;
use super::sections::Section;
use crate::render::escape_markdown;

impl DiffFindings<'_> {
    pub fn to_markdown(&self) -> String {
        let mut paragraphs = vec![format!(
            "**{}**\n",
            escape_markdown(&self.verdict_sentence())
        )];
        for doubt in &self.doubts {
            paragraphs.push(format!("**Not judged:** {}\n", escape_markdown(doubt)));
        }
        if let Some(table) = self.figure_table() {
            paragraphs.extend(
                self.scope_sentence()
                    .map(|scope| escape_markdown(&scope) + "\n"),
            );
            paragraphs.push(table.to_markdown());
        }
        let leading = self.leading_section(usize::MAX);
        paragraphs.extend(leading.as_ref().map(section_markdown));
        for caveat in self.caveats() {
            paragraphs.push(format!("> Warning: {}\n", escape_markdown(caveat)));
        }

        let details = self.detail_sections(leading.as_ref());
        if !details.is_empty() && self.comparison.are_alike() {
            paragraphs.push("<details>\n<summary>All else that changed</summary>\n".to_owned());
            paragraphs.extend(details.iter().map(section_markdown));
            paragraphs.push("</details>\n".to_owned());
        }
        paragraphs.join("\n")
    }
}

fn section_markdown(section: &Section) -> String {
    let table = section.full_table().to_markdown();
    format!("### {}\n\n{table}", escape_markdown(&section.title))
}
