//! What a table of records needs beside it to be a whole recording: the paths of its binaries, its
//! stacks, threads and timeline, and its notes.
//!
//! An output folder has all that in its other tables. A merged table is one file, and has it in its
//! metadata. Whatever filters or sums the rows drops that, so it never describes other rows.

mod folder;
mod timeline;

use std::collections::BTreeMap;

use dynoscope_schemas::{AddressSpace, GraphOrigin};
use serde::{Deserialize, Serialize};

pub(super) use self::folder::notes_of;
use self::timeline::StoredEntries;
use super::model::paths::{Misses, RecordedPaths, RecordedThread, StackFrame, ThreadId};
use super::model::timeline::{Entry, Spot};
use super::model::{Location, Object, RecordCounts, Recording, Spaces};
use super::notes::{Doubt, RecordingNotes};
use crate::core::Diagnostic;

/// The key of a merged table's metadata, whose value is a [`StoredRecording`] as JSON.
pub const METADATA_KEY: &str = "dynoscope.recording";

#[derive(Default, Serialize, Deserialize)]
pub struct StoredRecording {
    /// By `binary_id`.
    paths: BTreeMap<String, String>,
    /// The `binary_id` and the kind of address of each space that a frame is in.
    spaces: Vec<(String, String)>,
    /// A parent comes before its children.
    frames: Vec<StoredFrame>,
    /// What the frames come from, unless they are sampled stacks.
    origin: Option<String>,
    threads: Vec<StoredThread>,
    /// A space, an address, and its misses at the first and the last level.
    #[serde(default)]
    misses: Vec<(u32, u64, i64, i64)>,
    /// Its spots are positions in `frames`, or in `places`.
    #[serde(default)]
    timeline: StoredEntries,
    /// A space and an address.
    #[serde(default)]
    places: Vec<(u32, u64)>,
    #[serde(default)]
    has_waits: bool,
    notes: RecordingNotes,
}

/// Its parent, its space and address, its label, and each thread's cost in it. A frame with neither
/// a space nor a label is the root of the stacks that end early.
type StoredFrame = (
    Option<u32>,
    Option<(u32, u64)>,
    Option<String>,
    Vec<(ThreadId, i64)>,
);

#[derive(Serialize, Deserialize)]
struct StoredThread {
    id: ThreadId,
    name: Option<String>,
    samples: i64,
    cost: i64,
}

impl StoredRecording {
    /// `notes` has no doubts yet, which follow from the `diagnostics`.
    pub fn new(
        spaces: &Spaces,
        paths: &RecordedPaths,
        mut notes: RecordingNotes,
        diagnostics: &[Diagnostic],
    ) -> Self {
        notes.doubts.extend(
            diagnostics
                .iter()
                .filter_map(|one| Doubt::new(one.severity, one.code, &one.message)),
        );
        let mut stored = Self {
            notes,
            origin: paths.origin.map(|origin| origin.label().to_owned()),
            timeline: StoredEntries(paths.timeline.entries().to_vec()),
            places: paths
                .timeline
                .places
                .iter()
                .map(|place| (place.key.space, place.key.offset))
                .collect(),
            has_waits: paths.timeline.has_waits,
            ..Self::default()
        };
        for id in 0..spaces.all().len() as u32 {
            let object = spaces.as_object(id);
            let binary_id = object.map(Object::binary_id).unwrap_or_default();
            let addresses = object.map_or(AddressSpace::Link, |object| object.addresses);
            if let Some(object) = object.filter(|object| !object.path.is_empty()) {
                stored.paths.insert(binary_id.clone(), object.path.clone());
            }
            stored
                .spaces
                .push((binary_id, addresses.label().to_owned()));
        }

        for node in paths.stacks.iter() {
            let location = node.key.location;
            let place =
                (location != Location::OUTSIDE).then_some((location.space, location.offset));
            let label = node.key.label.as_deref().map(str::to_owned);
            stored
                .frames
                .push((node.parent, place, label, node.value.iter().collect()));
        }
        for (location, misses) in &paths.misses {
            stored.misses.push((
                location.space,
                location.offset,
                misses.first_level,
                misses.last_level,
            ));
        }
        for (id, thread) in &paths.threads {
            let RecordCounts { count, cost, .. } = thread.samples;
            stored.threads.push(StoredThread {
                id: *id,
                name: thread.name.clone(),
                samples: count,
                cost,
            });
        }
        stored
    }

    /// The space of a `binary_id`.
    pub(super) fn space_in(
        &self,
        spaces: &mut Spaces,
        binary_id: &str,
        addresses: AddressSpace,
    ) -> u32 {
        match binary_id.strip_prefix(Object::PATH_PREFIX) {
            Some(path) => spaces.object(path, None, addresses),
            None => {
                let path = self.paths.get(binary_id).map_or("", String::as_str);
                spaces.object(path, Some(binary_id.to_owned()), addresses)
            }
        }
    }

    /// `None` if the frames make no tree, or name a space that there is not.
    pub(super) fn add_to(self, recording: &mut Recording) -> Option<()> {
        let mut ids: Vec<u32> = Vec::with_capacity(self.frames.len());
        let mut space_ids = BTreeMap::new();
        let mut locate = |space: u32, offset: u64| {
            let (binary_id, addresses) = self.spaces.get(space as usize)?;
            let addresses = AddressSpace::from_label(addresses)?;
            let intern = || match binary_id.as_str() {
                "" => Location::link(0).space,
                _ => self.space_in(&mut recording.spaces, binary_id, addresses),
            };
            Some(Location {
                space: *space_ids.entry(space).or_insert_with(intern),
                offset,
            })
        };
        for &(space, offset, first_level, last_level) in &self.misses {
            recording.paths.misses.push((
                locate(space, offset)?,
                Misses {
                    first_level,
                    last_level,
                },
            ));
        }
        for (parent, place, label, costs) in &self.frames {
            let location = match *place {
                Some((space, offset)) => locate(space, offset)?,
                None => Location::OUTSIDE,
            };
            let parent = match parent {
                Some(parent) => Some(*ids.get(*parent as usize)?),
                None => None,
            };

            let stacks = &mut recording.paths.stacks;
            let id = stacks.child(
                parent,
                StackFrame {
                    location,
                    label: label.as_deref().map(Into::into),
                },
            );
            costs
                .iter()
                .for_each(|(thread, cost)| stacks.value_mut(id).add(*thread, *cost));
            ids.push(id);
        }

        let timeline = &mut recording.paths.timeline;
        timeline.has_waits = self.has_waits;
        let mut spots = Vec::with_capacity(self.places.len());
        for (space, offset) in &self.places {
            spots.push(timeline.spot_at(locate(*space, *offset)?));
        }
        for entry in self.timeline.0.iter().filter(|entry| entry.amount >= 0) {
            let spot = match entry.spot {
                Spot::Stack(frame) => Spot::Stack(*ids.get(frame as usize)?),
                Spot::Wait(frame) => Spot::Wait(*ids.get(frame as usize)?),
                Spot::Alone(place) => *spots.get(place as usize)?,
            };
            timeline.add(Entry { spot, ..*entry });
        }

        for thread in self.threads {
            let samples = RecordCounts {
                count: thread.samples,
                mispredicts: 0,
                cost: thread.cost,
            };
            recording.paths.threads.insert(
                thread.id,
                RecordedThread {
                    name: thread.name,
                    samples,
                },
            );
        }
        recording.paths.origin = self.origin.as_deref().and_then(GraphOrigin::from_label);
        recording.source.ending = self.notes.ending;
        recording.notes = self.notes;
        Some(())
    }
}
