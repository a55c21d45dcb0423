//! Makes a profile of what dynoscope's own recorder has counted.

use std::path::Path;

use dynoscope_recorder::counts::{self, CallPath, Counts, MOST_PATHS, Place};
use dynoscope_schemas::{
    AddressSpace, Basis, FileOffset, GraphOrigin, ProfileKind, RecordKind, RuntimeAddress,
};
use rayon::prelude::*;

use super::OwnRecording;
use super::model::paths::{NO_THREAD, StackFrame, StackTree};
use super::model::{Location, Object, Record, Recording, Source, Spaces, saturate};
use super::notes::TOO_MANY_PATHS;
use super::perf::Labels;
use crate::binary::Binary;
use crate::core::Diagnostic;

/// Turns the recorder's places into locations.
struct Locator<'a> {
    objects: &'a [counts::Object],
    files: &'a [Binary],
    /// By object.
    spaces: Vec<u32>,
    labels: Labels,
}

impl OwnRecording {
    /// `files` are in the order of their numbers. Generated code is named from the maps under
    /// `sysroot`.
    pub fn of_counts(counts: &Counts, files: Vec<Binary>, sysroot: Option<&Path>) -> Self {
        let mut recording = Recording {
            source: Source {
                kind: Some(ProfileKind::Exact),
                has_mispredicts: Some(false),
                ..Source::default()
            },
            ..Recording::default()
        };
        let locator = Locator::new(&counts.objects, &files, sysroot, &mut recording.spaces);
        (recording.records, recording.paths.stacks) = rayon::join(
            || locator.records_of(counts),
            || locator.stacks_of(&counts.paths),
        );
        recording.paths.origin = (!counts.paths.is_empty()).then_some(GraphOrigin::Exact);
        if counts.has_too_many_paths {
            let message = format!(
                "the run has over {MOST_PATHS} call paths, so some callers are left out and inclusive costs may be too low; \
                 record a shorter run, or one function with --only"
            );
            recording
                .diagnostics
                .push(Diagnostic::warning(TOO_MANY_PATHS, message));
        }
        Self::new(recording, files)
    }
}

impl<'a> Locator<'a> {
    fn new(
        objects: &'a [counts::Object],
        files: &'a [Binary],
        sysroot: Option<&Path>,
        spaces: &mut Spaces,
    ) -> Self {
        let space_of = |object: &counts::Object| match object {
            counts::Object::File(number) => {
                let file = &files[*number];
                spaces.object(
                    &file.path().to_string_lossy(),
                    Some(file.id().to_owned()),
                    AddressSpace::Link,
                )
            }
            counts::Object::Named(name) => spaces.object(name, None, AddressSpace::FileOffset),
            counts::Object::Generated { .. } => {
                spaces.object(Object::ANONYMOUS, None, AddressSpace::Runtime)
            }
        };
        Self {
            spaces: objects.iter().map(space_of).collect(),
            objects,
            files,
            labels: Labels::new(sysroot, None),
        }
    }

    fn locate(&self, place: Place) -> Location {
        let Some(object) = place.object() else {
            return Location::OUTSIDE;
        };
        let offset = match self.objects[object] {
            counts::Object::File(number) => {
                let address = self.files[number].link_address(FileOffset(place.offset()));
                address.map_or(u64::MAX, |address| address.0)
            }
            _ => place.offset(),
        };
        Location {
            space: self.spaces[object],
            offset,
        }
    }

    fn records_of(&self, counts: &Counts) -> Vec<Record> {
        let instructions = counts.instructions.par_iter().map(|executed| Record {
            cost: saturate(executed.repetitions),
            ..Record::at(
                RecordKind::Instruction,
                self.locate(executed.place),
                saturate(executed.executions),
            )
        });
        let branches = counts.branches.par_iter().map(|branch| {
            Record::branch(
                self.locate(branch.from),
                self.locate(branch.to),
                saturate(branch.count),
                0,
            )
        });
        let with_basis = |record| Record {
            basis: Basis::Instructions,
            ..record
        };
        instructions.chain(branches).map(with_basis).collect()
    }

    /// A path's cost lies at its function's first instruction, and its callees hang from their calls.
    fn stacks_of(&self, paths: &[CallPath]) -> StackTree {
        let mut stacks = StackTree::with_capacity(2 * paths.len());
        // By path: the frame of the call that led to it.
        let mut calls: Vec<Option<u32>> = Vec::with_capacity(paths.len());
        for (path, has_cost) in paths.iter().zip(with_inclusive_cost(paths)) {
            let mut call = None;
            if let Some(caller) = path.caller.filter(|_| has_cost) {
                let frame = self.frame_in(paths[caller as usize].function, path.site);
                call = Some(stacks.child(calls[caller as usize], frame));
            }
            calls.push(call);
            if path.cost > 0 {
                let leaf = stacks.child(call, self.frame_in(path.function, path.function));
                stacks.value_mut(leaf).add(NO_THREAD, saturate(path.cost));
            }
        }
        stacks
    }

    fn frame_in(&self, function: Place, site: Place) -> StackFrame {
        let Some(object) = function.object() else {
            return StackFrame::CUT;
        };
        let label = match self.objects[object] {
            counts::Object::Generated { pid } => self
                .labels
                .of_generated([pid], RuntimeAddress(function.offset())),
            _ => None,
        };
        let is_known =
            site != Place::NOWHERE && matches!(self.objects[object], counts::Object::File(_));
        StackFrame {
            location: self.locate(if is_known { site } else { function }),
            label,
        }
    }
}

/// By path, whether it or any that it leads to has cost something.
fn with_inclusive_cost(paths: &[CallPath]) -> Vec<bool> {
    let mut has_cost: Vec<bool> = paths.iter().map(|path| path.cost > 0).collect();
    for (position, path) in paths.iter().enumerate().rev() {
        if let Some(caller) = path.caller {
            has_cost[caller as usize] |= has_cost[position];
        }
    }
    has_cost
}
