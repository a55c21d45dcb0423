//! Passes tables to and from other libraries through Arrow's PyCapsule interface, without a copy.

use std::ffi::CStr;
use std::sync::Arc;

use arrow_array::ffi::FFI_ArrowSchema;
use arrow_array::ffi_stream::{FFI_ArrowArrayStream, RecordBatchStreamReader};
use arrow_array::{RecordBatch, RecordBatchIterator, RecordBatchReader, new_null_array};
use arrow_schema::{Schema, SchemaRef};
use pyo3::prelude::*;
use pyo3::types::PyCapsule;

use crate::error::exception;

const STREAM_CAPSULE: &CStr = c"arrow_array_stream";
const SCHEMA_CAPSULE: &CStr = c"arrow_schema";

/// The rows of a table.
#[pyclass(frozen, module = "dynoscope._native")]
pub struct Batches {
    pub schema: SchemaRef,
    pub batches: Vec<RecordBatch>,
}

#[pymethods]
impl Batches {
    /// Reads to its end the stream that some object's `__arrow_c_stream__` returned.
    #[new]
    fn from_stream(py: Python, capsule: &Bound<PyCapsule>) -> PyResult<Self> {
        let reader = take_stream(capsule)?;
        let schema = reader.schema();
        // The stream's maker may need the interpreter, on other threads.
        let batches = py.detach(|| reader.collect::<Result<_, _>>());
        let batches = batches.map_err(exception)?;
        Ok(Self { schema, batches })
    }

    /// The rows of all parts, by column name. A column that a part lacks is null in its rows.
    #[staticmethod]
    fn union(parts: Vec<PyRef<Self>>) -> PyResult<Self> {
        let nullable = |part: &PyRef<Self>| {
            let fields = part.schema.fields().iter();
            Schema::new(
                fields
                    .map(|field| field.as_ref().clone().with_nullable(true))
                    .collect::<Vec<_>>(),
            )
        };
        let schema = Arc::new(Schema::try_merge(parts.iter().map(nullable)).map_err(exception)?);

        let mut batches = Vec::new();
        for batch in parts.iter().flat_map(|part| &part.batches) {
            let columns =
                schema
                    .fields()
                    .iter()
                    .map(|field| match batch.column_by_name(field.name()) {
                        Some(column) => column.clone(),
                        None => new_null_array(field.data_type(), batch.num_rows()),
                    });
            batches
                .push(RecordBatch::try_new(schema.clone(), columns.collect()).map_err(exception)?);
        }
        Ok(Self { schema, batches })
    }

    fn rows(&self) -> usize {
        self.batches.iter().map(RecordBatch::num_rows).sum()
    }

    fn columns(&self) -> Vec<&str> {
        let fields = self.schema.fields().iter();
        fields.map(|field| field.name().as_str()).collect()
    }

    fn schema_capsule<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyCapsule>> {
        let schema = FFI_ArrowSchema::try_from(self.schema.as_ref()).map_err(exception)?;
        PyCapsule::new_with_value(py, schema, SCHEMA_CAPSULE)
    }

    fn stream_capsule<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyCapsule>> {
        let batches = self.batches.clone().into_iter().map(Ok);
        let reader = RecordBatchIterator::new(batches, self.schema.clone());
        let stream = FFI_ArrowArrayStream::new(Box::new(reader));
        PyCapsule::new_with_value(py, stream, STREAM_CAPSULE)
    }
}

#[expect(unsafe_code, reason = "Arrow's C interface hands over a raw pointer")]
fn take_stream(capsule: &Bound<PyCapsule>) -> PyResult<RecordBatchStreamReader> {
    let pointer = capsule.pointer_checked(Some(STREAM_CAPSULE))?;
    // SAFETY: by the interface, a capsule of this name holds a valid `ArrowArrayStream`. It is
    // moved out and marked as released, so the capsule's destructor leaves it alone.
    unsafe { RecordBatchStreamReader::from_raw(pointer.cast().as_ptr()) }.map_err(exception)
}
