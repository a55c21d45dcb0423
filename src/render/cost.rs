//! Costs as text, and the columns that stand for plain samples in place of counts.

use dynoscope_systems::profile::CostUnit;

use super::{TextTable, clean, counted, number, number_or_unknown, percent};

pub fn cost_heading(unit: &CostUnit) -> String {
    match unit {
        CostUnit::Nanoseconds => "time".to_owned(),
        _ => clean(unit.label()).into_owned(),
    }
}

pub fn cost_text(cost: i64, unit: &CostUnit) -> String {
    match unit {
        CostUnit::Nanoseconds => time_text(cost),
        _ => number(cost),
    }
}

pub fn time_text(nanoseconds: i64) -> String {
    let milliseconds = nanoseconds as f64 / 1e6;
    if milliseconds.abs() < 1e3 {
        format!("{milliseconds:.2} ms")
    } else {
        format!("{:.3} s", milliseconds / 1e3)
    }
}

/// Shows samples as their cost, its share of the whole recording, and their number.
pub struct SampleColumns {
    pub unit: CostUnit,
    pub whole_cost: i64,
}

impl SampleColumns {
    /// An empty table of these columns, and then the `others`.
    pub fn table(&self, others: &[&str]) -> TextTable {
        let cost = cost_heading(&self.unit);
        let mut headings = vec![cost.as_str(), "share"];
        if self.unit != CostUnit::Samples {
            headings.push("samples");
        }
        TextTable::new(&[&headings, others].concat())
    }

    /// A row of such a table.
    pub fn row(
        &self,
        cost: Option<i64>,
        samples: Option<i64>,
        others: impl IntoIterator<Item = String>,
    ) -> Vec<String> {
        let mut cells = match cost {
            Some(cost) => vec![cost_text(cost, &self.unit), percent(cost, self.whole_cost)],
            None => vec![number_or_unknown(None), String::new()],
        };
        if self.unit != CostUnit::Samples {
            cells.push(samples.map(number).unwrap_or_default());
        }
        cells.extend(others);
        cells
    }

    /// For example, "1.200 s in 4,800 samples (60.0% of the recording)".
    pub fn phrase(&self, cost: i64, samples: i64) -> String {
        let amount = match &self.unit {
            CostUnit::Samples => String::new(),
            CostUnit::Nanoseconds => format!("{} in ", cost_text(cost, &self.unit)),
            unit => format!("{} {} in ", number(cost), cost_heading(unit)),
        };
        let share = percent(cost, self.whole_cost);
        format!(
            "{amount}{} ({share} of the recording)",
            counted(samples, "sample")
        )
    }
}
