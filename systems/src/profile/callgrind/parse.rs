//! Parses callgrind's text, in which names and positions refer to earlier lines.

use dynoscope_schemas::{AddressSpace, Basis, ProfileKind};
use rustc_hash::{FxHashMap, FxHashSet};

use super::contexts::{ContextCosts, context_named};
use super::costs::CallgrindCosts;
use super::{EVENT, UNPLACED};
use crate::core::counts::add_to;
use crate::core::{Diagnostic, Error, Result};
use crate::profile::CUT_SHORT;
use crate::profile::model::paths::{Context, ContextCall, Misses};
use crate::profile::model::{Location, RecordCounts, Recording, Spaces};
use crate::profile::text::{self, Fields, Malformed, Parsed, expected};

/// A profile of more instructions than this, but no jumps, was surely recorded without
/// `--collect-jumps=yes`.
const MAX_INSTRUCTIONS_WITHOUT_JUMPS: usize = 1000;

const NO_ADDRESSES_REMEDY: &str = "record again with `valgrind --tool=callgrind --dump-instr=yes --collect-jumps=yes`, \
                                   or with `dynoscope record --exact`";

pub fn read(file: &[u8], recording: &mut Recording) -> Result<()> {
    let mut parser = CallgrindParser::default();
    for line in text::lines(text::trim_start(file), text::line_end(file)) {
        match parser.parse_line(line, &mut recording.spaces) {
            Ok(()) => {}
            Err(cause @ Malformed::NoAddresses) => {
                return Err(Error::in_file(
                    &recording.source.path,
                    cause,
                    NO_ADDRESSES_REMEDY,
                ));
            }
            Err(cause) => text::reject(file, line, cause, recording)?,
        }
    }
    warn_of_missing_data(&parser, recording);

    recording.source.has_mispredicts =
        Some(parser.columns.events.contains(&CostEvent::Mispredicts));
    parser.costs.append_records(&mut recording.records);
    recording.paths.misses = parser.misses;
    recording.paths.context_costs = parser.contexts.costs;
    recording.paths.context_calls = parser.contexts.calls;
    recording.set_basis(Basis::Instructions);
    recording.set_event(EVENT);
    recording.source.kind = Some(ProfileKind::Exact);
    Ok(())
}

fn warn_of_missing_data(parser: &CallgrindParser, recording: &mut Recording) {
    let path = &recording.source.path;
    if !parser.has_totals {
        let message =
            format!("{path}: ends before its `totals:` line, so some counts may be missing");
        recording
            .diagnostics
            .push(Diagnostic::warning(CUT_SHORT, message));
    }
    if !parser.has_jumps && parser.costs.instruction_count() > MAX_INSTRUCTIONS_WITHOUT_JUMPS {
        let message = format!(
            "{path}: holds no jumps, so edge and taken counts are guesses; record with --collect-jumps=yes"
        );
        recording
            .diagnostics
            .push(Diagnostic::warning("no_jumps", message));
    }
}

#[derive(Default)]
struct CallgrindParser<'a> {
    columns: CostColumns,
    /// Whether valgrind wrote the file, rather than another tool that uses its format.
    is_from_valgrind: bool,
    /// The command line that was profiled.
    command: &'a [u8],

    /// The space of each object, by the id of its name.
    object_spaces: FxHashMap<&'a [u8], u32>,
    /// The ids of the names of the loader's lazy-binding routine.
    resolver_ids: FxHashSet<&'a [u8]>,
    /// The context of each function, by the id of its name.
    contexts_by_id: FxHashMap<&'a [u8], Context>,

    /// The space of the object that cost lines are in.
    object: u32,
    /// The address that relative positions count from.
    base_address: u64,
    /// The space of the next call's target, if a `cob=` line gave it.
    callee_object: Option<u32>,
    callee: Context,
    is_callee_resolver: bool,
    pending_branch: Option<PendingBranch>,

    costs: CallgrindCosts,
    misses: Vec<(Location, Misses)>,
    contexts: ContextCosts,
    has_jumps: bool,
    /// Whether a `totals:` line has followed the latest `events:` line.
    has_totals: bool,
}

/// A call or jump whose source is on the next cost line.
struct PendingBranch {
    to: Location,
    count: i64,
    /// For a call, where it went. That differs from `to` for lazy binding.
    call_target: Option<Location>,
}

impl<'a> CallgrindParser<'a> {
    fn parse_line(&mut self, line: &'a [u8], spaces: &mut Spaces) -> Parsed<()> {
        text::check_length(line)?;
        match line[0] {
            b'0'..=b'9' | b'+' | b'-' | b'*' => self.parse_cost_line(Fields::new(line)),
            b'#' => Ok(()),
            _ => self.parse_keyed_line(line, spaces),
        }
    }

    /// Parses `key=value` or `key: value`. Unknown keys are ignored.
    fn parse_keyed_line(&mut self, line: &'a [u8], spaces: &mut Spaces) -> Parsed<()> {
        let Some(separator) = memchr::memchr2(b'=', b':', line) else {
            return Err(expected("a cost line, or `key=` or `key:`", line));
        };
        let key = &line[..=separator];
        let value = line[separator + 1..].trim_ascii_start();

        match key {
            b"positions:" => self.columns.set_positions(value),
            b"events:" => {
                self.columns.set_events(value);
                self.has_totals = false;
            }
            b"creator:" => self.is_from_valgrind = value.starts_with(b"callgrind"),
            b"cmd:" => self.command = value,
            b"totals:" => self.has_totals = true,
            b"ob=" => self.object = self.parse_object(value, spaces)?,
            b"cob=" => self.callee_object = Some(self.parse_object(value, spaces)?),
            b"fn=" => self.contexts.current = self.parse_function(value),
            b"jfn=" => _ = self.parse_function(value),
            b"cfn=" => {
                self.callee = self.parse_function(value);
                self.is_callee_resolver = self.resolver_ids.contains(split_id_and_name(value).0);
            }
            b"calls=" => self.parse_call(Fields::new(value))?,
            b"jump=" | b"jcnd=" => {
                let is_conditional = key == b"jcnd=";
                self.parse_jump(Fields::new(value), is_conditional)?;
            }
            _ => {}
        }
        Ok(())
    }

    /// Returns the space of the object that `value` names or refers to.
    fn parse_object(&mut self, value: &'a [u8], spaces: &mut Spaces) -> Parsed<u32> {
        let (id, name) = split_id_and_name(value);
        if name.is_empty() {
            let space = self.object_spaces.get(id).copied();
            return space.ok_or_else(|| expected("an object named earlier", id));
        }

        let space = if name == UNPLACED.as_bytes() {
            // valgrind lays out one command alike in every run, and in the children that it forks.
            let path = format!("{UNPLACED} in {}", String::from_utf8_lossy(self.command));
            spaces.object(&path, None, AddressSpace::Runtime)
        } else {
            spaces.object(&String::from_utf8_lossy(name), None, AddressSpace::Link)
        };
        self.object_spaces.insert(id, space);
        Ok(space)
    }

    /// Remembers a function that is named for the first time.
    fn parse_function(&mut self, value: &'a [u8]) -> Context {
        let (id, name) = split_id_and_name(value);
        if name.starts_with(b"_dl_runtime_resolve") {
            self.resolver_ids.insert(id);
        }
        if !name.is_empty() {
            self.contexts_by_id.insert(id, context_named(name));
        }
        self.contexts_by_id.get(id).copied().unwrap_or_default()
    }

    fn parse_call(&mut self, mut fields: Fields) -> Parsed<()> {
        let count = fields.count("a call count")?;
        let offset = self.parse_position(fields.word())?;
        let space = self.callee_object.take().unwrap_or(self.object);

        // Lazy binding shows as a second call from the same site, which the resolve layer knows by
        // its outside target.
        let to = if self.is_callee_resolver {
            Location::OUTSIDE
        } else {
            Location { space, offset }
        };
        self.pending_branch = Some(PendingBranch {
            to,
            count,
            call_target: Some(Location { space, offset }),
        });
        Ok(())
    }

    fn parse_jump(&mut self, mut fields: Fields, is_conditional: bool) -> Parsed<()> {
        // For a conditional jump valgrind writes `taken/executed`, though its manual says
        // `executed taken`.
        let first = fields.word();
        let count = match memchr::memchr(b'/', first) {
            Some(slash) => Fields::new(&first[..slash]).count("a jump count")?,
            None if is_conditional => fields.count("a jump count")?,
            None => Fields::new(first).count("a jump count")?,
        };
        let to = Location {
            space: self.object,
            offset: self.parse_position(fields.word())?,
        };

        self.pending_branch = Some(PendingBranch {
            to,
            count,
            call_target: None,
        });
        self.has_jumps = true;
        Ok(())
    }

    fn parse_cost_line(&mut self, mut fields: Fields) -> Parsed<()> {
        let location = Location {
            space: self.object,
            offset: self.parse_position(fields.word())?,
        };
        let Some(branch) = self.pending_branch.take() else {
            self.base_address = location.offset;
            return self.add_instruction_costs(location, fields);
        };

        // valgrind does not count positions from the line after a call or jump, though its manual
        // does.
        if !self.is_from_valgrind {
            self.base_address = location.offset;
        }
        self.costs.add_branch(location, branch.to, branch.count);
        if let Some(target) = branch.call_target {
            self.contexts.calls.push(ContextCall {
                caller: self.contexts.current,
                site: location,
                callee: self.callee,
                target,
                count: branch.count,
                inclusive_cost: self.columns.parse_costs(fields)?.0.count,
            });
        }
        Ok(())
    }

    fn add_instruction_costs(&mut self, location: Location, fields: Fields) -> Parsed<()> {
        let (costs, misses) = self.columns.parse_costs(fields)?;
        if misses.first_level > 0 {
            self.misses.push((location, misses));
        }
        self.costs.instruction_mut(location).add(costs);
        self.contexts.add_cost(location, costs.count);
        Ok(())
    }

    /// Parses an address, which may be relative to the base address.
    fn parse_position(&self, word: &[u8]) -> Parsed<u64> {
        if !self.columns.has_addresses {
            return Err(Malformed::NoAddresses);
        }
        let base = self.base_address;
        let address = match word {
            b"*" => Some(base),
            [b'+', digits @ ..] => parse_number(digits).map(|step| base.wrapping_add(step)),
            [b'-', digits @ ..] => parse_number(digits).map(|step| base.wrapping_sub(step)),
            _ => parse_number(word),
        };
        address.ok_or_else(|| expected("an address", word))
    }
}

/// What the fields of a cost line mean. Positions come first, and then a cost for each event.
#[derive(Default)]
struct CostColumns {
    /// Whether the first position is an instruction's address.
    has_addresses: bool,
    positions_after_address: usize,
    /// What each cost is of.
    events: Vec<CostEvent>,
}

#[derive(Clone, Copy, PartialEq)]
enum CostEvent {
    Executions,
    Mispredicts,
    FirstLevelMisses,
    LastLevelMisses,
    Other,
}

impl CostColumns {
    /// Reads the rest of a cost line after its address.
    fn parse_costs(&self, mut fields: Fields) -> Parsed<(RecordCounts, Misses)> {
        for _ in 0..self.positions_after_address {
            fields.word();
        }
        if !self.events.contains(&CostEvent::Executions) {
            return Err(Malformed::NoInstructionEvent);
        }

        let mut costs = RecordCounts::default();
        let mut misses = Misses::default();
        let mut events = self.events.iter();
        while !fields.rest().is_empty() {
            let cost = fields.count("a cost")?;
            match events.next() {
                Some(CostEvent::Executions) => costs.count = cost,
                Some(CostEvent::Mispredicts) => add_to(&mut costs.mispredicts, cost),
                Some(CostEvent::FirstLevelMisses) => add_to(&mut misses.first_level, cost),
                Some(CostEvent::LastLevelMisses) => add_to(&mut misses.last_level, cost),
                Some(CostEvent::Other) | None => {}
            }
        }
        Ok((costs, misses))
    }

    fn set_positions(&mut self, names: &[u8]) {
        let mut names = words(names);
        self.has_addresses = names.next() == Some(b"instr");
        self.positions_after_address = names.count();
    }

    fn set_events(&mut self, names: &[u8]) {
        let event_named = |name: &[u8]| match name {
            _ if name == EVENT.as_bytes() => CostEvent::Executions,
            b"Bcm" | b"Bim" => CostEvent::Mispredicts,
            b"I1mr" | b"D1mr" | b"D1mw" => CostEvent::FirstLevelMisses,
            b"ILmr" | b"DLmr" | b"DLmw" => CostEvent::LastLevelMisses,
            _ => CostEvent::Other,
        };
        self.events = words(names).map(event_named).collect();
    }
}

fn words(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    text.split(u8::is_ascii_whitespace)
        .filter(|word| !word.is_empty())
}

/// A number is hexadecimal after `0x`, and otherwise decimal.
fn parse_number(word: &[u8]) -> Option<u64> {
    match word {
        [b'0', b'x' | b'X', ..] => text::parse_hex(word),
        _ => text::parse_count(word).map(|value| value as u64),
    }
}

/// `(7) name` defines the id `(7)`, and `(7)` alone refers to it. A bare name serves as its id.
fn split_id_and_name(text: &[u8]) -> (&[u8], &[u8]) {
    if matches!(text, [b'(', b'0'..=b'9', ..])
        && let Some(close) = memchr::memchr(b')', text)
    {
        return (&text[..=close], text[close + 1..].trim_ascii_start());
    }
    (text, text)
}
