//! Running the command, and reading its tables and the fixtures' expected values.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;

use dynoscope::arrow_array::cast::AsArray;
use dynoscope::arrow_array::types::{Float64Type, Int64Type, UInt64Type};
use dynoscope::arrow_array::{Array, RecordBatch};
use dynoscope::arrow_schema::DataType;
use dynoscope::{Analysis, Dynoscope};
use serde_json::{Value, json};

pub fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("tests/fixtures")
        .join(name)
}

pub fn read(name: &str) -> String {
    std::fs::read_to_string(fixture(name)).unwrap()
}

pub fn bytes(name: &str) -> Vec<u8> {
    std::fs::read(fixture(name)).unwrap()
}

pub struct Ran {
    pub status: Option<i32>,
    pub out: String,
    pub err: String,
}

/// Runs in the fixtures' folder. `line` is split as a shell would.
pub fn command(line: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_dynoscope"));
    command
        .args(shlex::split(line).unwrap())
        .current_dir(fixture(""));
    command
}

pub fn run(line: &str) -> Ran {
    let output = command(line).output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    Ran {
        status: output.status.code(),
        out: text(output.stdout),
        err: text(output.stderr),
    }
}

#[track_caller]
pub fn succeed(line: &str) -> Ran {
    let ran = run(line);
    assert_eq!(ran.status, Some(0), "{line}: {}", ran.err);
    ran
}

#[track_caller]
pub fn json(line: &str) -> Value {
    serde_json::from_str(&succeed(&format!("{line} --json")).out).unwrap()
}

#[track_caller]
pub fn refused(line: &str, phrases: &[&str]) {
    let ran = run(line);
    assert_eq!(
        (ran.status, &*ran.out),
        (Some(1), ""),
        "{line}: {}",
        ran.err
    );
    assert_mentions(&ran.err, phrases);
}

#[track_caller]
pub fn assert_mentions(text: &str, phrases: &[&str]) {
    assert!(
        phrases.iter().all(|phrase| text.contains(phrase)),
        "expected {phrases:?} in: {text}"
    );
}

pub struct Scratch(tempfile::TempDir);

impl Scratch {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn path(&self, name: &str) -> String {
        self.0.path().join(name).to_str().unwrap().to_owned()
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> String {
        let path = self.path(name);
        std::fs::create_dir_all(Path::new(&path).parent().unwrap()).unwrap();
        std::fs::write(&path, contents).unwrap();
        path
    }
}

/// Every table, each row as a JSON object.
pub struct Tables(BTreeMap<String, Vec<Value>>);

impl Tables {
    pub fn of(binary: &str, profiles: &[&str]) -> Self {
        let analysis = profiles
            .iter()
            .fold(Analysis::new().binary(fixture(binary)), |analysis, it| {
                analysis.profile(fixture(it))
            });
        Self::with(&Dynoscope::new(), analysis)
    }

    pub fn with(dynoscope: &Dynoscope, analysis: Analysis) -> Self {
        let tables = dynoscope.analyze(analysis).unwrap().into_iter();
        Self(
            tables
                .map(|(name, batches)| (name, batches.iter().flat_map(rows_of).collect()))
                .collect(),
        )
    }

    pub fn rows(&self, table: &str) -> &[Value] {
        &self.0[table]
    }

    #[track_caller]
    pub fn function(&self, name: &str) -> &Value {
        self.rows("functions")
            .iter()
            .find(|row| row["name"] == name)
            .unwrap()
    }

    pub fn address(&self, name: &str) -> u64 {
        self.function(name)["address"].as_u64().unwrap()
    }

    /// The rows of a table that belong to one function.
    pub fn within(&self, table: &str, function: &str) -> Vec<&Value> {
        let (address, column) = (
            self.address(function),
            if table == "calls" {
                "caller_address"
            } else {
                "function_address"
            },
        );
        self.rows(table)
            .iter()
            .filter(|row| row[column] == address)
            .collect()
    }

    /// Executions by address, of the instructions that ran.
    pub fn executed(&self) -> BTreeMap<u64, i64> {
        let counts = self
            .rows("instructions")
            .iter()
            .map(|row| (row["address"].as_u64().unwrap(), int(&row["executions"])));
        counts.filter(|(_, count)| *count > 0).collect()
    }
}

/// 0 for null.
pub fn int(value: &Value) -> i64 {
    value.as_i64().unwrap_or(0)
}

fn rows_of(batch: &RecordBatch) -> Vec<Value> {
    let cell = |array: &dyn Array, row| match array.data_type() {
        _ if array.is_null(row) => Value::Null,
        DataType::Utf8 => json!(array.as_string::<i32>().value(row)),
        DataType::Boolean => json!(array.as_boolean().value(row)),
        DataType::UInt64 => json!(array.as_primitive::<UInt64Type>().value(row)),
        DataType::Float64 => json!(array.as_primitive::<Float64Type>().value(row)),
        _ => json!(array.as_primitive::<Int64Type>().value(row)),
    };
    let columns = || batch.schema_ref().fields().iter().zip(batch.columns());
    (0..batch.num_rows())
        .map(|row| {
            columns()
                .map(|(field, array)| (field.name().clone(), cell(array, row)))
                .collect()
        })
        .collect()
}

pub fn hex(digits: &str) -> u64 {
    u64::from_str_radix(digits, 16).unwrap()
}

/// What qemu saw: executions by address.
pub fn truth(binary: &str) -> BTreeMap<u64, i64> {
    let row = |line: &str| {
        let fields: Vec<&str> = line.split(' ').collect();
        (hex(fields[0]), fields[1].parse().unwrap())
    };
    read(&format!("{binary}.truth")).lines().map(row).collect()
}

/// The taken branches that qemu saw within the binary: source, target and count.
pub fn branches(binary: &str) -> Vec<(u64, u64, i64)> {
    let text = read(&format!("{binary}.preagg"));
    let lines = text
        .lines()
        .filter(|line| line.starts_with('B') && !line.contains('X'))
        .map(|line| line.split(' ').collect::<Vec<_>>());
    lines
        .map(|fields| (hex(fields[1]), hex(fields[2]), fields[3].parse().unwrap()))
        .collect()
}

/// A copy of a binary with a symbol renamed. The names must be equally long.
pub fn renamed(binary: &str, old: &str, new: &str) -> Vec<u8> {
    assert_eq!(old.len(), new.len());
    let (mut contents, old) = (bytes(binary), format!("{old}\0"));
    while let Some(at) = contents
        .windows(old.len())
        .position(|window| window == old.as_bytes())
    {
        contents[at..at + new.len()].copy_from_slice(new.as_bytes());
    }
    contents
}
