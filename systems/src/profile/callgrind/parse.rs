//! Reads callgrind's text, in which names and positions refer to earlier lines.

use std::collections::BTreeMap;

use dynoscope_schemas::{AddressSpace, Basis, ProfileKind, RecordKind};
use rustc_hash::{FxHashMap, FxHashSet};

use super::{EVENT, UNPLACED};
use crate::core::counts::apportion;
use crate::core::{Diagnostic, Error, Result};
use crate::profile::Recording;
use crate::profile::model::{Location, Record};
use crate::profile::text::{self, Fields, Malformed, Parsed, expected};

pub fn read(file: &[u8], recording: &mut Recording) -> Result<()> {
    let mut parser = Parser::default();
    for line in text::lines(text::trim_start(file), text::line_end(file)) {
        if let Err(malformed) = text::check_length(line).and_then(|()| parser.line(line, recording))
        {
            if parser.lacks_addresses {
                let remedy = "record again with `valgrind --tool=callgrind --dump-instr=yes --collect-jumps=yes`, \
                              or with `dynoscope record --exact`";
                return Err(Error::in_file(&recording.source.path, malformed.0, remedy));
            }
            text::reject(file, line, malformed, recording)?;
        }
    }
    let path = &recording.source.path;
    if !parser.is_complete {
        let message =
            format!("{path}: ends before its `totals:` line, so some counts may be missing");
        recording
            .diagnostics
            .push(Diagnostic::warning("cut_short", message));
    }
    if !parser.has_jumps && parser.costs.len() > 1000 {
        let message = format!(
            "{path}: holds no jumps, so edge and taken counts are guesses; record with --collect-jumps=yes"
        );
        recording
            .diagnostics
            .push(Diagnostic::warning("no_jumps", message));
    }
    parser.finish(recording);
    Ok(())
}

/// A call or jump whose source is on the next line.
struct Transfer {
    to: Location,
    count: i64,
}

#[derive(Default)]
struct Parser<'a> {
    /// Position fields after the address.
    other_positions: usize,
    has_addresses: bool,
    lacks_addresses: bool,
    instruction_column: Option<usize>,
    mispredict_columns: Vec<usize>,
    object_names: FxHashMap<&'a [u8], u32>,
    /// The compressed names of the loader's lazy-binding routine.
    resolvers: FxHashSet<&'a [u8]>,
    object: u32,
    callee_object: Option<u32>,
    calls_resolver: bool,
    address: u64,
    pending: Option<Transfer>,
    /// Executions and mispredictions of each instruction.
    costs: FxHashMap<Location, (i64, i64)>,
    branches: BTreeMap<(Location, Location), i64>,
    /// valgrind does not count from the line after a call or jump, though its manual does.
    is_from_valgrind: bool,
    command: &'a [u8],
    has_jumps: bool,
    is_complete: bool,
}

impl<'a> Parser<'a> {
    fn line(&mut self, line: &'a [u8], recording: &mut Recording) -> Parsed<()> {
        if matches!(line[0], b'0'..=b'9' | b'+' | b'-' | b'*') {
            return self.cost_line(Fields(line));
        }
        let Some(split) = memchr::memchr2(b'=', b':', line).filter(|_| line[0] != b'#') else {
            return if line[0] == b'#' {
                Ok(())
            } else {
                Err(expected("a cost line, or `key=` or `key:`", line))
            };
        };
        let mut fields = Fields(line[split + 1..].trim_ascii_start());
        let words = || {
            fields
                .0
                .split(u8::is_ascii_whitespace)
                .filter(|word| !word.is_empty())
        };
        match &line[..=split] {
            b"positions:" => {
                self.has_addresses = words().next() == Some(b"instr");
                self.other_positions = words().count().saturating_sub(1);
            }
            b"events:" => {
                self.instruction_column = words().position(|word| word == EVENT.as_bytes());
                let mispredicts = words()
                    .enumerate()
                    .filter(|(_, word)| matches!(*word, b"Bcm" | b"Bim"));
                self.mispredict_columns = mispredicts.map(|(column, _)| column).collect();
                self.is_complete = false;
            }
            b"creator:" => self.is_from_valgrind = fields.0.starts_with(b"callgrind"),
            b"cmd:" => self.command = fields.0,
            b"totals:" => self.is_complete = true,
            b"ob=" => self.object = self.object_named(fields.0, recording)?,
            b"cob=" => self.callee_object = Some(self.object_named(fields.0, recording)?),
            key @ (b"fn=" | b"cfn=" | b"jfn=") => {
                let (id, name) = split_name(fields.0);
                if name.starts_with(b"_dl_runtime_resolve") {
                    self.resolvers.insert(id);
                }
                self.calls_resolver = key == b"cfn=" && self.resolvers.contains(id);
            }
            b"calls=" => {
                let (count, offset) =
                    (fields.count("a call count")?, self.position(fields.word())?);
                let callee = Location {
                    space: self.callee_object.take().unwrap_or(self.object),
                    offset,
                };
                // Lazy binding shows as a second call from the same site, which `restore` knows by this target.
                let to = if self.calls_resolver {
                    Location::OUTSIDE
                } else {
                    callee
                };
                self.pending = Some(Transfer { to, count });
            }
            key @ (b"jump=" | b"jcnd=") => {
                let word = fields.word();
                // valgrind writes `taken/executed`; its manual says `executed taken`.
                let count = match memchr::memchr(b'/', word) {
                    Some(slash) => Fields(&word[..slash]).count("a jump count")?,
                    None if key == b"jcnd=" => fields.count("a jump count")?,
                    None => Fields(word).count("a jump count")?,
                };
                let to = Location {
                    space: self.object,
                    offset: self.position(fields.word())?,
                };
                (self.pending, self.has_jumps) = (Some(Transfer { to, count }), true);
            }
            _ => {}
        }
        Ok(())
    }

    fn cost_line(&mut self, mut fields: Fields) -> Parsed<()> {
        let at = Location {
            space: self.object,
            offset: self.position(fields.word())?,
        };
        if !(self.is_from_valgrind && self.pending.is_some()) {
            self.address = at.offset;
        }
        if let Some(Transfer { to, count }) = self.pending.take() {
            // The costs here are the callee's.
            let total = self.branches.entry((at, to)).or_default();
            *total = total.saturating_add(count);
            return Ok(());
        }
        for _ in 0..self.other_positions {
            fields.word();
        }
        let wanted = self
            .instruction_column
            .ok_or_else(|| Malformed("no `events:` line with Ir comes before it".into()))?;
        let (executions, mispredicts) = self.costs.entry(at).or_default();
        let mut column = 0;
        while !fields.0.is_empty() {
            let cost = fields.count("a cost")?;
            if column == wanted {
                *executions = executions.saturating_add(cost);
            } else if self.mispredict_columns.contains(&column) {
                *mispredicts = mispredicts.saturating_add(cost);
            }
            column += 1;
        }
        Ok(())
    }

    fn position(&mut self, word: &[u8]) -> Parsed<u64> {
        if !self.has_addresses {
            self.lacks_addresses = true;
            return Err(Malformed(
                "this callgrind profile has no instruction addresses".into(),
            ));
        }
        let number = |digits: &[u8]| match digits {
            [b'0', b'x' | b'X', ..] => text::parse_hex(digits),
            _ => text::parse_count(digits).map(|value| value as u64),
        };
        let address = match word {
            b"*" => Some(self.address),
            [b'+', digits @ ..] => number(digits).map(|step| self.address.wrapping_add(step)),
            [b'-', digits @ ..] => number(digits).map(|step| self.address.wrapping_sub(step)),
            _ => number(word),
        };
        address.ok_or_else(|| expected("an address", word))
    }

    fn object_named(&mut self, text: &'a [u8], recording: &mut Recording) -> Parsed<u32> {
        let (id, name) = split_name(text);
        if name.is_empty() {
            return self
                .object_names
                .get(id)
                .copied()
                .ok_or_else(|| expected("an object named earlier", id));
        }
        let space = if name == UNPLACED.as_bytes() {
            // valgrind lays out one command alike in every run, and in the children that it forks.
            let name = format!("{UNPLACED} in {}", String::from_utf8_lossy(self.command));
            recording.spaces.object(&name, None, AddressSpace::Runtime)
        } else {
            recording
                .spaces
                .object(&String::from_utf8_lossy(name), None, AddressSpace::Link)
        };
        self.object_names.insert(id, space);
        Ok(space)
    }

    /// callgrind knows a site's mispredictions but not each target's, so they are shared out by count.
    fn finish(mut self, recording: &mut Recording) {
        let branches: Vec<_> = self
            .branches
            .into_iter()
            .filter(|(_, count)| *count > 0)
            .collect();
        for site in branches.chunk_by(|a, b| a.0.0 == b.0.0) {
            let mispredicts = self
                .costs
                .get_mut(&site[0].0.0)
                .map_or(0, |cost| std::mem::take(&mut cost.1));
            let shares = apportion(
                mispredicts,
                &site.iter().map(|(_, count)| *count).collect::<Vec<_>>(),
            );
            let records = site
                .iter()
                .zip(shares)
                .map(|(&((from, to), count), share)| Record::branch(from, to, count, share));
            recording.records.extend(records);
        }
        recording.records.extend(
            self.costs
                .into_iter()
                .map(|(at, (count, mispredicts))| Record {
                    mispredicts,
                    ..Record::at(RecordKind::Instruction, at, count)
                }),
        );
        recording.set_basis(Basis::Instructions);
        (recording.source.kind, recording.source.event) =
            (Some(ProfileKind::Exact), Some(EVENT.to_owned()));
    }
}

/// `(7) name` defines id `(7)`, `(7)` alone refers to it, and a bare name is its own id.
fn split_name(text: &[u8]) -> (&[u8], &[u8]) {
    match memchr::memchr(b')', text).filter(|_| matches!(text, [b'(', b'0'..=b'9', ..])) {
        Some(close) => (&text[..=close], text[close + 1..].trim_ascii_start()),
        None => (text, text),
    }
}
