//! The one screen that `analyze`, `record` and `demo` print: the time, the costliest lines, what to
//! change, and the next command.

use dynoscope_systems::core::diagnostics::{plural, some_of};
use dynoscope_systems::core::file::file_name;
use dynoscope_systems::profile::CostUnit;
use dynoscope_systems::profile::event_name::is_user_only;
use dynoscope_systems::resolve::Elsewhere;

use super::details::{Details, binary_title};
use super::times::{RunTimes, rough_time};
use super::{LISTED_FINDINGS, LISTED_LINES, Summary};
use crate::answers::own_lines::{OwnLines, with_source};
use crate::answers::quality::{Figures, UnanalyzedShare};
use crate::render::{
    HEADING, caveats_text, cost_heading, counted, number, number_or_unknown, paint, paragraph,
    percent, shell_word, short_name,
};

/// What a terminal of 24 rows has left beside the command, the announcement of `record` and the
/// next prompt.
const ROWS: usize = 21;

/// Waits and code that is not analysed are spoken of from one part in this many of the whole on.
const NOTABLE_PARTS: i64 = 10;

const NO_SAMPLES: &str =
    "No sample fell in the program's code. `record --exact` works however short the run.";
const NO_PROFILE: &str =
    "No profile: the tables hold the code and its control flow, with null counts.";
const WAITS_ON_NO_LINE: &str =
    "The waiting is on no line of your own; `tree --waiting` shows where.";
const SIDE_BY_SIDE: &str = "Threads wait side by side, so waits add up to more than the run.";
const BUSY: &str = "The waiting was for a CPU, so the machine was busy with other work.";
const NOTHING_IN_SAMPLES: &str =
    "The samples show no known fault. `record --exact` finds more kinds.";
const NOTHING: &str = "No known fault stands out. Start at the costliest line.";

/// How much is listed.
#[derive(Clone, Copy)]
struct Room {
    rows_of_table: usize,
    findings: usize,
}

impl Summary<'_> {
    pub fn to_text(&self, is_verbose: bool) -> String {
        let Some(details) = Details::of(self) else {
            return self.without_binaries() + &self.ending(None);
        };
        if !details.quality.has_profile() {
            let binary = &self.binaries[0];
            let functions = number_or_unknown(binary.functions);
            let title = format!("{}: {functions} functions\n", binary_title(binary));
            return title + &paragraph(NO_PROFILE) + &self.ending(None);
        }

        let mut text = String::new();
        for room in Room::most_first() {
            let mut parts = self.answer(&details, room);
            parts.extend(is_verbose.then(|| details.to_text()));
            text = parts.join("\n") + &self.ending(Some(room));
            if is_verbose || text.lines().count() <= ROWS {
                break;
            }
        }
        text
    }

    fn without_binaries(&self) -> String {
        let mut names = self.elsewhere.iter().map(|place| &place.name);
        let sentence = if self.times.is_some() && names.all(|name| name.starts_with('[')) {
            NO_SAMPLES.to_owned()
        } else {
            let names = some_of(self.elsewhere.iter().map(|place| &place.name));
            format!("No binary was analysed. The profile is of {names}")
        };
        let times = self.times.map(|times| paragraph(&times.sentence()));
        times.unwrap_or_default() + &paragraph(&sentence) + &caveats_text(&self.remarks)
    }

    /// The paragraphs, of which none is empty.
    fn answer(&self, details: &Details, room: Room) -> Vec<String> {
        let mut tables = Vec::new();
        let lines = self.lines.as_ref().filter(|lines| !lines.is_empty());
        tables.extend(lines.map(|lines| lines.brief_table(room.rows_of_table)));
        if lines.is_none_or(|lines| lines.owned() < lines.paths.total() / 2) {
            tables.push(details.hottest_functions(room.rows_of_table));
        }
        if self.only_waits() {
            tables.clear();
        }
        if let Some(waits) = self.notable_waits().filter(|waits| !waits.is_empty()) {
            let position = if self.mostly_waits() { 0 } else { tables.len() };
            tables.insert(position, waits.brief_table(room.rows_of_table));
        }
        tables.extend((self.caches.iter()).map(|caches| caches.table(room.rows_of_table)));

        let mut parts = vec![self.headline(details)];
        let tables = Vec::from_iter(tables.iter().map(ToString::to_string));
        parts.push(tables.join("\n") + &caveats_text(&self.caveats()));
        parts.extend(self.what_to_change(details, room.findings));
        parts.retain(|part| !part.is_empty());
        parts
    }

    fn headline(&self, details: &Details) -> String {
        let quality = details.quality;
        let cost = number(details.whole_cost);
        let samples = counted(quality.samples.unwrap_or(0), "sample");
        let first = match (self.times, &quality.sample_columns) {
            (Some(times), Some(_)) => format!("{} {samples}.", times.sentence()),
            (Some(times), None) => times.sentence(),
            (None, Some(columns)) => match &columns.unit {
                CostUnit::Samples => format!("{samples}."),
                CostUnit::Nanoseconds => {
                    format!("{} on the CPU. {samples}.", rough_time(details.whole_cost))
                }
                unit => format!("{cost} {}. {samples}.", cost_heading(unit)),
            },
            (None, None) if quality.estimated => format!("About {cost} instructions."),
            (None, None) => format!("Ran {cost} instructions."),
        };

        let notable = self.elsewhere.iter().filter(|place| {
            place.share * NOTABLE_PARTS as f64 >= 1.0
                && place.name != Elsewhere::NOT_SAMPLED
                && !self.only_waits()
        });
        let places: String = notable.map(|place| self.share_sentence(place)).collect();
        paint(HEADING, paragraph(&first).trim_end()) + "\n" + &places
    }

    fn share_sentence(&self, place: &UnanalyzedShare) -> String {
        let name = match place
            .name
            .strip_prefix('[')
            .and_then(|name| name.strip_suffix(']'))
        {
            Some("kernel") => "the kernel".to_owned(),
            Some("vdso") => "the vdso, which tells programs the time".to_owned(),
            Some(name) => name.to_owned(),
            None => format!("{}, which was not analysed", file_name(&place.name)),
        };
        let mut sentence = format!("{:.0}% of the cost is in {name}", 100.0 * place.share);

        let is_inside = |id: &Option<String>| id.as_deref() == Some(&*place.binary_id);
        let inside = self
            .labelled
            .iter()
            .find(|code| is_inside(&code.keys.binary_id));
        if let Some(code) = inside.filter(|code| !code.keys.name().starts_with('[')) {
            let function = code.keys.name().trim_end_matches(" [kernel]");
            sentence += &format!(", led by {}", short_name(function));
        }
        paragraph(&(sentence + "."))
    }

    fn notable_waits(&self) -> Option<&OwnLines<'_>> {
        let elapsed = self.times?.elapsed;
        let on_lines = |waits: &OwnLines| waits.paths.total() - waits.paths.queue_wait;
        (self.waits.as_ref()).filter(|waits| on_lines(waits) > elapsed / NOTABLE_PARTS)
    }

    fn mostly_waits(&self) -> bool {
        let is_most = |times: RunTimes| times.waiting_time > times.elapsed / 2;
        self.notable_waits().is_some() && self.times.is_some_and(is_most)
    }

    /// Whether the work on the CPU is too little to speak of.
    fn only_waits(&self) -> bool {
        let is_little = |times: RunTimes| times.cpu_time() < times.elapsed / NOTABLE_PARTS;
        self.mostly_waits() && self.times.is_some_and(is_little)
    }

    pub(super) fn caveats(&self) -> Vec<String> {
        let mut caveats = self.remarks.clone();
        let Some(Details { quality, .. }) = Details::of(self) else {
            return caveats;
        };
        if !self.only_waits() {
            caveats.extend(quality.caveats(Figures::Costs));
            caveats.extend(self.lines.iter().flat_map(OwnLines::caveats));
        }
        caveats.extend(self.why_no_lines.clone());

        let Some(times) = self.times else {
            return caveats;
        };
        if times.waiting_time > times.elapsed / NOTABLE_PARTS {
            let queued = self.waits.as_ref().map(|waits| waits.paths.queue_wait);
            match self.notable_waits() {
                Some(waits) if waits.is_empty() => caveats.push(WAITS_ON_NO_LINE.to_owned()),
                Some(waits) if waits.paths.total() > times.elapsed => {
                    caveats.push(SIDE_BY_SIDE.to_owned())
                }
                None if queued > Some(times.waiting_time / 2) => caveats.push(BUSY.to_owned()),
                _ => {}
            }
        }
        if quality.cost_unit.as_deref() != Some(CostUnit::Nanoseconds.label())
            && times.system_time > times.cpu_time() / NOTABLE_PARTS
            && quality.event.as_deref().is_some_and(is_user_only)
        {
            caveats.push(format!(
                "These figures leave out the kernel, which took {} of the CPU time; \
                 `record --event cpu-clock` includes it.",
                percent(times.system_time, times.cpu_time())
            ));
        }
        caveats
    }

    fn what_to_change(&self, details: &Details, count: usize) -> Option<String> {
        let advice = self.advice.as_ref()?;
        let lines = self.lines.as_ref()?;
        if advice.is_empty() {
            let nothing = if details.quality.sample_columns.is_some() {
                NOTHING_IN_SAMPLES
            } else {
                NOTHING
            };
            return (!lines.is_empty() && !self.mostly_waits()).then(|| paragraph(nothing));
        }
        let heading = paint(HEADING, "What to change");
        Some(format!("{heading}\n{}", advice.first(count)))
    }

    fn ending(&self, room: Option<Room>) -> String {
        let Some(folder) = &self.folder else {
            return "\nNext: dynoscope record -- ./your-program\n".to_owned();
        };
        let tables = plural(folder.tables.len(), "table");
        let source = with_source(folder.source_files);
        let wrote = paragraph(&format!("Wrote {tables} to {}{source}.", folder.output));
        if !folder.is_whole {
            return format!("\n{wrote}");
        }

        let findings = self.advice.as_ref().map_or(0, |advice| advice.len());
        let unlisted = findings.saturating_sub(room.map_or(0, |room| room.findings));
        let path = shell_word(&folder.output);
        let next = if self.mostly_waits() {
            let has_lines = self.notable_waits().is_some_and(|waits| !waits.is_empty());
            let command = if has_lines { "lines" } else { "tree" };
            format!("{command} {path} --waiting")
        } else if unlisted > 0 {
            format!("advise {path}    # {}", plural(unlisted, "more finding"))
        } else {
            format!("report {path}    # or, in the terminal, lines or tree")
        };
        format!("\n{wrote}Next: dynoscope {next}\n")
    }
}

impl Room {
    /// A second finding goes first, and then the last rows of each table.
    fn most_first() -> impl Iterator<Item = Self> {
        let most = Self {
            rows_of_table: LISTED_LINES,
            findings: LISTED_FINDINGS,
        };
        let less = (1..=LISTED_LINES).rev().map(|rows_of_table| Self {
            rows_of_table,
            findings: 1,
        });
        [most].into_iter().chain(less)
    }
}
