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
pub fn read_tables(mut reply: &[u8]) -> Result<Vec<ExternalTable>, String> {
    let mut tables = Vec::new();
    while !reply.is_empty() {
        let (schema, batches) = take_table(&mut reply).map_err(|cause| {
            format!("its output is no Arrow IPC stream ({cause}); print messages to standard error")
        })?;
        let Some(name) = schema.metadata().get(TABLE_KEY).cloned() else {
            return Err(format!(
                "a table that it returned has no name; set the schema's metadata key {TABLE_KEY}"
            ));
        };
        tables.push(ExternalTable {
            name,
            schema,
            batches,
        });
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
    Ok((schema, batches.map_err(|error| error.to_string())?))
}

/// Gives a returned table dynoscope's metadata, and the ids that it lacks as its first columns.
pub fn complete_table(
    returned: ExternalTable,
    run_id: &str,
    binary_id: Option<&str>,
) -> Result<ExternalTable, String> {
    let mut missing_ids = vec![IdColumn {
        name: "run_id",
        value: run_id,
    }];
    if let Some(value) = binary_id {
        missing_ids.push(IdColumn {
            name: "binary_id",
            value,
        });
    }
    missing_ids.retain(|id| returned.schema.index_of(id.name).is_err());

    let mut fields: Vec<Field> = missing_ids.iter().map(IdColumn::field).collect();
    let returned_fields = returned.schema.fields().iter();
    fields.extend(returned_fields.map(|field| Field::clone(field)));
    let schema = schema::from_fields(&returned.name, fields).map_err(|error| error.to_string())?;

    let batches = with_one_dictionary(&returned.schema, returned.batches)?
        .iter()
        .filter(|batch| batch.num_rows() > 0)
        .map(|batch| prepend_ids(batch, &missing_ids, &schema))
        .collect::<Result<_, _>>()?;
    Ok(ExternalTable {
        name: returned.name,
        schema,
        batches,
    })
}

/// A stream may replace a dictionary from batch to batch, and a file may not.
fn with_one_dictionary(
    schema: &SchemaRef,
    batches: Vec<RecordBatch>,
) -> Result<Vec<RecordBatch>, String> {
    let has_dictionary = (schema.flattened_fields().iter())
        .any(|field| matches!(field.data_type(), DataType::Dictionary(..)));
    if !has_dictionary {
        return Ok(batches);
    }
    let joined = concat_batches(schema, &batches).map_err(|error| error.to_string())?;
    Ok(vec![joined])
}

fn prepend_ids(
    batch: &RecordBatch,
    ids: &[IdColumn],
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
