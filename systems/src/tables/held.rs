//! A table's rows in memory, where a batch holds each text once, and its numbers in as few bytes as
//! they need.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{Int64Type, UInt8Type, UInt16Type, UInt32Type, UInt64Type};
use arrow_array::{Array, ArrayRef, ArrowPrimitiveType, RecordBatch};
use arrow_buffer::ArrowNativeType;
use arrow_schema::{DataType, FieldRef, SchemaRef};

use super::text_arrays::expand_dictionary;

/// Clones share the rows.
#[derive(Clone)]
pub struct HeldTable {
    pub schema: SchemaRef,
    /// The columns of each batch, as declared or [`packed`].
    pub(super) columns: Vec<Vec<ArrayRef>>,
}

impl HeldTable {
    /// Unpacks each batch as it is taken.
    pub fn batches(&self) -> impl Iterator<Item = RecordBatch> {
        self.columns.iter().map(|columns| {
            let arrays = self.schema.fields().iter().zip(columns).map(as_declared);
            RecordBatch::try_new(self.schema.clone(), arrays.collect())
                .expect("the columns were made for this schema")
        })
    }
}

/// A column from `Rows`, whose texts are a dictionary already.
pub(super) fn packed(column: &ArrayRef) -> ArrayRef {
    match column.data_type() {
        DataType::Int64 => narrowed::<Int64Type>(column),
        DataType::UInt64 => narrowed::<UInt64Type>(column),
        _ => column.clone(),
    }
}

fn narrowed<Wide: ArrowPrimitiveType>(column: &ArrayRef) -> ArrayRef {
    let numbers = column.as_primitive::<Wide>().values().iter();
    // A negative number has its highest bit set, and so stays wide.
    match numbers.fold(0, |bits, number| bits | number.as_usize()) {
        0..=0xff => converted::<Wide, UInt8Type>(column),
        0x100..=0xffff => converted::<Wide, UInt16Type>(column),
        0x1_0000..=0xffff_ffff => converted::<Wide, UInt32Type>(column),
        _ => column.clone(),
    }
}

fn as_declared((field, column): (&FieldRef, &ArrayRef)) -> ArrayRef {
    match field.data_type() {
        declared if declared == column.data_type() => column.clone(),
        DataType::Int64 => widened::<Int64Type>(column),
        DataType::UInt64 => widened::<UInt64Type>(column),
        _ => expand_dictionary(column),
    }
}

fn widened<Wide: ArrowPrimitiveType>(column: &ArrayRef) -> ArrayRef {
    match column.data_type() {
        DataType::UInt8 => converted::<UInt8Type, Wide>(column),
        DataType::UInt16 => converted::<UInt16Type, Wide>(column),
        _ => converted::<UInt32Type, Wide>(column),
    }
}

fn converted<From: ArrowPrimitiveType, To: ArrowPrimitiveType>(column: &ArrayRef) -> ArrayRef {
    let convert = |number: From::Native| To::Native::usize_as(number.as_usize());
    Arc::new(column.as_primitive::<From>().unary::<_, To>(convert))
}
