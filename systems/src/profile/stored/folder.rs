//! Reads the rest of a recording from the other tables of its output folder.

use std::path::Path;
use std::sync::Arc;

use dynoscope_schemas::read::ReadRow;
use dynoscope_schemas::row::Row;
use dynoscope_schemas::tables::{
    BinaryRow, CacheMissRow, DiagnosticRow, ProfileRow, RunRow, SampleRow, StackRow, ThreadRow,
    ThreadStackRow,
};
use dynoscope_schemas::{Address, AddressSpace, GraphOrigin};
use rayon::prelude::*;
use rustc_hash::FxHashMap;

use super::{StoredRecording, StoredThread};
use crate::core::{Error, Result};
use crate::profile::model::paths::{CUT_STACK, IDLE, NO_STACK, NO_THREAD, QUEUE, ThreadId};
use crate::profile::model::timeline::{Entry, NO_TIME, Spot};
use crate::profile::notes::{Doubt, Ending, Occasion, RecordingNotes};
use crate::tables::Wanted;
use crate::tables::stored::{Folder, RowFilter, RowReader, TableFile};

/// The address of code of which a folder has only the binary.
const NOWHERE: u64 = u64::MAX;

struct FolderReader {
    folder: Folder,
    reader: RowReader,
}

/// What a frame needs of a row of `stacks`, of which there may be millions.
struct StackNode<'a> {
    binary_id: Arc<str>,
    stack_id: i64,
    parent_id: Option<i64>,
    address: Option<Address>,
    label: Option<&'a str>,
    self_cost: i64,
}

/// How the program ended, what is in doubt, and what was run.
pub fn notes_of(path: &Path) -> Result<RecordingNotes> {
    let tables = FolderReader::open(path)?;
    let mut notes = RecordingNotes::default();
    tables.require::<DiagnosticRow>()?;
    tables.for_each(Wanted::of::<DiagnosticRow>(), |_, row: DiagnosticRow| {
        notes
            .doubts
            .extend(Doubt::new(row.severity, row.code, row.message));
    })?;
    if tables.require::<ProfileRow>()?.has_column("exit_status")? {
        let columns = Wanted::columns_of::<ProfileRow>(&["kind", "exit_status", "signal"]);
        tables.for_each(columns, |_, row: ProfileRow| {
            notes.ending = notes.ending.max(Ending::of(&row))
        })?;
    }

    let mut labels = String::from("{}");
    tables.for_each(Wanted::of::<RunRow>(), |_, row: RunRow| {
        labels = row.labels;
        notes.occasions.extend(row.started.map(|started| Occasion {
            command: row.command.map(str::to_owned),
            started: started.to_owned(),
            recorder: row.recorder.unwrap_or_default().to_owned(),
            cpu: row.cpu.map(str::to_owned),
            elapsed: row.elapsed,
            user_time: row.user_time,
            system_time: row.system_time,
            waiting_time: row.waiting_time,
        }));
    })?;
    notes.labels = serde_json::from_str(&labels)
        .map_err(|_| tables.damage("`labels` of `runs` is no JSON object of texts"))?;
    Ok(notes)
}

/// By binary id, a position among the stored spaces.
type SpaceNumbers = FxHashMap<Arc<str>, u32>;

impl StoredRecording {
    /// It has no notes, which [`notes_of`] gives.
    pub(in crate::profile) fn of_folder(path: &Path) -> Result<Self> {
        let tables = FolderReader::open(path)?;
        let mut stored = Self::default();
        tables.for_each(
            Wanted::columns_of::<BinaryRow>(&["path"]),
            |binary_id, row: BinaryRow| {
                stored
                    .paths
                    .insert(binary_id.to_string(), row.path.to_owned());
            },
        )?;
        tables.for_each(
            Wanted::of::<ThreadRow>().without(["wait"]),
            |_, row: ThreadRow| {
                stored.threads.push(StoredThread {
                    id: (row.pid as u32, row.tid as u32),
                    name: row.name.map(str::to_owned),
                    samples: row.samples,
                    cost: row.self_cost.unwrap_or(0),
                });
            },
        )?;
        let mut spaces = SpaceNumbers::default();
        let columns = Wanted::of::<CacheMissRow>().without(["file", "line"]);
        tables.for_each(columns, |binary_id, row: CacheMissRow| {
            let space = stored.space_of(binary_id, &mut spaces);
            stored
                .misses
                .push((space, row.address.0, row.l1_misses, row.cache_misses));
        })?;
        let frames = stored.add_frames(&tables, &mut spaces)?;
        stored.add_timeline(&tables, &frames, &mut spaces)?;
        Ok(stored)
    }

    fn space_of(&mut self, binary_id: &Arc<str>, spaces: &mut SpaceNumbers) -> u32 {
        *spaces.entry(binary_id.clone()).or_insert_with(|| {
            self.spaces
                .push((binary_id.to_string(), AddressSpace::Link.label().to_owned()));
            self.spaces.len() as u32 - 1
        })
    }

    /// `frames` are by `stack_id`.
    fn add_timeline(
        &mut self,
        tables: &FolderReader,
        frames: &[Option<u32>],
        spaces: &mut SpaceNumbers,
    ) -> Result<()> {
        let mut places = FxHashMap::default();
        let mut is_whole = true;
        tables.for_each(Wanted::of::<SampleRow>(), |binary_id, row: SampleRow| {
            let frame = row.stack_id.map(|id| *frames.get(id as usize)?);
            let (spot, amount) = match (frame, row.wait.filter(|wait| *wait > 0)) {
                (Some(Some(frame)), Some(wait)) => (Spot::Wait(frame), wait),
                (Some(Some(frame)), None) => (Spot::Stack(frame), row.cost),
                (None, None) => {
                    let place = (
                        self.space_of(binary_id, spaces),
                        row.address.map_or(NOWHERE, |address| address.0),
                    );
                    let number = places.entry(place).or_insert_with(|| {
                        self.places.push(place);
                        self.places.len() as u32 - 1
                    });
                    (Spot::Alone(*number), row.cost)
                }
                _ => return is_whole = false,
            };
            self.has_waits |= row.wait.is_some();
            self.timeline.0.push(Entry {
                time: row.time.map_or(NO_TIME, |time| time as u64),
                thread: row
                    .pid
                    .zip(row.tid)
                    .map_or(NO_THREAD, |(pid, tid)| (pid as u32, tid as u32)),
                spot,
                samples: row.samples as u32,
                amount,
            });
        })?;
        if !is_whole && tables.folder.has_table("stacks") {
            return Err(tables.damage("`samples` has a stack that `stacks` lacks"));
        }
        Ok(())
    }

    /// Returns the position of each node's frame, by `stack_id`.
    fn add_frames(
        &mut self,
        tables: &FolderReader,
        spaces: &mut SpaceNumbers,
    ) -> Result<Vec<Option<u32>>> {
        let columns = [
            "stack_id",
            "parent_id",
            "address",
            "function_address",
            "label",
            "self_cost",
            "evidence",
            "origin",
        ];
        let mut nodes = Vec::new();
        let mut origin = None;
        tables.for_each(
            Wanted::columns_of::<StackRow>(&columns),
            |binary_id, row: StackRow| {
                // Paths that were estimated from the records are estimated from them again.
                if !matches!(row.origin, GraphOrigin::Counts | GraphOrigin::SamplesAlone) {
                    origin = Some(row.origin);
                    nodes.push(StackNode::of(binary_id.clone(), &row));
                }
            },
        )?;
        nodes.par_sort_unstable_by_key(|node| node.stack_id);
        let mut by_thread: FxHashMap<i64, Vec<(ThreadId, i64)>> = FxHashMap::default();
        tables.for_each(Wanted::of::<ThreadStackRow>(), |_, row: ThreadStackRow| {
            by_thread
                .entry(row.stack_id)
                .or_default()
                .push(((row.pid as u32, row.tid as u32), row.self_cost));
        })?;

        // By `stack_id`. What was sampled without a stack gets no frame.
        let mut frames: Vec<Option<u32>> = Vec::with_capacity(nodes.len());
        for (position, node) in (0..).zip(nodes) {
            if node.stack_id != position
                || node
                    .parent_id
                    .is_some_and(|parent| !(0..position).contains(&parent))
            {
                return Err(tables.damage("`stacks` is not a whole tree"));
            }
            let parent = node.parent_id.map(|parent| frames[parent as usize]);
            if parent == Some(None) || node.label == Some(NO_STACK) {
                frames.push(None);
                continue;
            }

            let space = self.space_of(&node.binary_id, spaces);
            let (place, label) = match (node.address, node.label) {
                (Some(address), _) => (Some((space, address.0)), None),
                (None, Some(CUT_STACK)) => (None, None),
                (None, None | Some(IDLE | QUEUE)) => (None, node.label.map(str::to_owned)),
                (None, label) => (Some((space, NOWHERE)), label.map(str::to_owned)),
            };
            let own = (node.self_cost > 0).then_some((NO_THREAD, node.self_cost));
            let costs = by_thread
                .remove(&node.stack_id)
                .unwrap_or_else(|| Vec::from_iter(own));
            frames.push(Some(self.frames.len() as u32));
            self.frames.push((parent.flatten(), place, label, costs));
        }
        let origin = origin.filter(|_| !self.frames.is_empty());
        self.origin = origin.map(|origin| origin.label().to_owned());
        Ok(frames)
    }
}

impl<'a> StackNode<'a> {
    fn of(binary_id: Arc<str>, row: &StackRow<'a>) -> Self {
        // A call from an unknown instruction keeps its function, by that function's first.
        let start = row.function_address.filter(|_| row.label.is_none());
        Self {
            binary_id,
            stack_id: row.stack_id,
            parent_id: row.parent_id,
            address: row.address.or(start),
            label: row.label,
            self_cost: row.self_cost,
        }
    }
}

impl FolderReader {
    fn open(path: &Path) -> Result<Self> {
        Ok(Self {
            folder: Folder::open(path)?,
            reader: RowReader::default(),
        })
    }

    fn require<R: Row>(&self) -> Result<TableFile> {
        self.folder.file(R::declaration().name)
    }

    /// A table that the run was not asked for has no rows.
    fn for_each<'r, R: ReadRow<'r>>(
        &'r self,
        wanted: Wanted,
        on_row: impl FnMut(&Arc<str>, R),
    ) -> Result<()> {
        if !self.folder.has_table(wanted.table) {
            return Ok(());
        }
        self.reader.for_each(
            &self.folder.source(wanted.table)?,
            &wanted,
            RowFilter::default(),
            on_row,
        )
    }

    fn damage(&self, how: &str) -> Error {
        Error::in_file(
            &self.folder.path,
            format_args!("its table is damaged: {how}"),
            "analyse again",
        )
    }
}
