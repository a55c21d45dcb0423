//! Makes a recording of what has been read, once the sampling is over.

use std::mem;

use dynoscope_recorder::sample::Times;
use dynoscope_schemas::{AddressSpace, FileOffset, RuntimeAddress};
use rayon::prelude::*;
use rustc_hash::FxHashMap;

use super::processes::Processes;
use super::{LiveReader, MOST_NODES, idle, unnamed};
use crate::binary::Binary;
use crate::core::Diagnostic;
use crate::profile::model::paths::{IDLE, RecordedPaths, StackFrame};
use crate::profile::model::timeline::{NO_THREAD, NO_TIME, Spot};
use crate::profile::model::{Location, Object, Recording, Space, Spaces, saturate};
use crate::profile::{KERNEL_AS_ROW, OwnRecording, TOO_MANY_PATHS};

/// Less of the CPU time than this may be missing from the samples, or be lost, without a word.
const NOTABLE_SHARE: f64 = 0.02;
/// Bursts may miss this much by chance.
const NOISE_OF_BURSTS: f64 = 0.2;

/// Turns the locations of the running program into those of the recording.
struct Placer<'a> {
    processes: &'a Processes,
    /// By the space that it had while the program ran.
    binaries: &'a [Option<Binary>],
    new_spaces: Vec<u32>,
    /// By space, the process whose generated code it stands for.
    generators: FxHashMap<u32, u32>,
}

impl LiveReader {
    pub fn finish(mut self, times: &Times) -> OwnRecording {
        let mut recording = Recording::default();
        recording.source.event = Some(self.event_name.clone());
        recording.source.period = self.totals.mean_period().or(self.period);
        if self.covers_cpu_time {
            self.account_for_the_rest(times);
        }
        recording.diagnostics = self.warnings();
        if self.is_blind_to_kernel {
            let message = "this user may not sample the kernel, so its time is one row";
            recording
                .diagnostics
                .push(Diagnostic::note(KERNEL_AS_ROW, message));
        }

        let binaries = self.open_binaries();
        self.decide_waits(&binaries);
        self.totals.store_in(&mut recording, &self.names.finish());
        if let Some(rest) = recording.paths.threads.get_mut(&NO_THREAD) {
            rest.name = Some("[no thread]".to_owned());
        }

        let placer = Placer::new(&self.processes, &binaries, &mut recording.spaces);
        for record in &mut recording.records {
            record.relocate(|location| placer.place(location));
        }
        let paths = mem::take(&mut recording.paths);
        recording.paths.absorb_frames(
            paths,
            |location| placer.place(location),
            |frame| placer.name(frame),
        );

        let files: Vec<Binary> = binaries.into_iter().flatten().collect();
        let generated = recording
            .spaces
            .object(Object::ANONYMOUS, None, AddressSpace::Runtime);
        let warning = unnamed::warning(&recording.paths.stacks, generated, &files);
        recording.diagnostics.extend(warning);
        OwnRecording::new(recording, files)
    }

    /// A thread's last moments have no sample, and a short thread may have none at all.
    fn account_for_the_rest(&mut self, times: &Times) {
        let whole = saturate(times.user + times.system);
        let in_kernel = saturate(times.system) - self.kernel_time;
        if self.is_blind_to_kernel && in_kernel > 0 {
            self.add_to_row(
                self.processes.maps.kernel_space,
                NO_THREAD,
                NO_TIME,
                in_kernel,
            );
        }
        let rest = whole - self.totals.cost();
        let noise = if self.is_thinned {
            NOISE_OF_BURSTS
        } else {
            NOTABLE_SHARE
        };
        if rest as f64 > noise * whole as f64 {
            let spaces = &mut self.processes.spaces;
            let space = spaces.object(Object::NOT_SAMPLED, None, AddressSpace::Runtime);
            self.processes.files.add_new(spaces, |_| None);
            self.add_to_row(space, NO_THREAD, NO_TIME, rest);
        }
    }

    fn warnings(&self) -> Vec<Diagnostic> {
        let mut warnings = Vec::new();
        let is_notable = |part: u64, whole: u64| part as f64 > NOTABLE_SHARE * whole as f64;
        if is_notable(
            self.losses.lost() + self.losses.throttles,
            self.totals.samples,
        ) {
            for (code, cause) in self.losses.describe(self.totals.samples) {
                let message =
                    format!("{cause}; record with a lower --frequency, or with --no-stacks");
                warnings.push(Diagnostic::warning(code, message));
            }
        }
        if self.has_too_many_paths {
            let message = format!(
                "the stacks have over {MOST_NODES} frames in all, so later new ones keep only their innermost; \
                 record a shorter time, or with a lower --frequency"
            );
            warnings.push(Diagnostic::warning(TOO_MANY_PATHS, message));
        }
        warnings
    }

    /// By space, those that a sample or a stack is in.
    fn open_binaries(&self) -> Vec<Option<Binary>> {
        let mut is_used = vec![false; self.processes.spaces.all().len()];
        let on_stacks = [&self.totals.paths, &self.undecided]
            .into_iter()
            .flat_map(RecordedPaths::stack_locations);
        for space in on_stacks
            .map(|location| location.space)
            .chain(self.totals.spaces())
        {
            is_used[space as usize] = true;
        }

        let (files, binaries) = (&self.processes.files, &self.binaries);
        let open = |(space, is_used): (usize, bool)| {
            let input = files.held(space as u32).filter(|_| is_used)?;
            binaries.take(space as u32, input)
        };
        is_used.into_par_iter().enumerate().map(open).collect()
    }

    fn decide_waits(&mut self, binaries: &[Option<Binary>]) {
        let RecordedPaths {
            stacks, timeline, ..
        } = mem::take(&mut self.undecided);
        let name_at = |location: Location| {
            let binary = binaries[location.space as usize].as_ref()?;
            let function = binary.function_at(binary.link_address(FileOffset(location.offset))?)?;
            Some(binary.demangled(function.owner))
        };

        let mut new_ids = vec![0; stacks.len()];
        let mut is_waited_in = vec![false; stacks.len()];
        for entry in timeline.entries() {
            if let Spot::Wait(id) = entry.spot {
                is_waited_in[id as usize] = true;
            }
        }
        for id in (0..stacks.len()).filter(|id| is_waited_in[*id]) {
            let mut frames: Vec<StackFrame> = stacks
                .path_up(id as u32)
                .map(|node| node.key.clone())
                .collect();
            let innermost = frames.iter().take(idle::FRAMES_TO_SLEEP);
            let names: Vec<_> = innermost.map(|frame| name_at(frame.location)).collect();
            if idle::is_idle(&names) {
                frames.pop_if(|root| *root == StackFrame::CUT);
                frames.push(StackFrame::root(IDLE));
            }
            frames.reverse();
            new_ids[id] = self.node_of(frames);
        }
        self.totals
            .paths
            .timeline
            .absorb(timeline, &new_ids, |location| location);
    }
}

impl<'a> Placer<'a> {
    fn new(processes: &'a Processes, binaries: &'a [Option<Binary>], spaces: &mut Spaces) -> Self {
        let new_space = |(space, binary): (&Space, &Option<Binary>)| match (space, binary) {
            (_, Some(binary)) => {
                let id = Some(binary.id().to_owned());
                spaces.object(&binary.path().to_string_lossy(), id, AddressSpace::Link)
            }
            (Space::Object(object), None) if object.addresses == AddressSpace::Runtime => {
                spaces.object(&object.path, None, object.addresses)
            }
            _ => spaces.intern(space.clone()),
        };
        Self {
            new_spaces: processes
                .spaces
                .all()
                .iter()
                .zip(binaries)
                .map(new_space)
                .collect(),
            generators: processes
                .generated
                .iter()
                .map(|(pid, space)| (*space, *pid))
                .collect(),
            processes,
            binaries,
        }
    }

    fn place(&self, location: Location) -> Location {
        let offset = match &self.binaries[location.space as usize] {
            Some(binary) => binary
                .link_address(FileOffset(location.offset))
                .map_or(u64::MAX, |address| address.0),
            None => location.offset,
        };
        Location {
            space: self.new_spaces[location.space as usize],
            offset,
        }
    }

    fn name(&self, frame: StackFrame) -> StackFrame {
        let Processes { labels, maps, .. } = self.processes;
        let Location { space, offset } = frame.location;
        let label = match self.generators.get(&space) {
            Some(pid) => labels.of_generated(maps.lineage(*pid), RuntimeAddress(offset)),
            None if space == maps.kernel_space => labels.of_kernel(RuntimeAddress(offset)),
            None => frame.label,
        };
        StackFrame {
            location: self.place(frame.location),
            label,
        }
    }
}
