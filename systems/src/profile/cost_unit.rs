//! What a profile's costs are counted in.

use super::event_name::{event_family, is_clock, is_instructions};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum CostUnit {
    Instructions,
    Nanoseconds,
    /// Occurrences of the event with this name.
    Event(String),
    /// The profile does not say what one sample stands for.
    Samples,
}

impl CostUnit {
    /// The unit of plain samples.
    pub fn of_samples(event: Option<&str>, period: Option<i64>) -> Self {
        match event {
            Some(event) if period.is_some() && is_clock(event) => Self::Nanoseconds,
            Some(event) if period.is_some() && is_instructions(event) => Self::Instructions,
            Some(event) if period.is_some() => Self::Event(event_family(event)),
            _ => Self::Samples,
        }
    }

    /// The `cost_unit` of tables and JSON.
    pub fn label(&self) -> &str {
        match self {
            Self::Instructions => "instructions",
            Self::Nanoseconds => "nanoseconds",
            Self::Event(name) => name,
            Self::Samples => "samples",
        }
    }
}
