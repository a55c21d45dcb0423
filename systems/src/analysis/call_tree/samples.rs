//! The `samples` table.

use std::collections::BTreeMap;

use bevy_ecs::prelude::*;
use dynoscope_schemas::Address;
use dynoscope_schemas::tables::SampleRow;
use rayon::prelude::*;

use super::CallTree;
use crate::profile::model::timeline::{Entry, NO_THREAD, NO_TIME, Spot, Timeline};
use crate::resolve::BoundProfile;
use crate::resolve::records::RunInputs;
use crate::tables::{BATCH_ROWS, Tables};

struct RowMaker<'a> {
    tree: &'a CallTree,
    bound: &'a BoundProfile,
    timeline: &'a Timeline,
}

pub fn write_samples(inputs: Res<RunInputs>, tree: Res<CallTree>, tables: Res<Tables>) {
    let bound = &*inputs.bound;
    let timeline = &bound.profile.paths.timeline;
    let maker = RowMaker {
        tree: &tree,
        bound,
        timeline,
    };

    let mut by_space: BTreeMap<Option<u32>, Vec<&Entry>> = BTreeMap::new();
    for entry in timeline.entries() {
        let space = match entry.spot {
            Spot::Alone(place) => Some(timeline.places[place as usize].key.space),
            // Paths that are estimated have no node for a stack.
            _ if maker.node_of(entry).is_none() => continue,
            _ => None,
        };
        by_space.entry(space).or_default().push(entry);
    }
    for (space, mut entries) in by_space {
        // The entries come in the order in which the cores read them.
        entries.par_sort_unstable_by(|left, right| {
            let rest = |entry| (maker.node_of(entry), maker.address_of(entry), entry.amount);
            let order = (left.time, left.thread).cmp(&(right.time, right.thread));
            order.then_with(|| rest(left).cmp(&rest(right)))
        });
        let identity = space.and_then(|space| bound.identity(space));
        let of_binary = identity.map(|(binary_id, _)| tables.of_binary(&binary_id));
        let batches: Vec<_> = entries.chunks(BATCH_ROWS).collect();
        of_binary
            .as_ref()
            .unwrap_or(&tables)
            .write_batches(&batches, |batch, rows| {
                rows.reserve(batch.len());
                batch.iter().for_each(|entry| rows.push(&maker.row(entry)));
            });
    }
}

impl RowMaker<'_> {
    fn row(&self, entry: &Entry) -> SampleRow {
        let thread = Some(entry.thread).filter(|thread| *thread != NO_THREAD);
        let (cost, wait) = match entry.spot {
            Spot::Wait(_) => (0, entry.amount),
            _ => (entry.amount, 0),
        };
        SampleRow {
            time: (entry.time != NO_TIME).then_some(entry.time as i64),
            pid: thread.map(|(pid, _)| pid.into()),
            tid: thread.map(|(_, tid)| tid.into()),
            stack_id: self.node_of(entry).map(i64::from),
            address: self.address_of(entry),
            samples: entry.samples.into(),
            cost,
            wait: self.timeline.has_waits.then_some(wait),
        }
    }

    fn node_of(&self, entry: &Entry) -> Option<u32> {
        match entry.spot {
            Spot::Stack(stack) | Spot::Wait(stack) => *self.tree.stack_nodes.get(stack as usize)?,
            Spot::Alone(_) => None,
        }
    }

    fn address_of(&self, entry: &Entry) -> Option<Address> {
        let Spot::Alone(place) = entry.spot else {
            return None;
        };
        let location = self.timeline.places[place as usize].key;
        self.bound
            .owner(location.space)
            .map(|_| Address(location.offset))
    }
}
