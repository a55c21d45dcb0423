//! Restores the path through a PLT stub, which callgrind folds into the instruction that calls the
//! stub.
//!
//! callgrind reports a branch from the call site straight to the callee, and adds the stub's
//! instructions to the site's count. Call such a branch *folded*. What really ran is one of these:
//!
//! ```text
//! bound call:  site -> stub -> callee
//! lazy call:   site -> stub -> binding code in the PLT -> dynamic loader -> callee
//! ```
//!
//! A lazy call has a second folded branch, to `Location::OUTSIDE`, which stands for the loader.

use std::iter::successors;

use dynoscope_schemas::{Address, Basis, Flow, Instruction, RecordKind};

use crate::binary::Binary;
use crate::profile::model::{Location, Record, weight};

/// How many instructions are followed through a stub, or through the binding code.
const LONGEST_PATH: usize = 16;
const GOT_SLOT_SIZE: u8 = 8;

/// If `instruction` leads to a stub, corrects `site`, which is its records, and pushes the stub's
/// records to `added`.
pub(super) fn unfold(
    binary: &Binary,
    instruction: &Instruction,
    site: &mut [Record],
    added: &mut Vec<Record>,
) {
    let Some(stub) = instruction.target().filter(|target| binary.is_plt(*target)) else {
        return;
    };
    if binary.is_plt(instruction.address()) {
        return;
    }
    let stub = Location {
        space: site[0].from.space,
        offset: stub.0,
    };
    let Some(calls) = StubCalls::find(binary, stub, site) else {
        return;
    };
    calls.write(site, added);

    for record in site {
        if record.kind == RecordKind::Instruction {
            record.count = calls.site_executions(instruction, record.count);
        } else if is_folded(record, calls.stub) {
            record.count = 0;
        }
    }
}

fn is_folded(record: &Record, stub: Location) -> bool {
    record.kind == RecordKind::Branch && record.to != stub
}

/// The calls from one site through one stub.
pub(super) struct StubCalls {
    site: Location,
    stub: Location,
    count: i64,
    /// How many of the calls went through the loader.
    lazy_count: i64,
    /// The stub's instructions, which every call runs.
    stub_path: Vec<Instruction>,
    /// The last of those, which jumps through the stub's slot in the GOT.
    slot_jump: Instruction,
    /// The instructions that a lazy call runs next.
    binding_path: Vec<Instruction>,
}

impl StubCalls {
    /// `binary` is the one that holds the stub.
    pub fn find(binary: &Binary, stub: Location, site: &[Record]) -> Option<Self> {
        let folded = || site.iter().filter(|record| is_folded(record, stub));
        let to_loader = weight(folded().filter(|record| record.to == Location::OUTSIDE));
        let to_callees = weight(folded().filter(|record| record.to != Location::OUTSIDE));
        let count = to_callees.max(to_loader);
        if count <= 0 {
            return None;
        }

        let stub_path = path_from(binary, Address(stub.offset));
        let slot_jump = *stub_path.last()?;
        Some(Self {
            site: site[0].from,
            stub,
            count,
            lazy_count: to_loader,
            stub_path,
            slot_jump,
            binding_path: binding_path(binary, &slot_jump),
        })
    }

    /// Adds the records of the way from the site through the stub.
    pub fn write(&self, site: &[Record], added: &mut Vec<Record>) {
        let mut writer = StubRecordWriter {
            space: self.stub.space,
            source: site[0].source,
            records: added,
        };
        self.write_stub_path(&mut writer);
        self.write_binding_path(&mut writer);
        self.write_callees(site, &mut writer);
    }

    /// How many instructions of the stub each call adds to the count of its site.
    pub fn stub_length(&self) -> i64 {
        self.stub_path.len() as i64
    }

    /// How many instructions the lazy calls add besides.
    pub fn binding_instructions(&self) -> i64 {
        self.lazy_count
            .saturating_mul(self.binding_path.len() as i64)
    }

    fn write_stub_path(&self, writer: &mut StubRecordWriter) {
        writer.push(Record::branch(self.site, self.stub, self.count, 0));
        for instruction in &self.stub_path {
            writer.push_executions(instruction, self.count);
        }
    }

    fn write_binding_path(&self, writer: &mut StubRecordWriter) {
        let mut previous = &self.slot_jump;
        for instruction in &self.binding_path {
            if previous.flow() != Flow::Next {
                let from = writer.location_of(previous);
                let to = writer.location_of(instruction);
                writer.push(Record::branch(from, to, self.lazy_count, 0));
            }
            writer.push_executions(instruction, self.lazy_count);
            previous = instruction;
        }

        let last = writer.location_of(previous);
        writer.push(Record::branch(last, Location::OUTSIDE, self.lazy_count, 0));
    }

    /// A lazy call reaches its callee from the loader, and a bound one from the stub.
    fn write_callees(&self, site: &[Record], writer: &mut StubRecordWriter) {
        let slot_jump = writer.location_of(&self.slot_jump);
        let mut lazy_left = self.lazy_count;
        for call in site {
            if !is_folded(call, self.stub) || call.to == Location::OUTSIDE {
                continue;
            }
            let lazy = lazy_left.min(call.count);
            let bound = call.count - lazy;
            lazy_left -= lazy;
            writer.push(Record::branch(Location::OUTSIDE, call.to, lazy, 0));
            writer.push(Record::branch(slot_jump, call.to, bound, call.mispredicts));
        }
    }

    /// How often the instruction at the site ran, given callgrind's count for it.
    fn site_executions(&self, instruction: &Instruction, reported: i64) -> i64 {
        // Only a conditional tail call can run without reaching the stub.
        if instruction.flow() != Flow::Conditional {
            return self.count;
        }
        let in_stub = self.count.saturating_mul(self.stub_length());
        let folded = in_stub.saturating_add(self.binding_instructions());
        reported.saturating_sub(folded).max(self.count)
    }
}

/// Adds records for the code of one binary, as if one source had held them.
struct StubRecordWriter<'a> {
    space: u32,
    source: u32,
    records: &'a mut Vec<Record>,
}

impl StubRecordWriter<'_> {
    fn location_of(&self, instruction: &Instruction) -> Location {
        Location {
            space: self.space,
            offset: instruction.address().0,
        }
    }

    fn push_executions(&mut self, instruction: &Instruction, count: i64) {
        let location = self.location_of(instruction);
        self.push(Record::at(RecordKind::Instruction, location, count));
    }

    /// Leaves out a record that has no count.
    fn push(&mut self, record: Record) {
        if record.count > 0 {
            self.records.push(Record {
                basis: Basis::Instructions,
                source: self.source,
                ..record
            });
        }
    }
}

/// Until it is bound, a stub's slot points at the stub's own second half, or at the PLT's header.
fn binding_path(binary: &Binary, slot_jump: &Instruction) -> Vec<Instruction> {
    let unbound_target = slot_jump
        .reference()
        .and_then(|slot| binary.image().read(slot, GOT_SLOT_SIZE))
        .map(Address);
    match unbound_target {
        Some(start) if binary.is_plt(start) => path_from(binary, start),
        _ => Vec::new(),
    }
}

/// The instructions from an address to the next indirect jump, following direct jumps.
fn path_from(binary: &Binary, start: Address) -> Vec<Instruction> {
    let next = |instruction: &Instruction| match instruction.flow() {
        Flow::Next => binary.decode_at(instruction.end()),
        Flow::Jump => binary.decode_at(instruction.target()?),
        _ => None,
    };
    successors(binary.decode_at(start), next)
        .take(LONGEST_PATH)
        .collect()
}
