//! The resource through which systems add rows. It makes and encodes batches on every core.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};

use arrow_array::{Array, ArrayRef, RecordBatch};
use bevy_ecs::resource::Resource;
use dynoscope_schemas::row::{Declaration, Row, Rows};
use dynoscope_schemas::{Function, FunctionId};

use super::output::Output;
use super::pending::EncodedBatch;
use super::text_arrays;
use super::{Wanted, held, kept};
use crate::core::diagnostics::lock;
use crate::core::{Diagnostics, Error, Result, parallel};

/// About this many rows make a batch, and a Parquet row group.
pub const BATCH_ROWS: usize = 1 << 15;

/// Takes rows for export. Use it through `Res<Tables>` in
/// [`Stage::Export`](crate::core::Stage::Export).
#[derive(Resource, Clone)]
pub struct Tables {
    output: Output,
    binary_id: Arc<str>,
    diagnostics: Diagnostics,
    /// The two id columns, of which every Arrow batch takes a slice.
    id_columns: Arc<Mutex<Option<[ArrayRef; 2]>>>,
    /// The only functions whose code a question reads, if it has said so.
    focus: Option<Arc<BTreeSet<FunctionId>>>,
}

impl Output {
    /// The sink for one binary's rows. It reports its failures to `diagnostics`.
    pub(crate) fn tables(&self, binary_id: &str, diagnostics: &Diagnostics) -> Tables {
        Tables {
            output: self.clone(),
            binary_id: binary_id.into(),
            diagnostics: diagnostics.clone(),
            id_columns: Arc::default(),
            focus: None,
        }
    }
}

impl Tables {
    /// Adds rows to the table that their type declares, in the order given.
    ///
    /// A name that is taken or not allowed fails the run.
    pub fn write<R: Row>(&self, rows: impl IntoIterator<Item = R>) {
        let rows: Vec<R> = rows.into_iter().collect();
        let batches: Vec<&[R]> = rows.chunks(BATCH_ROWS).collect();
        self.write_batches(&batches, |batch, out| {
            out.reserve(batch.len());
            for row in *batch {
                out.push(row);
            }
        });
    }

    /// Adds the rows of each function, in address order. Rows are made and encoded on every core.
    ///
    /// `row_count` estimates how many rows `add_rows` adds for a function.
    pub fn write_by_function<'a, Item: Sync, R: Row>(
        &self,
        functions: impl IntoIterator<Item = (&'a Function, Item)>,
        row_count: impl Fn(&Item) -> usize + Sync,
        add_rows: impl Fn(&Function, &Item, &mut Rows<R>) + Sync,
    ) {
        let mut functions: Vec<_> = functions.into_iter().collect();
        functions.retain(|(function, _)| self.is_in_focus(function.owner));
        functions.sort_unstable_by_key(|(function, _)| function.id);

        let row_counts = functions.iter().map(|(_, item)| row_count(item));
        let ranges = parallel::batches(row_counts, BATCH_ROWS);
        self.write_batches(&ranges, |range, rows| {
            let batch = &functions[range.clone()];
            rows.reserve(batch.iter().map(|(_, item)| row_count(item)).sum());
            for (function, item) in batch {
                add_rows(function, item, rows);
            }
        });
    }

    /// Makes and encodes a batch of rows for each element of `work`, in parallel, and adds the
    /// batches in order.
    pub fn write_batches<Work: Sync, R: Row>(
        &self,
        work: &[Work],
        add_rows: impl Fn(&Work, &mut Rows<R>) + Sync,
    ) {
        let declaration = R::declaration();
        let make_columns = |index: usize| {
            let mut rows = Rows::new(&declaration);
            add_rows(&work[index], &mut rows);
            rows.into_columns()
        };
        if let Err(error) = self.write_columns(&declaration, work.len(), &make_columns) {
            self.diagnostics.fail(error);
        }
    }

    /// The sink for rows that belong to another binary. In the whole run's world, rows otherwise
    /// go under the first.
    pub fn of_binary(&self, binary_id: &str) -> Self {
        if binary_id == &*self.binary_id {
            self.clone()
        } else {
            self.output.tables(binary_id, &self.diagnostics)
        }
    }

    /// The columns and rows of a table that are needed. A writer may make more.
    pub fn wanted<R: Row>(&self) -> Wanted {
        let whole = Wanted::of::<R>();
        let kept = self.output.kept_of(whole.table);
        kept.filter(|_| self.output.is_omitted(whole.table))
            .unwrap_or(whole)
    }

    /// The only functions whose code is asked about, if there are such.
    pub fn focus(&self) -> Option<&BTreeSet<FunctionId>> {
        self.focus.as_deref()
    }

    /// Whether rows about a function's code are needed. [`Self::write_by_function`] sees to that.
    pub fn is_in_focus(&self, function: FunctionId) -> bool {
        self.focus().is_none_or(|focus| focus.contains(&function))
    }

    pub(crate) fn focus_on(&mut self, functions: impl IntoIterator<Item = FunctionId>) {
        self.focus = Some(Arc::new(functions.into_iter().collect()));
    }

    /// The sink for a table that has rows about the focus under other functions too.
    pub fn without_focus(&self) -> Self {
        Self {
            focus: None,
            ..self.clone()
        }
    }

    /// The part of [`Self::write_batches`] that is compiled once, and not for each row type.
    fn write_columns(
        &self,
        declaration: &Declaration,
        batch_count: usize,
        make_columns: &(dyn Fn(usize) -> Vec<ArrayRef> + Sync),
    ) -> Result<()> {
        let wanted = self.output.kept_of(declaration.name);
        let is_only_kept = wanted.is_some() && self.output.is_omitted(declaration.name);
        if !is_only_kept {
            self.output.declare(declaration)?;
        }

        let make_batch = |index: &usize| {
            let columns = make_columns(*index);
            if columns[0].is_empty() {
                return Ok((None, None));
            }
            let keep = |wanted| kept::kept_batch(declaration, &self.binary_id, &columns, wanted);
            let kept = wanted.as_ref().map(keep).transpose()?;
            let encoded = (!is_only_kept).then(|| self.encode(declaration.name, columns));
            Ok((kept, encoded.transpose()?))
        };
        let add_batch = |(kept, encoded): (Option<RecordBatch>, Option<EncodedBatch>)| {
            if let Some(batch) = kept {
                self.output
                    .append_kept(declaration.name, self.binary_id.clone(), batch);
            }
            encoded.map_or(Ok(()), |batch| self.output.append(declaration.name, batch))
        };

        let indices: Vec<usize> = (0..batch_count).collect();
        let mut outcome = Ok(());
        parallel::pipeline(&indices, make_batch, |made: Result<_>| {
            if outcome.is_ok() {
                outcome = made.and_then(add_batch);
            }
        });
        outcome
    }

    fn encode(&self, table: &str, mut columns: Vec<ArrayRef>) -> Result<EncodedBatch> {
        for column in &columns {
            text_arrays::check_size(column)?;
        }

        let mut encoded = EncodedBatch::default();
        if self.output.keeps_batches() {
            columns.iter_mut().for_each(Array::shrink_to_fit);
            let ids = self.id_columns(columns[0].len()).into_iter();
            encoded.arrow = Some(ids.chain(columns.iter().map(held::packed)).collect());
        }
        if let Some(encoder) = self.output.encoder_of(table)? {
            let row_group = encoder.encode(&self.ids(), columns);
            encoded.parquet = Some(row_group.map_err(Error::new)?);
        }
        Ok(encoded)
    }

    fn id_columns(&self, rows: usize) -> [ArrayRef; 2] {
        let mut cached = lock(&self.id_columns);
        if cached
            .as_ref()
            .is_some_and(|[run_ids, _]| run_ids.len() < rows)
        {
            *cached = None;
        }

        // Batches differ a little in length, so spare rows save making the columns again.
        let capacity = rows + rows / 4;
        let columns =
            cached.get_or_insert_with(|| self.ids().map(|id| text_arrays::repeated(id, capacity)));
        columns.each_ref().map(|column| column.slice(0, rows))
    }

    fn ids(&self) -> [&str; 2] {
        [self.output.run_id(), &self.binary_id]
    }
}
