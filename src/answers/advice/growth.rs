//! Finds the lines whose cost grows faster than the input, from two runs of one program.
//!
//! The size of an input is not known. But most lines that grow at all grow as it does, so they stand
//! in for it.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use dynoscope_schemas::tables::FindingRow;
use dynoscope_systems::analysis::advice::Language;
use dynoscope_systems::core::counts::{add_to, total};
use dynoscope_systems::core::diagnostics::percent;
use dynoscope_systems::core::file::file_name;
use dynoscope_systems::core::{Error, Result};

use crate::answers::own_lines::{LineCost, LineCosts};
use crate::answers::spent::Spent;
use crate::results::{Filed, Results};

/// A line that grows less does not depend on the input.
const LEAST_GROWTH: f64 = 1.3;
/// The power of the input's growth from which a line is reported. Sorting stays well below it.
const LEAST_POWER: f64 = 1.5;
const LEAST_SHARE: f64 = 0.01;
/// With less in the smaller run, the growth of a line is chance.
const FEWEST_SAMPLES: i64 = 10;
const FEWEST_INSTRUCTIONS: i64 = 100;

/// A line with its costs in the smaller run and in the larger.
struct GrownLine<'a, 'r> {
    line: &'a LineCost<'r>,
    costs: [i64; 2],
}

impl GrownLine<'_, '_> {
    fn growth(&self) -> f64 {
        self.costs[1] as f64 / self.costs[0] as f64
    }
}

pub fn findings<'r>(
    results: &Results,
    lines: &LineCosts<'r>,
    smaller: &Results,
) -> Result<Vec<Filed<FindingRow<'r>>>> {
    let refuse = |cause: String, remedy| Err(Error::in_file(smaller.origin(), cause, remedy));
    let (facts, smaller_facts) = (results.facts()?, smaller.facts()?);
    if facts.cost_unit() != smaller_facts.cost_unit() {
        let cause = format!(
            "its cost is in {}, unlike the other run's",
            smaller_facts.cost_unit().label()
        );
        return refuse(cause, "record both runs in the same way");
    }
    let least_cost = if smaller_facts.has_plain_samples() {
        let whole = smaller_facts.whole_spending();
        FEWEST_SAMPLES.saturating_mul(whole.cost / whole.observations.max(1))
    } else {
        FEWEST_INSTRUCTIONS
    };

    let mut grown = pair_up(lines, &LineCosts::read(smaller, Spent::Cost)?)?;
    grown.retain(|line| line.costs[0] >= least_cost.max(1) && line.growth() >= LEAST_GROWTH);
    // An allocator slows down as its heap grows, which no line is to blame for.
    grown.retain(|line| {
        !line
            .line
            .row
            .spent_in
            .is_some_and(|name| name.contains("free") || name.contains("operator delete"))
    });
    grown.sort_by(|left, right| left.growth().total_cmp(&right.growth()));
    // In a small program most lines may be those of the inner loop.
    let Some(usual) = grown
        .get(grown.len().saturating_sub(1) / 4)
        .map(GrownLine::growth)
    else {
        let cause =
            "no line of your own that cost enough there costs clearly more in the other run";
        return refuse(
            cause.to_owned(),
            "give --smaller a run of the same program on a smaller input; --exact works for short runs",
        );
    };

    let mut by_function: BTreeMap<_, Vec<GrownLine>> = BTreeMap::new();
    for line in grown
        .into_iter()
        .filter(|line| line.growth().ln() >= LEAST_POWER * usual.ln())
    {
        let row = &line.line.row;
        by_function
            .entry((row.file, row.function))
            .or_default()
            .push(line);
    }
    let whole = total(lines.lines.iter().map(|line| line.spent)).max(facts.whole_spending().cost);
    let findings = by_function
        .values()
        .filter_map(|lines| finding(lines, usual, whole));
    Ok(findings.collect())
}

/// The builds may lie in different folders, but must be of the same text.
fn pair_up<'a, 'r>(
    larger: &'a LineCosts<'r>,
    smaller: &LineCosts,
) -> Result<Vec<GrownLine<'a, 'r>>> {
    let mut before = BTreeMap::new();
    for line in smaller.own() {
        add_to(
            before
                .entry((file_name(line.row.file), line.row.line, line.row.function))
                .or_default(),
            line.spent,
        );
    }
    let mut paired = BTreeMap::new();
    for line in larger.own().filter(|line| line.row.line.is_some()) {
        let key = (file_name(line.row.file), line.row.line, line.row.function);
        let costs = [before.get(&key).copied().unwrap_or(0), 0];
        add_to(
            &mut paired.entry(key).or_insert(GrownLine { line, costs }).costs[1],
            line.spent,
        );
    }

    let is_edited = |file: &&&str| {
        let texts = larger.file(file).zip(smaller.file(file));
        texts.is_some_and(|(one, other)| one.text != other.text)
    };
    let files = BTreeSet::from_iter(larger.own().map(|line| line.row.file));
    match files.iter().find(is_edited) {
        Some(file) => Err(Error::in_file(
            file,
            "it has changed between the two runs",
            "record both with one build",
        )),
        None => Ok(paired.into_values().collect()),
    }
}

/// One for the lines of a function, on the costliest of them.
fn finding<'r>(
    lines: &[GrownLine<'_, 'r>],
    usual: f64,
    whole: i64,
) -> Option<Filed<FindingRow<'r>>> {
    let costliest = lines
        .iter()
        .min_by_key(|line| (Reverse(line.costs[1]), line.line.row.line))?;
    let [before, cost] = [0, 1].map(|run| total(lines.iter().map(|line| line.costs[run])));
    let share = cost as f64 / whole as f64;
    if share < LEAST_SHARE {
        return None;
    }

    let (growth, row) = (cost as f64 / before as f64, &costliest.line.row);
    let power = growth.ln() / usual.ln();
    let detail = format!(
        "Its cost grew {growth:.1} times while most lines' grew {usual:.1} times, \
         which is the power {power:.1}. It is now {} of the run.",
        percent(cost, whole)
    );
    let has_parameters = row.function.is_some_and(|name| name.contains('('));
    let index = match Language::of_file(row.file, has_parameters) {
        Language::Rust => "a `HashMap` or a `HashSet`",
        Language::Go => "a map",
        Language::C => "a hash table, or a sorted array with `bsearch`",
        Language::Cpp => "a `std::unordered_map` or a `std::unordered_set`",
        _ => "a hash table",
    };
    let remedy = format!(
        "Something walks all the data for each item. If it searches, keep {index}; \
         if it works the same thing out again, as `strlen` may, do that once."
    );
    let finding = FindingRow {
        rank: i64::MAX,
        kind: "grows_faster_than_its_input",
        file: Some(row.file),
        line: row.line,
        function: row.function,
        function_address: None,
        address: None,
        cost,
        saving: share * (1.0 - usual / growth),
        evidence: row.evidence,
        detail: detail.into(),
        remedy: remedy.into(),
    };
    Some((costliest.line.binary_id.clone(), finding))
}
