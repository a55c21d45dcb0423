//! The units of one file. Each is parsed only when it is needed: the C library has 2,000.

use std::sync::{Arc, OnceLock};

use gimli::{AbbreviationsCacheStrategy, Dwarf, Unit, UnitHeader, UnitOffset, UnitRef};

use super::sections::Reader;

pub struct Units<'a> {
    pub dwarf: Dwarf<Reader<'a>>,
    /// In the order of the file.
    pub headers: Vec<UnitHeader<Reader<'a>>>,
    /// What ended the list early.
    pub damage: Option<gimli::Error>,
    /// Those that another unit has referred to, as after link-time optimisation.
    referred_to: Vec<OnceLock<Option<Box<Unit<Reader<'a>>>>>>,
    supplement: Option<Box<Units<'a>>>,
}

/// Where an entry is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct EntryId {
    pub is_in_supplement: bool,
    /// In `.debug_info`.
    pub offset: usize,
}

impl<'a> Units<'a> {
    pub fn new(mut dwarf: Dwarf<Reader<'a>>, supplement: Option<Dwarf<Reader<'a>>>) -> Self {
        dwarf.sup = supplement.as_ref().map(|supplement| {
            Arc::new(Dwarf {
                debug_str: supplement.debug_str,
                ..Dwarf::default()
            })
        });
        dwarf.populate_abbreviations_cache(AbbreviationsCacheStrategy::Duplicates);

        let mut headers = Vec::new();
        let mut unread = dwarf.units();
        let damage = loop {
            match unread.next() {
                Ok(Some(header)) => headers.push(header),
                outcome => break outcome.err(),
            }
        };
        Self {
            dwarf,
            referred_to: headers.iter().map(|_| OnceLock::new()).collect(),
            headers,
            damage,
            supplement: supplement.map(|dwarf| Box::new(Self::new(dwarf, None))),
        }
    }

    pub fn count(&self) -> usize {
        self.headers.len()
    }

    pub fn parse(&self, index: usize) -> gimli::Result<Unit<Reader<'a>>> {
        self.dwarf.unit(self.headers[index])
    }

    /// The unit that holds an offset of the section.
    pub fn index_of(&self, offset: usize) -> Option<usize> {
        let following = self
            .headers
            .partition_point(|header| header.offset().0 <= offset);
        following.checked_sub(1)
    }

    pub fn find(&self, id: EntryId) -> Option<(UnitRef<'_, Reader<'a>>, UnitOffset)> {
        let file = if id.is_in_supplement {
            self.supplement.as_deref()?
        } else {
            self
        };
        let index = file.index_of(id.offset)?;
        let unit = file.referred_to[index].get_or_init(|| file.parse(index).ok().map(Box::new));
        let unit = unit.as_deref()?;
        Some((unit.unit_ref(&file.dwarf), offset_in(unit, id)?))
    }
}

pub fn offset_in(unit: &Unit<Reader>, id: EntryId) -> Option<UnitOffset> {
    gimli::DebugInfoOffset(id.offset).to_unit_offset(&unit.header)
}
