//! A table's file, read whole or a batch at a time. Damage and a newer schema version are errors.

use std::path::{Path, PathBuf};

use arrow_array::RecordBatch;
use arrow_schema::SchemaRef;
use dynoscope_schemas::SCHEMA_VERSION;

use super::decode::{self, DecodeResult, DecodedTable, Footer, Projection};
use crate::core::file::{Bytes, Input};
use crate::core::{Error, Result, parallel};
use crate::tables::contain::contain_panic;
use crate::tables::{TABLE_KEY, VERSION_KEY};

/// A smaller batch is handled in less time than it takes to start a thread, and is mostly the last.
const LEAST_ROWS_TO_READ_AHEAD: usize = 1 << 13;

#[derive(Clone)]
pub struct TableFile {
    pub(crate) path: PathBuf,
    pub(crate) bytes: Bytes,
    footer: Footer,
}

impl TableFile {
    pub fn open(path: &Path) -> Result<Self> {
        Ok(Self::of_bytes(path.to_owned(), Input::from(path).open()?))
    }

    pub(crate) fn of_bytes(path: PathBuf, bytes: Bytes) -> Self {
        let footer = Footer::default();
        Self {
            path,
            bytes,
            footer,
        }
    }

    pub fn read(&self) -> Result<(SchemaRef, Vec<RecordBatch>)> {
        self.bytes.require_unchanged()?;
        let (schema, batches) = self.batches(Projection {
            has_original_types: true,
            ..Projection::default()
        })?;
        Ok((schema, batches.collect::<Result<_>>()?))
    }

    pub fn has_column(&self, name: &str) -> Result<bool> {
        Ok(self
            .decode(Projection::default())?
            .schema
            .index_of(name)
            .is_ok())
    }

    /// The name that dynoscope gave the table, if dynoscope wrote it. No rows are read.
    pub(crate) fn recorded_name(&self) -> Option<String> {
        self.metadata_value(TABLE_KEY)
    }

    pub(crate) fn metadata_value(&self, key: &str) -> Option<String> {
        let decoded = self.decode(Projection::default()).ok()?;
        decoded.metadata_value(key).map(str::to_owned)
    }

    pub(super) fn batches<'a>(
        &'a self,
        wanted: Projection,
    ) -> Result<(
        SchemaRef,
        impl Iterator<Item = Result<RecordBatch>> + Send + use<'a>,
    )> {
        let DecodedTable {
            schema,
            mut batches,
            ..
        } = self.decode(wanted)?;
        let next = move || self.contained(|| batches.next().transpose()).transpose();
        Ok((schema, std::iter::from_fn(next)))
    }

    fn decode(&self, wanted: Projection) -> Result<DecodedTable<'_>> {
        let decoded = self.contained(|| decode::decode(&self.bytes, &self.footer, wanted))?;
        if let Some(version) = decoded.metadata_value(VERSION_KEY)
            && version
                .parse::<u32>()
                .is_ok_and(|number| number > SCHEMA_VERSION)
        {
            let cause = format!(
                "it has schema version {version}, and this dynoscope reads up to {SCHEMA_VERSION}"
            );
            return Err(Error::in_file(&self.path, cause, "use a newer dynoscope"));
        }
        Ok(decoded)
    }

    fn contained<T>(&self, work: impl FnOnce() -> DecodeResult<T>) -> Result<T> {
        contain_panic(|| work().map_err(|error| error.to_string())).map_err(|cause| {
            let cause = format!("this table cannot be read: {cause}");
            Error::in_file(&self.path, cause, "write it again")
        })
    }
}

/// Hands over each batch while another core decodes the next.
pub(super) fn for_each_batch(
    mut batches: impl Iterator<Item = Result<RecordBatch>> + Send,
    mut on_batch: impl FnMut(RecordBatch) -> Result<()>,
) -> Result<()> {
    let mut next = batches.next();
    while let Some(batch) = next.transpose()? {
        let outcome;
        (outcome, next) = if batch.num_rows() < LEAST_ROWS_TO_READ_AHEAD {
            (on_batch(batch), batches.next())
        } else {
            parallel::side_by_side(|| on_batch(batch), || batches.next())
        };
        outcome?;
    }
    Ok(())
}
