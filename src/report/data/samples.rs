//! The samples, from which `page/part.js` sums the figures of a thread or a stretch of time.
//!
//! A *cell* is what one thread spent at one spot in one slice of time. A *spot* is a node of the call
//! tree, or an address that was sampled without a stack. Its *charge* names the figures that it
//! counts for.

use std::sync::Arc;

use anyhow::Result;
use dynoscope_schemas::Address;
use rustc_hash::FxHashMap;
use serde::Serialize;

use super::names::NameIndex;
use super::paths::Tree;
use super::run::Run;
use crate::answers::charges::{Charge, WaitKind, charges, plain_names};
use crate::answers::paths::flames::Flames;
use crate::answers::timeline::{Cell, Slices, Spent, ThreadId, Timeline};
use crate::report::payload::{self, Hex};

/// Time is cut into ever fewer slices until the samples fit, and at last into none.
const SLICE_COUNTS: [i64; 4] = [1000, 200, 50, 10];

/// More would make the page slow to open and to filter.
const MOST_CELLS: usize = 600_000;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct PageSamples<'a> {
    /// `None` if time is not told.
    slices: Option<PageSlices>,
    /// Whether there would be more slices, given room.
    is_coarsened: bool,
    counts_samples: bool,
    cells: PageCells,
    spots: &'a PageSpots,
}

#[derive(Serialize)]
struct PageSlices {
    /// In nanoseconds.
    width: i64,
    first: i64,
    end: i64,
}

/// As columns, which compress better than rows.
#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct PageCells {
    /// Each thread, with the end of its cells.
    threads: Vec<(ThreadId, usize)>,
    /// Each cell's spot, less that of the cell before.
    spot_steps: Vec<i64>,
    slices: Vec<Option<i64>>,
    samples: Vec<i64>,
    costs: Vec<i64>,
    waits: Vec<i64>,
}

/// As columns too.
#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct PageSpots {
    /// Otherwise some samples have none, and what callers pay cannot be summed.
    have_stacks: bool,
    /// How far back each one's parent is, or 0.
    parents: Vec<u32>,
    frames: Vec<Option<u32>>,
    /// Positions in `charges`.
    charge_numbers: Vec<usize>,
    charges: Vec<PageCharge>,
    /// The short names of the library functions that lines spend their cost in.
    callees: Vec<String>,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct PageCharge {
    place: Option<usize>,
    owner: Option<usize>,
    address: Option<Hex>,
    line: Option<usize>,
    payer: Option<usize>,
    /// A position in [`PageSpots::callees`].
    spent_in: Option<usize>,
    is_outermost: bool,
    outermost_lines: Vec<usize>,
    call: Option<usize>,
    is_idle: bool,
    waits_for_cpu: bool,
}

/// `None` if the run has no such samples, or if they do not fit.
pub fn samples_element(
    run: &Run,
    tree: &Tree,
    flames: &Flames,
    room: usize,
) -> Result<Option<String>> {
    let Some(timeline) = &tree.timeline else {
        return Ok(None);
    };
    let spots = PageSpots::of(run, tree, flames, timeline);
    let mut choices = Vec::from_iter(SLICE_COUNTS.map(|count| timeline.slices(count)));
    choices.push(None);
    choices.dedup_by_key(|slices| slices.as_ref().map(|slices| slices.width));

    for (position, slices) in choices.into_iter().enumerate() {
        let Some(cells) = timeline.cells(slices.as_ref(), MOST_CELLS) else {
            continue;
        };
        let samples = PageSamples {
            slices: slices.map(PageSlices::of),
            is_coarsened: position > 0,
            counts_samples: timeline.counts_samples,
            cells: PageCells::of(&cells),
            spots: &spots,
        };
        let element = payload::element("samples", &samples)?;
        if element.len() <= room {
            return Ok(Some(element));
        }
    }
    Ok(None)
}

impl PageSlices {
    fn of(slices: Slices) -> Self {
        Self {
            width: slices.width,
            first: slices.numbers.start,
            end: slices.numbers.end,
        }
    }
}

impl PageCells {
    fn of(cells: &[(Cell, Spent)]) -> Self {
        let mut page = Self::default();
        let mut last_spot = 0;
        for of_thread in cells.chunk_by(|left, right| left.0.thread == right.0.thread) {
            for (cell, spent) in of_thread {
                page.spot_steps.push(i64::from(cell.spot) - last_spot);
                last_spot = cell.spot.into();
                page.slices.push(cell.slice);
                page.samples.push(spent.samples);
                page.costs.push(spent.cost);
                page.waits.push(spent.wait);
            }
            page.threads.push((of_thread[0].0.thread, page.costs.len()));
        }
        page
    }
}

impl PageSpots {
    fn of(run: &Run, tree: &Tree, flames: &Flames, timeline: &Timeline) -> Self {
        let mut spots = Self {
            have_stacks: timeline.lone_spots.is_empty(),
            frames: flames.by_node.clone(),
            ..Self::default()
        };
        let nodes = (0..).zip(&tree.paths.nodes);
        spots.parents.extend(
            nodes.map(|(position, node)| node.parent.map_or(0, |parent| position - parent)),
        );

        let names = plain_names(tree.paths, &run.binaries);
        let mut callees = NameIndex::default();
        let mut numbers: FxHashMap<Charge, usize> = FxHashMap::default();
        for charge in charges(tree.paths, &tree.details, &run.calls, &names) {
            let number = numbers.entry(charge).or_insert_with_key(|charge| {
                let charge = PageCharge::of_node(run, tree, charge, &mut callees);
                spots.charges.push(charge);
                spots.charges.len() - 1
            });
            spots.charge_numbers.push(*number);
        }
        spots.callees = callees.shortest();

        for (binary_id, address) in &timeline.lone_spots {
            spots.parents.push(0);
            spots.frames.push(None);
            spots.charge_numbers.push(spots.charges.len());
            let charge = PageCharge::of_lone_spot(run, binary_id, *address);
            spots.charges.push(charge);
        }
        spots
    }
}

impl PageCharge {
    fn of_node<'a>(
        run: &Run,
        tree: &Tree,
        charge: &Charge<'a>,
        callees: &mut NameIndex<'a>,
    ) -> Self {
        let site = &tree.paths.sites[charge.site as usize];
        let function = &tree.paths.functions[site.function];
        Self {
            place: run.place_of_function(function),
            owner: run.function_of(function),
            address: site.address.map(Hex),
            line: charge.line,
            payer: charge.debt.map(|debt| debt.line),
            spent_in: charge
                .debt
                .and_then(|debt| Some(callees.number_of(debt.spent_in?))),
            is_outermost: charge.is_outermost,
            outermost_lines: charge.outermost_lines.clone(),
            call: charge.call,
            is_idle: charge.wait_kind == WaitKind::Idle,
            waits_for_cpu: charge.wait_kind == WaitKind::ForCpu,
        }
    }

    fn of_lone_spot(run: &Run, binary_id: &Arc<str>, address: Option<Address>) -> Self {
        let code = run.results.binary_index(binary_id).zip(address);
        let chain = address.and_then(|address| run.chains.at(binary_id, address));
        Self {
            place: run.place_of(binary_id),
            owner: code.and_then(|(binary, address)| run.function_at(binary, address)),
            address: address.map(Hex),
            line: chain.and_then(|chain| Some(chain.first()?.line)),
            ..Self::default()
        }
    }
}
