//! The mapped files of a recording, opened when a stack first passes through them.

use std::ops::Range;
use std::sync::OnceLock;

use dynoscope_schemas::{Address, FileOffset, Flow, Instruction};

use crate::binary::{FrameRule, FrameTables, Image};
use crate::core::file::Input;
use crate::isa;
use crate::profile::ReadOptions;
use crate::profile::model::{Location, Object, Spaces};
use crate::profile::object_files::find_image;

/// The lengths of call instructions, those of direct calls first.
const CALL_LENGTHS: [u64; 7] = [5, 4, 2, 3, 6, 7, 8];
const SYSTEM_CALL_LENGTHS: [u64; 2] = [2, 4];
/// How many tail calls in a row are followed. Beyond that, any function may be reached.
const FOLLOWED_JUMPS: usize = 2;

pub struct MappedFiles {
    options: ReadOptions,
    /// It grows while a recording is made.
    by_space: boxcar::Vec<MappedSpace>,
}

struct MappedSpace {
    object: Option<Object>,
    /// The very file that a running process has mapped.
    held: Option<Input>,
    tables: OnceLock<Option<FrameTables>>,
}

/// Whether a call is one that leads to a function.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum CallFit {
    No,
    /// It is indirect, or goes through a stub or a tail call.
    Perhaps,
    Yes,
}

impl MappedFiles {
    pub fn new(spaces: &Spaces, options: &ReadOptions) -> Self {
        let files = Self {
            options: options.clone(),
            by_space: boxcar::Vec::new(),
        };
        files.add_new(spaces, |_| None);
        files
    }

    /// Takes in the spaces that have been added since.
    pub fn add_new(&self, spaces: &Spaces, open: impl Fn(&Object) -> Option<Input>) {
        for space in self.by_space.count()..spaces.all().len() {
            let object = spaces.as_object(space as u32);
            self.by_space.push(MappedSpace {
                held: object.and_then(&open),
                object: object.cloned(),
                tables: OnceLock::new(),
            });
        }
    }

    pub fn held(&self, space: u32) -> Option<&Input> {
        self.by_space[space as usize].held.as_ref()
    }

    /// Whether a location is in memory that no file backs.
    pub fn is_generated(&self, location: Location) -> bool {
        let space = &self.by_space[location.space as usize];
        let is_in_memory = |object: &Object| {
            object.path == Object::ANONYMOUS || object.path.starts_with(Object::IN_MEMORY_PREFIX)
        };
        space.held.is_none() && space.object.as_ref().is_some_and(is_in_memory)
    }

    pub fn rule_at(&self, location: Location) -> Option<FrameRule> {
        let (tables, address) = self.find(location)?;
        tables.rule_at(address)
    }

    /// Some linkers describe no frames for their stubs.
    pub fn is_stub(&self, location: Location) -> bool {
        let section = self
            .find(location)
            .and_then(|(tables, address)| tables.image.section_at(address));
        section.is_some_and(|section| section.name.contains("plt"))
    }

    /// Whether a return address may follow this byte. Signal handlers and Go's goroutines return
    /// to code that made no call, but that has a rule.
    pub fn may_be_returned_to(&self, last_byte: Location) -> bool {
        self.may_end_call(last_byte) || self.rule_at(last_byte).is_some()
    }

    /// Whether a call may end at this byte. That cannot be denied without the file.
    pub fn may_end_call(&self, last_byte: Location) -> bool {
        self.tables(last_byte.space).is_none() || self.call_ending_at(last_byte).is_some()
    }

    /// Whether a function starts after this byte, and no call comes before it. Such a return
    /// address was put on a new stack, as `makecontext` does.
    pub fn precedes_planted_return(&self, last_byte: Location) -> bool {
        let starts_function = |(tables, address): (&FrameTables, Address)| {
            let rule = tables.rule_at(address + 1);
            rule.is_some_and(|rule| rule.code.start == address + 1)
        };
        !self.may_end_call(last_byte) && self.find(last_byte).is_some_and(starts_function)
    }

    /// The length of the system call that ends just before a location.
    pub fn system_call_before(&self, next: Location) -> Option<u64> {
        let (tables, end) = self.find(next)?;
        let is_system_call = |flow| flow == Flow::SystemCall;
        let call = instruction_ending_at(&tables.image, end, &SYSTEM_CALL_LENGTHS, is_system_call)?;
        Some(call.size().into())
    }

    pub fn fit_of_call(&self, last_byte: Location, callee: Location) -> CallFit {
        let Some(tables) = self.tables(last_byte.space) else {
            return CallFit::Perhaps;
        };
        let Some(call) = self.call_ending_at(last_byte) else {
            return CallFit::No;
        };
        let in_same_file = self
            .find(callee)
            .filter(|_| callee.space == last_byte.space);
        match call.target() {
            Some(target) => reach(tables, target, in_same_file.map(|found| found.1), 0),
            None => CallFit::Perhaps,
        }
    }

    /// As [`isa::bytes_below_frame_pointer`], for the function at a location.
    pub fn bytes_below_frame_pointer(&self, location: Location) -> Option<u64> {
        let (tables, address) = self.find(location)?;
        let start = tables.rule_at(address)?.code.start;
        isa::bytes_below_frame_pointer(tables.image.bytes_in(start..address))
    }

    fn call_ending_at(&self, last_byte: Location) -> Option<Instruction> {
        let (tables, address) = self.find(last_byte)?;
        instruction_ending_at(&tables.image, address + 1, &CALL_LENGTHS, Flow::is_call)
    }

    fn find(&self, location: Location) -> Option<(&FrameTables, Address)> {
        let tables = self.tables(location.space)?;
        Some((
            tables,
            tables.image.link_address(FileOffset(location.offset))?,
        ))
    }

    fn tables(&self, space: u32) -> Option<&FrameTables> {
        let space = &self.by_space[space as usize];
        let open = || {
            let object = space.object.as_ref().filter(|object| object.is_file())?;
            let image = match &space.held {
                Some(input) => Image::open(input),
                None => find_image(object, &self.options),
            };
            Some(FrameTables::new(image.ok()?, self.options.sysroot.clone()))
        };
        space.tables.get_or_init(open).as_ref()
    }
}

fn instruction_ending_at(
    image: &Image,
    end: Address,
    lengths: &[u64],
    is_wanted: impl Fn(Flow) -> bool,
) -> Option<Instruction> {
    lengths.iter().find_map(|length| {
        let start = Address(end.0.wrapping_sub(*length));
        let found = isa::of(image.architecture).decode(image.bytes_at(start), start)?;
        (found.end() == end && is_wanted(found.flow())).then_some(found)
    })
}

/// Whether control can get from `entry` to `callee` without a call. With no `callee`, it is in
/// another file.
fn reach(tables: &FrameTables, entry: Address, callee: Option<Address>, jumps: usize) -> CallFit {
    let rule = tables.rule_at(entry).filter(|_| jumps <= FOLLOWED_JUMPS);
    let Some(code) = rule.map(|rule| rule.code) else {
        return CallFit::Perhaps;
    };
    if callee.is_some_and(|callee| code.contains(&callee)) {
        return CallFit::Yes;
    }
    let leads_on = |jump: &Instruction| match jump.target() {
        Some(target) if code.contains(&target) => false,
        Some(target) => reach(tables, target, callee, jumps + 1) != CallFit::No,
        None => true,
    };
    if jumps_in(&tables.image, code.clone()).iter().any(leads_on) {
        CallFit::Perhaps
    } else {
        CallFit::No
    }
}

fn jumps_in(image: &Image, code: Range<Address>) -> Vec<Instruction> {
    let mut instructions = Vec::new();
    isa::of(image.architecture).sweep(image.bytes_in(code.clone()), code.start, &mut instructions);
    instructions.retain(|instruction| {
        matches!(
            instruction.flow(),
            Flow::Jump | Flow::Conditional | Flow::IndirectJump
        )
    });
    instructions
}
