//! Runs the `dynoscope` program and checks how it ended.

use std::process::Command;

use serde_json::Value;

use super::fixtures::fixture;

/// The exit status and output of a process that has ended.
pub struct Finished {
    /// `None` if a signal ended the process.
    pub status: Option<i32>,
    pub out: String,
    pub err: String,
}

/// Prepares a run in the fixtures' folder. `line` is split into arguments as a shell would.
pub fn command(line: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_dynoscope"));
    command
        .args(shlex::split(line).unwrap())
        .current_dir(fixture(""));
    command
}

pub fn run(line: &str) -> Finished {
    run_command(&mut command(line))
}

pub fn run_command(command: &mut Command) -> Finished {
    let output = command.output().unwrap();
    Finished {
        status: output.status.code(),
        out: String::from_utf8(output.stdout).unwrap(),
        err: String::from_utf8(output.stderr).unwrap(),
    }
}

/// Runs a command line that must succeed.
#[track_caller]
pub fn succeed(line: &str) -> Finished {
    let finished = run(line);
    assert_eq!(finished.status, Some(0), "{line}: {}", finished.err);
    finished
}

/// Runs a command line with `--json`, and parses what it prints.
#[track_caller]
pub fn json(line: &str) -> Value {
    let finished = succeed(&format!("{line} --json"));
    serde_json::from_str(&finished.out).unwrap()
}

/// Asserts that a command line exits 1 with no output, and that its error holds every phrase.
#[track_caller]
pub fn refused(line: &str, phrases: &[&str]) {
    let finished = run(line);
    assert_eq!(finished.status, Some(1), "{line}: {}", finished.err);
    assert_eq!(finished.out, "", "{line}: {}", finished.err);
    assert_mentions(&finished.err, phrases);
}

#[track_caller]
pub fn assert_mentions(text: &str, phrases: &[&str]) {
    for phrase in phrases {
        assert!(text.contains(phrase), "expected {phrase:?} in: {text}");
    }
}

/// Runs another program, which must succeed.
#[track_caller]
pub fn run_tool(program: &str, arguments: &[&str]) {
    let finished = run_command(Command::new(program).args(arguments));
    assert_eq!(finished.status, Some(0), "{program}: {}", finished.err);
}
