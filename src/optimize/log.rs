//! Keeps what a build or a workload prints, to show it if that fails.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::ExitStatus;

use anyhow::{Error, anyhow};

use crate::render::shortened;

const SHOWN_LINES: usize = 20;
const SHOWN_WIDTH: usize = 400;

/// An error that says how a command ended, with the last lines of its log.
pub fn failure(command: &str, status: ExitStatus, log: &Path) -> Error {
    let lines = last_lines(log);
    if lines.is_empty() {
        return anyhow!("`{command}` ended with {status}");
    }
    anyhow!(
        "`{command}` ended with {status}, after:\n{}",
        lines.join("\n")
    )
}

fn last_lines(log: &Path) -> Vec<String> {
    let Ok(file) = File::open(log) else {
        return Vec::new();
    };
    let mut last = VecDeque::new();
    for line in BufReader::new(file).split(b'\n').map_while(Result::ok) {
        if last.len() == SHOWN_LINES {
            last.pop_front();
        }
        last.push_back(shortened(&String::from_utf8_lossy(&line), SHOWN_WIDTH));
    }
    last.into()
}
