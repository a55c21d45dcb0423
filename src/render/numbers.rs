//! Formats counts, shares and changes.

use dynoscope_schemas::KnownCounters;
use dynoscope_systems::core::diagnostics;
use serde_json::Value;

/// A whole number with thousands separators. One too large for an `i64` is shown as `i64::MAX`.
pub fn number(value: impl TryInto<i64>) -> String {
    let value = value.try_into().unwrap_or(i64::MAX);
    let sign = if value < 0 { "-" } else { "" };
    let digits = value.unsigned_abs().to_string();
    let groups: Vec<_> = digits
        .as_bytes()
        .rchunks(3)
        .rev()
        .map(String::from_utf8_lossy)
        .collect();
    format!("{sign}{}", groups.join(","))
}

/// Such as "1,200 samples".
pub fn counted(count: i64, thing: &str) -> String {
    let ending = if count == 1 { "" } else { "s" };
    format!("{} {thing}{ending}", number(count))
}

/// A [`number`], or a question mark if it is unknown.
pub fn number_or_unknown(value: Option<i64>) -> String {
    match value {
        Some(value) => number(value),
        None => "?".to_owned(),
    }
}

/// A share in percent, or an empty string if the whole is 0.
pub fn percent(part: i64, whole: i64) -> String {
    if whole == 0 {
        String::new()
    } else {
        diagnostics::percent(part, whole)
    }
}

/// The change from one value to another, in percent.
pub fn percent_change(old: i64, new: i64) -> String {
    if old == new {
        "=".to_owned()
    } else if old == 0 {
        "new".to_owned()
    } else {
        format!("{:+.2}%", 100.0 * (new as f64 - old as f64) / old as f64)
    }
}

/// A JSON object that maps each counter's name to its value.
pub fn counters_json(counters: KnownCounters) -> Value {
    counters
        .iter()
        .map(|(counter, value)| (counter.label(), value))
        .collect()
}
#[cfg(test)]
mod tests {
    use super::number;

    #[test]
    fn numbers_are_grouped() {
        assert_eq!(number(0), "0");
        assert_eq!(number(999), "999");
        assert_eq!(number(1_234_567), "1,234,567");
        assert_eq!(number(-1000), "-1,000");
    }
}
