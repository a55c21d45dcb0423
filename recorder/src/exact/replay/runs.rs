//! The runs of one cache, which the words of its threads' logs stand for.

use std::sync::Arc;

use iced_x86::Instruction;
use rustc_hash::FxHashMap;

use super::event::{Ending, Event, MOST_RUNS};
use crate::exact::Place;
use crate::exact::code::Function;

/// Consecutive instructions, from a label to where control left them.
#[derive(Clone, Copy, Debug)]
pub struct Run {
    pub start: Place,
    /// Where its last instruction branched to directly, or that instruction if it repeats.
    pub target: Place,
    /// The low half of its first instruction's address.
    pub address: u32,
    /// Positions in the book.
    pub function: u32,
    pub first_instruction: u32,
    /// How far its last instruction lies from its first.
    pub last_offset: u16,
    pub instructions: u8,
    pub ending: Ending,
}

/// What the lanes read while the tracer adds to it.
#[derive(Default)]
pub struct RunTable {
    pub(super) runs: boxcar::Vec<Run>,
    functions: boxcar::Vec<Function>,
}

#[derive(Default)]
pub struct RunBook {
    pub(super) table: Arc<RunTable>,
    /// In bytes, of each instruction that was translated.
    pub(super) lengths: Vec<u8>,
    latest_function: Option<(Function, u32)>,
    /// The runs that were left midway, by their start, first instruction, length and ending.
    unfinished: FxHashMap<(Place, u32, u8, bool), Event>,
}

impl Run {
    pub(super) fn last_place(&self) -> Place {
        self.start.after(self.last_offset.into())
    }
}

impl RunTable {
    pub(super) fn function_of(&self, run: &Run) -> Function {
        self.functions[run.function as usize]
    }
}

impl RunBook {
    pub fn is_nearly_full(&self) -> bool {
        self.table.runs.count() > MOST_RUNS - MOST_RUNS / 8
    }

    /// A run with no instructions yet.
    pub fn begin(&mut self, address: u64, start: Place, function: Function) -> Run {
        let number = match self.latest_function {
            Some((latest, number)) if latest == function => number,
            _ => self.table.functions.push(function) as u32,
        };
        self.latest_function = Some((function, number));
        Run {
            start,
            target: Place::NOWHERE,
            address: address as u32,
            function: number,
            first_instruction: self.lengths.len() as u32,
            last_offset: 0,
            instructions: 0,
            ending: Ending::Plain,
        }
    }

    /// The run must be the one that was begun last.
    pub fn extend(&mut self, run: &mut Run, instruction: &Instruction) {
        run.last_offset = (instruction.ip() as u32).wrapping_sub(run.address) as u16;
        run.instructions += 1;
        self.lengths.push(instruction.len() as u8);
    }

    pub fn add(&mut self, run: Run) -> Event {
        Event::new(self.table.runs.push(run), run.instructions, run.ending)
    }

    /// An empty run, which only says where control has arrived.
    pub fn arrival_at(&mut self, address: u64, place: Place, function: Function) -> Event {
        let key = (place, 0, 0, false);
        if let Some(event) = self.unfinished.get(&key) {
            return *event;
        }
        let run = self.begin(address, place, function);
        let event = self.add(run);
        self.unfinished.insert(key, event);
        event
    }

    /// The part of a run that lies before `address`. It ends in the run's own `rep`, if asked.
    /// `None` if there is no such run.
    pub fn part_before(&mut self, whole: Event, address: u64, has_repeated: bool) -> Option<Event> {
        let mut run = *self.table.runs.get(whole.run())?;
        let size = (address as u32).wrapping_sub(run.address);
        let mut lengths = self.lengths[run.first_instruction as usize..].iter();
        let mut passed = 0;
        run.instructions = 0;
        while passed < size {
            run.last_offset = passed as u16;
            run.instructions = run.instructions.checked_add(1)?;
            passed += u32::from(*lengths.next()?);
        }
        if !has_repeated {
            run.target = Place::NOWHERE;
            run.ending = Ending::Plain;
        }

        let key = (
            run.start,
            run.first_instruction + 1,
            run.instructions,
            has_repeated,
        );
        if let Some(event) = self.unfinished.get(&key) {
            return Some(*event);
        }
        let event = self.add(run);
        self.unfinished.insert(key, event);
        Some(event)
    }
}
