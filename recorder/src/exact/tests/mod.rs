//! Random machine code does the same when it is counted as when it is single-stepped.
//!
//! One round of a program is stepped. Many rounds are recorded, while a timer's signal lands
//! anywhere in the translated code. Each context that its handler sees must be a state that
//! stepping went through.

mod generate;
mod stepping;

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::ops::Range;
use std::path::Path;
use std::process::Command;

use self::generate::{DATA_BYTES, FUNCTIONS, Generator, STATUS_FLAGS};
use self::stepping::{Event, FLAGS, RIP, State, Stepped, Tally, step_through};
use super::{FunctionPart, Host, Notice, Options, Role, record};
use crate::counts::{Counts, Place};

const PROGRAMS: u64 = 12;

// A page each for the rounds, the alarm's handler, the other handlers, and each function.
const PAGE: u64 = 4096;
const CODE: u64 = 0x1000_0000;
const ALARM_HANDLER: u64 = CODE + PAGE;
const RUN_IN_EACH_ROUND: Range<u64> = CODE + 2 * PAGE..GENERATED.end;
const GENERATED: Range<u64> = CODE + 3 * PAGE..CODE + (3 + FUNCTIONS as u64) * PAGE;

struct PagesAsFunctions {
    knows_functions: bool,
}

impl Host for PagesAsFunctions {
    fn should_count(&mut self, _: &Path) -> bool {
        true
    }

    fn checks_for_leaks(&mut self, _: &Path) -> bool {
        false
    }

    fn open(&mut self, _: &Path) -> Option<usize> {
        Some(0)
    }

    fn function_at(&self, _: usize, offset: u64) -> Option<FunctionPart> {
        let entry = offset / PAGE * PAGE;
        self.knows_functions.then_some(FunctionPart {
            extent: entry..entry + PAGE,
            entry,
            role: Role::Ordinary,
            is_wanted: false,
        })
    }

    fn has_given_up(&self) -> bool {
        false
    }

    fn notify(&mut self, _: Notice) {}
}

/// What `frame.s` writes.
struct Output {
    data_and_registers: Vec<u64>,
    alarms: Vec<State>,
}

#[test]
fn random_code_with_faults_and_signals_runs_and_counts_as_when_stepped() {
    let folder = tempfile::tempdir().unwrap();
    let mut checked_alarms = 0;
    let mut signals = 0;
    for seed in 0..PROGRAMS {
        let (stepped, alarms) = check_program(seed, folder.path());
        signals += stepped.signals;
        checked_alarms += check_alarms(seed, &stepped, &alarms);
    }
    assert!(
        signals > 100 && checked_alarms > 10,
        "{signals} signals, {checked_alarms} alarms"
    );
}

fn check_program(seed: u64, folder: &Path) -> (Stepped, Vec<State>) {
    let has_faults = seed & 1 == 0;
    let keeps_paths = seed & 2 == 0;
    let knows_functions = !seed.is_multiple_of(3);
    let rounds = if has_faults { 5 } else { 2000 };
    let program = folder.join("program");
    assemble(&Generator::program(seed, has_faults, rounds), &program);

    let output = folder.join("output");
    let command = |arguments: &[&str]| {
        let mut command = Command::new(&program);
        command
            .args(arguments)
            .stdout(File::create(&output).unwrap());
        command
    };
    let stepped = step_through(command(&[]));
    let expected = read_output(&output);
    let options = Options {
        keeps_paths,
        ..Options::default()
    };
    let host = &mut PagesAsFunctions { knows_functions };
    let recorded = record(command(&["many rounds"]), options, host).unwrap();
    let actual = read_output(&output);

    assert!(
        recorded.status.success(),
        "seed {seed}: {}",
        recorded.status
    );
    assert_eq!(
        actual.data_and_registers, expected.data_and_registers,
        "seed {seed}"
    );
    let counted = tally_of(&recorded.counts, &program);
    let handled = counted.get(&Event::Execution(ALARM_HANDLER));
    assert_eq!(
        handled.copied().unwrap_or(0),
        actual.alarms.len() as u64,
        "seed {seed}"
    );
    let ours = of_rounds(&counted, 1, &stepped);
    let theirs = of_rounds(&stepped.tally, rounds, &stepped);
    let (only_ours, only_theirs) = (&ours - &theirs, &theirs - &ours);
    assert!(
        ours == theirs,
        "seed {seed}: counted {only_ours:x?}, stepped {only_theirs:x?}"
    );
    if keeps_paths {
        let Counts {
            paths,
            instructions,
            ..
        } = &recorded.counts;
        let costs = instructions
            .iter()
            .map(|one| one.executions + one.repetitions);
        assert_eq!(
            paths.iter().map(|path| path.cost).sum::<u64>(),
            costs.sum(),
            "seed {seed}"
        );
    }
    (stepped, actual.alarms)
}

/// Returns how many it could check. A processor may stop a `rep` where a step does not.
fn check_alarms(seed: u64, stepped: &Stepped, alarms: &[State]) -> usize {
    let mut checked = 0;
    for mut state in alarms.iter().copied() {
        state[FLAGS] &= STATUS_FLAGS;
        assert!(
            state[RIP] < GENERATED.end,
            "seed {seed}: {state:x?} is not in the program"
        );
        if GENERATED.contains(&state[RIP]) && !stepped.repeating.contains(&state[RIP]) {
            assert!(
                stepped.states.contains(&state),
                "seed {seed}: {state:x?} never was"
            );
            checked += 1;
        }
    }
    checked
}

fn assemble(text: &str, program: &Path) {
    let source = program.with_extension("s");
    fs::write(&source, text).unwrap();
    let mut compiler = Command::new("cc");
    compiler.args([
        "-nostdlib",
        "-static",
        "-no-pie",
        &format!("-Wl,-Ttext={CODE:#x}"),
    ]);
    let status = compiler
        .arg(source)
        .arg("-o")
        .arg(program)
        .status()
        .unwrap();
    assert!(status.success());
}

fn read_output(path: &Path) -> Output {
    let bytes = fs::read(path).unwrap();
    let words: Vec<u64> = bytes
        .as_chunks()
        .0
        .iter()
        .map(|word| u64::from_le_bytes(*word))
        .collect();
    let (data_and_registers, rest) = words.split_at(DATA_BYTES / 8 + 16);
    Output {
        data_and_registers: data_and_registers.to_vec(),
        alarms: rest[1..].as_chunks().0[..rest[0] as usize].to_vec(),
    }
}

fn tally_of(counts: &Counts, program: &Path) -> Tally {
    const MARK: &[u8] = b"start of code";

    let file = fs::read(program).unwrap();
    let start = file
        .windows(MARK.len())
        .position(|bytes| bytes == MARK)
        .unwrap();
    let address = |place: Place| place.offset() + CODE - start as u64;

    let mut tally = Tally::new();
    for executed in &counts.instructions {
        tally.insert(
            Event::Execution(address(executed.place)),
            executed.executions,
        );
        tally.insert(
            Event::Repetition(address(executed.place)),
            executed.repetitions,
        );
    }
    for branch in &counts.branches {
        tally.insert(
            Event::Branch(address(branch.from), address(branch.to)),
            branch.count,
        );
    }
    tally
}

/// The counts that are the same in each round, times `factor`.
fn of_rounds(tally: &Tally, factor: u64, stepped: &Stepped) -> BTreeSet<(Event, u64)> {
    let is_compared = |event: &Event| match event {
        Event::Execution(address) | Event::Repetition(address) => {
            RUN_IN_EACH_ROUND.contains(address)
        }
        Event::Branch(from, to) => {
            RUN_IN_EACH_ROUND.contains(from)
                && RUN_IN_EACH_ROUND.contains(to)
                && !stepped.returns.contains(from)
        }
    };
    let compared = tally
        .iter()
        .filter(|(event, count)| is_compared(event) && **count > 0);
    compared
        .map(|(event, count)| (*event, count * factor))
        .collect()
}
