//! The mapped files of a recording, opened when a stack first passes through them.

use std::sync::OnceLock;

use dynoscope_schemas::{Address, FileOffset};

use crate::binary::{FrameRule, FrameTables};
use crate::isa;
use crate::profile::ReadOptions;
use crate::profile::model::{Location, Object, Spaces};
use crate::profile::object_files::find_image;

/// Bytes in the longest call instruction.
const LONGEST_CALL: u64 = 8;

pub struct MappedFiles<'a> {
    spaces: &'a Spaces,
    options: &'a ReadOptions,
    by_space: Vec<OnceLock<Option<FrameTables>>>,
}

impl<'a> MappedFiles<'a> {
    pub fn new(spaces: &'a Spaces, options: &'a ReadOptions) -> Self {
        Self {
            spaces,
            options,
            by_space: spaces.all().iter().map(|_| OnceLock::new()).collect(),
        }
    }

    /// Whether a location is in memory that no file backs.
    pub fn is_generated(&self, location: Location) -> bool {
        let object = self.spaces.as_object(location.space);
        object.is_some_and(|object| {
            object.path == Object::ANONYMOUS || object.path.starts_with(Object::IN_MEMORY_PREFIX)
        })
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
        let Some(tables) = self.tables(last_byte.space) else {
            return true;
        };
        let image = &tables.image;
        let Some(address) = image.link_address(FileOffset(last_byte.offset)) else {
            return false;
        };
        (0..LONGEST_CALL).any(|distance| {
            let start = Address(address.0.wrapping_sub(distance));
            let instruction = isa::of(image.architecture).decode(image.bytes_at(start), start);
            instruction.is_some_and(|call| call.flow().is_call() && call.end() == address + 1)
        })
    }

    fn find(&self, location: Location) -> Option<(&FrameTables, Address)> {
        let tables = self.tables(location.space)?;
        Some((
            tables,
            tables.image.link_address(FileOffset(location.offset))?,
        ))
    }

    fn tables(&self, space: u32) -> Option<&FrameTables> {
        let open = || {
            let object = self
                .spaces
                .as_object(space)
                .filter(|object| object.is_file())?;
            find_image(object, self.options).ok().map(FrameTables::new)
        };
        self.by_space[space as usize].get_or_init(open).as_ref()
    }
}
