//! Reads JSON values, which hold both the command's `--json` output and the rows of tables.

use serde_json::Value;

/// Reads a count. Null reads as 0.
pub fn int(value: &Value) -> i64 {
    value.as_i64().unwrap_or(0)
}

#[track_caller]
pub fn address(value: &Value) -> u64 {
    value.as_u64().unwrap()
}

#[track_caller]
pub fn text(value: &Value) -> &str {
    value.as_str().unwrap()
}

#[track_caller]
pub fn items(list: &Value) -> &[Value] {
    list.as_array().unwrap()
}

/// The `name` field of each object in a list.
pub fn names(list: &Value) -> Vec<&str> {
    items(list).iter().map(|item| text(&item["name"])).collect()
}

pub fn sum_of<'a>(column: &str, rows: impl IntoIterator<Item = &'a Value>) -> i64 {
    rows.into_iter().map(|row| int(&row[column])).sum()
}
