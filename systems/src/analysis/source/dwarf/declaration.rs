//! Follows a function's entry to its declaration, across units and files.

use gimli::{AttributeValue, Unit, UnitOffset, UnitRef};

use super::line_table::{FileName, file_of};
use super::sections::Reader;
use super::units::{EntryId, Units, offset_in};

/// How many references are followed from a function to its declaration. Compilers use up to three.
const MAX_REFERENCES: usize = 16;

/// A unit's entries, and those that they can refer to.
#[derive(Clone, Copy)]
pub struct Entries<'u, 'a> {
    pub(super) units: &'u Units<'a>,
    pub(super) unit: UnitRef<'u, Reader<'a>>,
    /// The unit whose line table numbers its files. For a split unit, that is its skeleton.
    pub(super) with_lines: UnitRef<'u, Reader<'a>>,
}

/// A source function. The nearest entry that has an attribute gives it.
pub struct Declared<'u, 'a> {
    /// The linkage name, or else the plain one. A clone such as `f.part.0` has that of `f`.
    pub name: Option<&'a [u8]>,
    pub has_linkage_name: bool,
    file: Option<(UnitRef<'u, Reader<'a>>, u32)>,
    pub line: Option<u64>,
    /// The entry that the function shares with its clones and inlined copies.
    pub origin: EntryId,
}

impl Declared<'_, '_> {
    pub fn file(&self) -> Option<FileName> {
        self.file.and_then(|(unit, index)| file_of(unit, index))
    }
}

impl<'u, 'a> Entries<'u, 'a> {
    pub(super) fn new(units: &'u Units<'a>, unit: &'u Unit<Reader<'a>>) -> Self {
        let unit = unit.unit_ref(&units.dwarf);
        Self {
            units,
            unit,
            with_lines: unit,
        }
    }

    pub fn file(&self, index: u32) -> Option<FileName> {
        file_of(self.with_lines, index)
    }

    /// Split units number their entries alike, and this tells them apart.
    pub fn split_id(&self) -> Option<u64> {
        self.unit.dwo_id.map(|id| id.0)
    }

    pub fn producer(&self) -> Option<String> {
        let root = self.unit.entry(self.unit.header.root_offset()).ok()?;
        let producer = self
            .unit
            .attr_string(root.attr_value(gimli::DW_AT_producer)?);
        Some(producer.ok()?.to_string_lossy().into_owned())
    }

    pub fn declaration(&self, start: EntryId) -> Declared<'u, 'a> {
        let mut linkage_name = None;
        let mut plain_name = None;
        let mut file = None;
        let mut line = None;
        let mut origin = None;

        let mut next = Some(start);
        for _ in 0..MAX_REFERENCES {
            let Some(id) = next else { break };
            let Some((unit, with_lines, offset)) = self.find(id) else {
                break;
            };
            let Ok(entry) = unit.entry(offset) else { break };

            let text = |name| Some(unit.attr_string(entry.attr_value(name)?).ok()?.slice());
            let number = |name| entry.attr(name)?.udata_value();
            linkage_name = linkage_name
                .or_else(|| text(gimli::DW_AT_linkage_name))
                .or_else(|| text(gimli::DW_AT_MIPS_linkage_name));
            plain_name = plain_name.or_else(|| text(gimli::DW_AT_name));
            file = file.or_else(|| Some((with_lines, number(gimli::DW_AT_decl_file)? as u32)));
            line = line.or_else(|| number(gimli::DW_AT_decl_line));

            let mut reference = entry.attr_value(gimli::DW_AT_abstract_origin);
            if reference.is_none() {
                origin.get_or_insert(id);
                reference = entry.attr_value(gimli::DW_AT_specification);
            }
            next = reference.and_then(|to| referred_to(&unit, id.is_in_supplement, to));
        }
        Declared {
            name: linkage_name.or(plain_name),
            has_linkage_name: linkage_name.is_some(),
            file,
            line,
            origin: origin.unwrap_or(start),
        }
    }

    /// An entry's unit, the unit that numbers its files, and its offset.
    fn find(
        &self,
        id: EntryId,
    ) -> Option<(UnitRef<'u, Reader<'a>>, UnitRef<'u, Reader<'a>>, UnitOffset)> {
        if !id.is_in_supplement
            && let Some(offset) = offset_in(&self.unit, id)
        {
            return Some((self.unit, self.with_lines, offset));
        }
        let (unit, offset) = self.units.find(id)?;
        Some((unit, unit, offset))
    }
}

/// The entry that an attribute of a unit refers to.
pub fn referred_to(
    unit: &Unit<Reader>,
    is_in_supplement: bool,
    reference: AttributeValue<Reader>,
) -> Option<EntryId> {
    let (is_in_supplement, offset) = match reference {
        AttributeValue::UnitRef(offset) => (
            is_in_supplement,
            unit.header.offset().0.checked_add(offset.0)?,
        ),
        AttributeValue::DebugInfoRef(offset) => (is_in_supplement, offset.0),
        AttributeValue::DebugInfoRefSup(offset) => (true, offset.0),
        _ => return None,
    };
    Some(EntryId {
        is_in_supplement,
        offset,
    })
}
