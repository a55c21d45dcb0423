//! A function as annotated code: its callers, then each block with its source, counts and heat.

use dynoscope_systems::core::file::file_name;
use serde::Serialize;

use super::ShownFunction;
use super::annotation::{Annotation, annotate};
use super::code::{Frame, ListedBlock, ListedInstruction};
use super::source_text::SourceText;
use crate::answers::Answer;
use crate::answers::quality::Figures;
use crate::render::{
    FAINT, HEADING, HOT, TextTable, WARNING, clean, number, number_or_unknown, paint, percent,
    words,
};

const LISTED_CALLERS: usize = 20;

/// The length of the hottest instruction's bar.
const HEAT_WIDTH: usize = 8;

/// How far a target's line is indented, beyond the columns of the count and the heat.
const TARGET_INDENT: usize = 16;

/// Writes blocks one after another, and a source line wherever the code moves on to another.
struct CodeWriter<'a, 't> {
    function: &'a ShownFunction<'a>,
    full_heat: i64,
    count_width: usize,
    source_text: &'t mut SourceText<'a>,
    current_frame: Option<Frame<'a>>,
    text: String,
}

/// A function with its source.
#[derive(Serialize)]
pub struct AnnotatedCode<'a> {
    #[serde(flatten)]
    function: &'a ShownFunction<'a>,
    #[serde(skip)]
    text: String,
}

impl<'a> AnnotatedCode<'a> {
    pub fn new(function: &'a ShownFunction, source_text: &mut SourceText<'a>) -> Self {
        let text = annotated_code(function, source_text);
        Self { function, text }
    }
}

impl Answer for AnnotatedCode<'_> {
    fn to_text(&self) -> String {
        self.text.clone()
    }

    fn caveats(&self) -> Vec<String> {
        self.function.quality.caveats(Figures::Both)
    }

    fn details(&self) -> String {
        self.function.quality.describe()
    }
}

fn annotated_code<'a>(function: &'a ShownFunction, source_text: &mut SourceText<'a>) -> String {
    let mut text = heading(function);
    if !function.callers.is_empty() && function.quality.counts_executions {
        text += &format!("\n{}", callers_table(function));
    }

    let full_heat = function.full_heat();
    let mut writer = CodeWriter {
        function,
        full_heat,
        count_width: count_width(function),
        source_text,
        current_frame: None,
        text,
    };
    for block in &function.listing.blocks {
        writer.write_block(block);
    }
    writer.text
}

fn count_width(function: &ShownFunction) -> usize {
    let instructions = function
        .listing
        .blocks
        .iter()
        .flat_map(|block| &block.instructions);
    let texts = instructions.map(|shown| function.weight_text(function.weight_of(shown)));
    texts.map(|text| text.len()).fold(1, usize::max)
}

fn heading(shown: &ShownFunction) -> String {
    let mut text = format!(
        "{} at {}, {} bytes: {}\n",
        paint(HEADING, &clean(&shown.short_name())),
        shown.function.address,
        number(shown.function.size),
        words(shown.function.state.label())
    );
    if let Some(columns) = shown.quality.instead_of_counts() {
        let spending = shown.listing.samples_in(..);
        text += &columns.phrase(spending.cost, spending.observations);
        return text + "\n" + &inclusive_line(shown);
    }

    text += &format!(
        "{} hits, {} instructions",
        number_or_unknown(shown.function.hit_count),
        number_or_unknown(shown.executed())
    );
    if let Some(executed) = shown.executed() {
        let share = percent(executed, shown.executed_in_binary);
        text += &format!(" ({share} of the binary's)");
    }
    text + "\n" + &inclusive_line(shown)
}

fn inclusive_line(shown: &ShownFunction) -> String {
    let Some(cost) = shown.function.inclusive_cost else {
        return String::new();
    };
    let amount = match &shown.quality.sample_columns {
        Some(columns) => format!("{} of the recording", percent(cost, columns.whole_cost)),
        None => format!("{} instructions", number(cost)),
    };
    format!(
        "With its callees: {amount} ({})\n",
        shown.functions.inclusive_evidence().label()
    )
}

fn callers_table(function: &ShownFunction) -> TextTable {
    let mut table = TextTable::new(&["calls", "site", "<caller"]);
    for call in function.callers.iter().take(LISTED_CALLERS) {
        table.row([
            number_or_unknown(call.executions),
            call.address.to_string(),
            function.names.function(Some(call.address)),
        ]);
    }
    table
}

impl<'a> CodeWriter<'a, '_> {
    fn write_block(&mut self, block: &ListedBlock) {
        let mut title = format!(
            "block {}, {}",
            block.row.address,
            block.row.evidence.label()
        );
        if block.row.loop_depth > 0 {
            title += &format!(", loop depth {}", block.row.loop_depth);
        }
        self.text += &format!("\n{}\n", paint(HEADING, &title));

        for (position, shown) in block.instructions.iter().enumerate() {
            if let Some(frame) = self.function.frame_at(shown.address)
                && self.current_frame != Some(frame)
            {
                self.write_source_line(frame);
            }
            self.write_instruction(shown, &annotate(self.function, block, position));
        }
    }

    fn write_source_line(&mut self, frame: Frame<'a>) {
        self.current_frame = Some(frame);
        let line = frame.line.unwrap_or(1);
        let file_name = file_name(frame.file);
        let source = self.source_text.line(frame.file, line);

        let located = format!("{file_name}:{line}  {source}");
        self.text += &format!("  {}\n", paint(FAINT, &clean(located.trim_end())));
    }

    fn write_instruction(&mut self, shown: &ListedInstruction, annotation: &Annotation) {
        let mut code = shown.text.clone();
        if !annotation.beside.is_empty() {
            code = format!("{code:<32} ; {}", clean(&annotation.beside.join("; ")));
        }
        let weight = self.function.weight_of(shown);
        let count = self.function.weight_text(weight);
        let width = self.count_width;
        let bar = self.heat_bar(weight.unwrap_or(0));
        let address = shown.address.0;
        self.text += &format!("  {count:>width$} {bar} {address:>8x}  {code}\n");

        let indent = " ".repeat(width + HEAT_WIDTH + TARGET_INDENT);
        for line in &annotation.below {
            self.text += &format!("{indent}{}\n", clean(line));
        }
    }

    fn heat_bar(&self, weight: i64) -> String {
        let share = weight as f64 / self.full_heat as f64;
        let length = ((share * HEAT_WIDTH as f64).ceil() as usize).min(HEAT_WIDTH);
        let style = if length > HEAT_WIDTH / 2 {
            HOT
        } else {
            WARNING
        };
        paint(style, &format!("{:<HEAT_WIDTH$}", "#".repeat(length)))
    }
}
