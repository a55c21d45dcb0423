//! The findings of `diff` as text and as Markdown.

use dynoscope_systems::core::file::file_name;

use super::findings::{DiffFindings, JudgedGate};
use super::functions::FunctionPair;
use super::measure::{CountChange, Measure};
use super::scope::Divisor;
use crate::answers::Answer;
use crate::render::{
    HEADING, HOT, ShortNames, TextTable, clean, cost_heading, cost_text, escape_markdown, number,
    paint, shortened,
};

/// How many of a path's last functions are shown.
const PATH_LENGTH: usize = 4;
const SOURCE_WIDTH: usize = 100;

/// A table with a title.
struct DiffSection {
    title: String,
    table: TextTable,
}

impl Answer for DiffFindings<'_> {
    fn to_text(&self) -> String {
        let mut paragraphs = Vec::new();
        for DiffSection { title, table } in self.sections() {
            paragraphs.push(format!("{}\n{table}", paint(HEADING, &clean(&title))));
        }
        for gate in &self.tripped_gates {
            paragraphs.push(paint(HOT, &self.gate_message(gate)) + "\n");
        }
        paragraphs.join("\n")
    }
}

impl DiffFindings<'_> {
    pub fn to_markdown(&self) -> String {
        let mut paragraphs = Vec::new();
        for gate in &self.tripped_gates {
            paragraphs.push(format!(
                "**{}**\n",
                escape_markdown(&self.gate_message(gate))
            ));
        }
        for doubt in &self.doubts {
            paragraphs.push(format!("**Not judged:** {}\n", escape_markdown(doubt)));
        }
        for warning in &self.warnings {
            paragraphs.push(format!("> Warning: {}\n", escape_markdown(warning)));
        }
        for DiffSection { title, table } in self.sections() {
            paragraphs.push(format!(
                "### {}\n\n{}",
                escape_markdown(&title),
                table.to_markdown()
            ));
        }
        paragraphs.join("\n")
    }

    /// The totals, then each list that is not empty.
    fn sections(&self) -> Vec<DiffSection> {
        let mut sections = vec![self.totals_section()];
        if !self.lines.is_empty() {
            sections.push(self.lines_section());
        }
        if !self.paths.is_empty() {
            sections.push(self.paths_section());
        }

        let changed_title = format!(
            "Functions whose {} changed",
            self.label(self.functions.measure)
        );
        let lists = [
            (changed_title.as_str(), self.functions.changed()),
            ("Functions added", self.functions.added()),
            ("Functions gone", self.functions.gone()),
        ];
        for (title, pairs) in lists {
            if !pairs.is_empty() {
                sections.push(self.functions_section(title, &pairs));
            }
        }
        sections
    }

    fn totals_section(&self) -> DiffSection {
        let comparison = &self.comparison;
        let mut measures = Vec::new();
        if !comparison.scope.is_whole_run() {
            measures.extend(Measure::COSTS);
        } else if comparison.tells_only_cost() {
            measures.push(Measure::SelfCost);
        }
        if !comparison.tells_only_cost() {
            measures.extend(Measure::counters().chain(Measure::misses()));
        }

        let totals = measures
            .into_iter()
            .filter_map(|one| Some((one, comparison.total(one)?)));
        let rows = totals.map(|(measure, total)| (measure, total, self.label(measure)));
        DiffSection {
            title: self.title(),
            table: self.table("<counter", rows.collect()),
        }
    }

    fn title(&self) -> String {
        let scope = self.comparison.scope;
        let mut title = "Counters".to_owned();
        if let Some(pattern) = &scope.function {
            title += &format!(" of the functions that match {pattern}");
        }
        if let Some(binary) = &scope.binary {
            title += &format!(" in {binary}");
        }
        match &scope.divisor {
            Divisor::None => {}
            Divisor::Calls(function) => title += &format!(", for each call of {function}"),
            Divisor::WholeRun => title += ", as shares of the run",
        }
        if self.comparison.is_estimated() {
            title += " (estimated)";
        }
        title
    }

    fn lines_section(&self) -> DiffSection {
        let rows = self.lines.iter().map(|line| {
            let number = line.line.map_or("?".to_owned(), |line| line.to_string());
            let text = line.text.as_ref().unwrap_or(&line.function);
            let text = shortened(text, SOURCE_WIDTH);
            let name = format!("{}:{number}  {text}", file_name(&line.file));
            (Measure::SelfCost, line.change, name)
        });
        DiffSection {
            title: "Your lines whose cost changed most".to_owned(),
            table: self.table("<line", rows.collect()),
        }
    }

    fn paths_section(&self) -> DiffSection {
        let functions = self.paths.iter().flat_map(|path| &path.functions);
        let names = ShortNames::of(functions.map(String::as_str));
        let rows = self.paths.iter().map(|path| {
            let hidden = path.functions.len().saturating_sub(PATH_LENGTH);
            let mut shown: Vec<&str> = path.functions[hidden..]
                .iter()
                .map(|one| names.get(one))
                .collect();
            if hidden > 0 {
                shown.insert(0, "…");
            }
            (Measure::SelfCost, path.change, shown.join(" > "))
        });
        DiffSection {
            title: "Call paths whose cost changed most".to_owned(),
            table: self.table("<path", rows.collect()),
        }
    }

    fn functions_section(
        &self,
        title: &str,
        pairs: &[&(FunctionPair, CountChange)],
    ) -> DiffSection {
        let shown = pairs.iter().take(self.top);
        let rows = shown.map(|(pair, change)| (self.functions.measure, *change, pair.name.clone()));
        DiffSection {
            title: format!("{title}: {}", number(pairs.len())),
            table: self.table("<function", rows.collect()),
        }
    }

    fn table(&self, name_heading: &str, rows: Vec<(Measure, CountChange, String)>) -> TextTable {
        let has_noise = rows.iter().any(|(_, change, _)| change.noise.is_some());
        let mut headings = vec!["old", "new", "change", ""];
        headings.extend(has_noise.then_some("noise"));
        headings.push(name_heading);

        let mut table = TextTable::new(&headings);
        for (measure, change, name) in rows {
            let mut cells = self.amounts(measure, change).to_vec();
            if change.growth() > 0.0 {
                cells[2].insert(0, '+');
            }
            cells.push(growth_in_percent(change));
            cells.extend(has_noise.then(|| noise_in_percent(change).unwrap_or_default()));
            cells.push(name);
            table.row(cells);
        }
        table
    }

    /// The old value, the new one, and the change.
    fn amounts(&self, measure: Measure, change: CountChange) -> [String; 3] {
        let whole = |count: i64| {
            if measure.is_cost() {
                cost_text(count, &self.comparison.cost_unit())
            } else {
                number(count)
            }
        };
        let [old, new] = change.values();
        let values = [old, new, change.growth()];
        match self.comparison.scope.divisor {
            Divisor::None => [change.old, change.new, change.difference()].map(whole),
            Divisor::WholeRun => values.map(|share| format!("{:.2}%", 100.0 * share)),
            Divisor::Calls(_) if old.max(new) >= 1000.0 => {
                values.map(|value| whole(value.round() as i64))
            }
            Divisor::Calls(_) => values.map(|value| format!("{value:.2}")),
        }
    }

    fn gate_message(&self, tripped: &JudgedGate) -> String {
        let noise =
            noise_in_percent(tripped.total).map(|noise| format!(" and the noise of {noise}"));
        format!(
            "Gate tripped: {} {}, over the limit of {}%{}",
            self.label(tripped.gate.measure),
            growth_in_percent(tripped.total),
            tripped.gate.limit_percent,
            noise.unwrap_or_default()
        )
    }

    fn label(&self, measure: Measure) -> String {
        if !measure.is_cost() {
            return measure.label().to_owned();
        }
        format!(
            "{} ({})",
            measure.label(),
            cost_heading(&self.comparison.cost_unit())
        )
    }
}

fn growth_in_percent(change: CountChange) -> String {
    if change.growth() == 0.0 {
        "=".to_owned()
    } else if change.old == 0 {
        "new".to_owned()
    } else {
        format!("{:+.2}%", change.percent_of_old(change.growth()))
    }
}

fn noise_in_percent(change: CountChange) -> Option<String> {
    let noise = change.noise.filter(|_| change.old > 0)?;
    Some(format!("±{:.1}%", change.percent_of_old(noise)))
}
