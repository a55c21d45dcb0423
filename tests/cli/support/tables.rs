//! Runs an analysis through the library, and looks up rows of its tables.

use std::collections::BTreeMap;

use dynoscope::arrow_array::cast::AsArray;
use dynoscope::arrow_array::types::{Float64Type, Int64Type, UInt64Type};
use dynoscope::arrow_array::{Array, RecordBatch};
use dynoscope::arrow_schema::DataType;
use dynoscope::{Analysis, Dynoscope};
use serde_json::{Map, Value, json};

use super::fixtures::fixture;
use super::values::{address, int, text};

/// Every table of one analysis, with each row as a JSON object.
pub struct Tables {
    rows_by_table: BTreeMap<String, Vec<Value>>,
}

impl Tables {
    pub fn of(binary: &str, profiles: &[&str]) -> Self {
        let mut analysis = Analysis::new().binary(fixture(binary));
        for profile in profiles {
            analysis = analysis.profile(fixture(profile));
        }
        Self::with(&Dynoscope::new(), analysis)
    }

    pub fn with(dynoscope: &Dynoscope, analysis: Analysis) -> Self {
        let mut rows_by_table = BTreeMap::new();
        for (name, batches) in dynoscope.analyze(analysis).unwrap() {
            rows_by_table.insert(name, batches.iter().flat_map(rows_of).collect());
        }
        Self { rows_by_table }
    }

    pub fn names(&self) -> Vec<&str> {
        self.rows_by_table.keys().map(String::as_str).collect()
    }

    pub fn rows(&self, table: &str) -> &[Value] {
        &self.rows_by_table[table]
    }

    /// The rows of a table that have `value` in `column`.
    pub fn rows_where(&self, table: &str, column: &str, value: impl Into<Value>) -> Vec<&Value> {
        let value = value.into();
        self.rows(table)
            .iter()
            .filter(|row| row[column] == value)
            .collect()
    }

    /// The rows of a table that belong to one function.
    pub fn within(&self, table: &str, function: &str) -> Vec<&Value> {
        let column = match table {
            "calls" => "caller_address",
            _ => "function_address",
        };
        self.rows_where(table, column, self.address(function))
    }

    /// The first row of `functions` with this name.
    #[track_caller]
    pub fn function(&self, name: &str) -> &Value {
        self.rows_where("functions", "name", name)[0]
    }

    pub fn address(&self, function: &str) -> u64 {
        address(&self.function(function)["address"])
    }

    pub fn build_id(&self) -> &str {
        text(&self.rows("binaries")[0]["build_id"])
    }

    /// Executions by address, of the instructions that ran.
    pub fn executed(&self) -> BTreeMap<u64, i64> {
        self.rows("instructions")
            .iter()
            .map(|row| (address(&row["address"]), int(&row["executions"])))
            .filter(|(_, executions)| *executions > 0)
            .collect()
    }
}

fn rows_of(batch: &RecordBatch) -> Vec<Value> {
    let mut rows = vec![Map::new(); batch.num_rows()];
    for (field, column) in batch.schema_ref().fields().iter().zip(batch.columns()) {
        for (index, row) in rows.iter_mut().enumerate() {
            row.insert(field.name().clone(), cell(column, index));
        }
    }
    rows.into_iter().map(Value::Object).collect()
}

fn cell(column: &dyn Array, row: usize) -> Value {
    if column.is_null(row) {
        return Value::Null;
    }
    match column.data_type() {
        DataType::Utf8 => json!(column.as_string::<i32>().value(row)),
        DataType::Binary => json!(column.as_binary::<i32>().value(row)),
        DataType::Boolean => json!(column.as_boolean().value(row)),
        DataType::UInt64 => json!(column.as_primitive::<UInt64Type>().value(row)),
        DataType::Float64 => json!(column.as_primitive::<Float64Type>().value(row)),
        _ => json!(column.as_primitive::<Int64Type>().value(row)),
    }
}
