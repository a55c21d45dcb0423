//! Reads the tables that a plugin returned, and gives them the id columns that they lack.

use arrow_array::RecordBatch;
use arrow_schema::{DataType, Field, SchemaRef};
use arrow_select::concat::concat_batches;

use crate::core::limits;
use crate::tables::output::ExternalTable;
use crate::tables::{TABLE_KEY, ipc, schema, text_arrays};

/// A column that has the same text in every row.
struct IdColumn<'a> {
    name: &'static str,
    value: &'a str,
}

/// `reply` holds one Arrow IPC stream for each table.
pub fn read_tables(
    mut reply: &[u8],
    run_id: &str,
    binary_id: Option<&str>,
) -> Result<Vec<ExternalTable>, String> {
    let mut ids = vec![IdColumn {
        name: "run_id",
        value: run_id,
    }];
    if let Some(value) = binary_id {
        ids.push(IdColumn {
            name: "binary_id",
            value,
        });
    }

    let mut tables = Vec::new();
    while !reply.is_empty() {
        let (schema, batches) = take_table(&mut reply).map_err(|cause| {
            format!("its output is no Arrow IPC stream ({cause}); print messages to standard error")
        })?;
        tables.push(complete_table(&schema, &batches, &ids)?);
        if tables.len() > limits::PLUGIN_TABLES {
            return Err(format!(
                "it returned more than {} tables",
                limits::PLUGIN_TABLES
            ));
        }
    }
    Ok(tables)
}

fn take_table(reply: &mut &[u8]) -> Result<(SchemaRef, Vec<RecordBatch>), String> {
    let reader = ipc::take_stream(reply)?;
    let schema = reader.schema();
    let batches: Result<Vec<_>, _> = reader.collect();
    let batches = batches.map_err(|error| error.to_string())?;

    // A stream may replace a dictionary from batch to batch, and a file may not.
    let has_dictionary = (schema.flattened_fields().iter())
        .any(|field| matches!(field.data_type(), DataType::Dictionary(..)));
    if !has_dictionary {
        return Ok((schema, batches));
    }
    let joined = concat_batches(&schema, &batches).map_err(|error| error.to_string())?;
    Ok((schema, vec![joined]))
}

/// Gives a returned table dynoscope's metadata, and those of `ids` that it lacks as its first
/// columns.
fn complete_table(
    returned: &SchemaRef,
    batches: &[RecordBatch],
    ids: &[IdColumn],
) -> Result<ExternalTable, String> {
    let Some(name) = returned.metadata().get(TABLE_KEY) else {
        return Err(format!(
            "a table that it returned has no name; set the schema's metadata key {TABLE_KEY}"
        ));
    };
    let missing_ids: Vec<&IdColumn> = ids
        .iter()
        .filter(|id| returned.index_of(id.name).is_err())
        .collect();

    let mut fields: Vec<Field> = missing_ids.iter().map(|id| id.field()).collect();
    fields.extend(returned.fields().iter().map(|field| Field::clone(field)));
    let schema = schema::from_fields(name, fields).map_err(|error| error.to_string())?;

    let batches = batches
        .iter()
        .filter(|batch| batch.num_rows() > 0)
        .map(|batch| prepend_ids(batch, &missing_ids, &schema))
        .collect::<Result<_, _>>()?;
    Ok(ExternalTable {
        name: name.clone(),
        schema,
        batches,
    })
}

fn prepend_ids(
    batch: &RecordBatch,
    ids: &[&IdColumn],
    schema: &SchemaRef,
) -> Result<RecordBatch, String> {
    let mut columns: Vec<_> = ids
        .iter()
        .map(|id| text_arrays::repeated(id.value, batch.num_rows()))
        .collect();
    columns.extend_from_slice(batch.columns());
    RecordBatch::try_new(schema.clone(), columns).map_err(|error| error.to_string())
}

impl IdColumn<'_> {
    fn field(&self) -> Field {
        let is_nullable = false;
        Field::new(self.name, DataType::Utf8, is_nullable)
    }
}
