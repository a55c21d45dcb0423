//! The compilation units of a binary, and the declarations that they refer to across each other.

use std::sync::Arc;

use gimli::{AttributeValue, Dwarf, Unit, UnitOffset, UnitRef};
use rayon::prelude::*;

use super::dwarf::{Reader, Sections};
use crate::binary::{Binary, name_to_str};

/// How many references are followed from a function to its declaration. Compilers use up to three.
const MAX_REFERENCES: usize = 16;

pub struct Units<'a> {
    dwarf: Dwarf<Reader<'a>>,
    /// In the order of the file. Damaged ones are left out.
    units: Vec<Unit<Reader<'a>>>,
}

/// A source function, as a compiler knows it.
#[derive(Clone)]
pub struct Declaration {
    /// The linkage name, or else the plain one. A clone such as `f.part.0` has that of `f`.
    pub name: Arc<str>,
    pub has_linkage_name: bool,
    /// The last part of its file's path.
    pub file_name: Option<Arc<str>>,
    pub line: Option<u64>,
    /// The offset of the entry that the function shares with its clones and inlined copies.
    pub origin: usize,
}

impl<'a> Units<'a> {
    pub fn parse(sections: &'a Sections) -> Self {
        let dwarf = sections.dwarf();
        let mut headers = Vec::new();
        let mut unread = dwarf.units();
        while let Ok(Some(header)) = unread.next() {
            headers.push(header);
        }
        let units = headers
            .into_par_iter()
            .filter_map(|header| dwarf.unit(header).ok())
            .collect();
        Self { dwarf, units }
    }

    pub fn all(&self) -> Vec<UnitRef<'_, Reader<'a>>> {
        let units = self.units.iter();
        units.map(|unit| unit.unit_ref(&self.dwarf)).collect()
    }

    /// Of a function or an inlined call. The nearest entry that has an attribute gives it.
    pub fn declaration<'u>(
        &'u self,
        mut unit: UnitRef<'u, Reader<'a>>,
        mut offset: UnitOffset,
    ) -> Option<Declaration> {
        let mut linkage_name = None;
        let mut plain_name = None;
        let mut file_name = None;
        let mut line = None;
        let mut origin = None;
        for _ in 0..MAX_REFERENCES {
            let entry = unit.entry(offset).ok()?;
            let text = |name| unit.attr_string(entry.attr_value(name)?).ok();
            linkage_name = linkage_name
                .or_else(|| text(gimli::DW_AT_linkage_name))
                .or_else(|| text(gimli::DW_AT_MIPS_linkage_name));
            plain_name = plain_name.or_else(|| text(gimli::DW_AT_name));
            file_name =
                file_name.or_else(|| file_name_of(unit, entry.attr_value(gimli::DW_AT_decl_file)?));
            line = line.or_else(|| entry.attr(gimli::DW_AT_decl_line)?.udata_value());

            let mut reference = entry.attr_value(gimli::DW_AT_abstract_origin);
            if reference.is_none() {
                origin.get_or_insert(unit.header.offset().0 + offset.0);
                reference = entry.attr_value(gimli::DW_AT_specification);
            }
            match reference.and_then(|reference| self.follow(unit, reference)) {
                Some(next) => (unit, offset) = next,
                None => break,
            }
        }
        Some(Declaration {
            name: name_to_str(linkage_name.or(plain_name)?.slice()).into(),
            has_linkage_name: linkage_name.is_some(),
            file_name,
            line,
            origin: origin.unwrap_or(unit.header.offset().0 + offset.0),
        })
    }

    fn follow<'u>(
        &'u self,
        from: UnitRef<'u, Reader<'a>>,
        reference: AttributeValue<Reader<'a>>,
    ) -> Option<(UnitRef<'u, Reader<'a>>, UnitOffset)> {
        match reference {
            AttributeValue::UnitRef(offset) => Some((from, offset)),
            AttributeValue::DebugInfoRef(offset) => {
                let following = self
                    .units
                    .partition_point(|unit| unit.header.offset().0 <= offset.0);
                let unit = self.units[..following].last()?;
                let in_unit = offset.to_unit_offset(&unit.header)?;
                Some((unit.unit_ref(&self.dwarf), in_unit))
            }
            _ => None,
        }
    }
}

fn file_name_of<'a>(
    unit: UnitRef<Reader<'a>>,
    file: AttributeValue<Reader<'a>>,
) -> Option<Arc<str>> {
    let AttributeValue::FileIndex(index) = file else {
        return None;
    };
    let file = unit.line_program.as_ref()?.header().file(index)?;
    let path = unit.attr_string(file.path_name()).ok()?;
    let name = path.slice().rsplit(|byte| *byte == b'/').next()?;
    Some(name_to_str(name).into())
}

/// What the compiler of each unit says of itself: its name, its version, and perhaps its flags.
pub fn producers(binary: &Binary) -> Vec<String> {
    let Ok(sections) = Sections::load(binary.debug_image()) else {
        return Vec::new();
    };
    let units = Units::parse(&sections);
    units.all().into_iter().filter_map(producer_of).collect()
}

pub fn producer_of(unit: UnitRef<Reader>) -> Option<String> {
    let root = unit.entry(unit.header.root_offset()).ok()?;
    let producer = unit.attr_string(root.attr_value(gimli::DW_AT_producer)?);
    Some(producer.ok()?.to_string_lossy().into_owned())
}
