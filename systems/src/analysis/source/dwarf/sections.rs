//! The sections that lines and inline chains need, decompressed.

use std::borrow::Cow;
use std::io;

use gimli::{Dwarf, DwarfPackage, EndianSlice, LittleEndian, SectionId};
use rayon::prelude::*;

use crate::binary::Image;

const NEEDED: [SectionId; 11] = [
    SectionId::DebugInfo,
    SectionId::DebugAbbrev,
    SectionId::DebugAddr,
    SectionId::DebugAranges,
    SectionId::DebugCuIndex,
    SectionId::DebugLine,
    SectionId::DebugLineStr,
    SectionId::DebugRanges,
    SectionId::DebugRngLists,
    SectionId::DebugStr,
    SectionId::DebugStrOffsets,
];

/// A package's index cuts these up too, and fails if they are not there.
const ALSO_INDEXED: [SectionId; 4] = [
    SectionId::DebugLoc,
    SectionId::DebugLocLists,
    SectionId::DebugMacinfo,
    SectionId::DebugMacro,
];

pub type Reader<'a> = EndianSlice<'a, LittleEndian>;

pub struct Sections<'a>(Vec<(SectionId, Cow<'a, [u8]>)>);

impl<'a> Sections<'a> {
    pub fn load(image: &'a Image) -> io::Result<Self> {
        Self::load_named(image, &NEEDED, |id| Some(id.name()))
    }

    /// Those of a `.dwo` file.
    pub fn load_split(image: &'a Image) -> io::Result<Self> {
        Self::load_named(image, &NEEDED, SectionId::dwo_name)
    }

    pub fn load_package(image: &'a Image) -> io::Result<Self> {
        let ids = [&NEEDED[..], &ALSO_INDEXED].concat();
        Self::load_named(image, &ids, SectionId::dwo_name)
    }

    fn load_named(
        image: &'a Image,
        ids: &[SectionId],
        name_of: fn(SectionId) -> Option<&'static str>,
    ) -> io::Result<Self> {
        let named = ids.par_iter().filter_map(|id| Some((*id, name_of(*id)?)));
        let loaded = named.map(|(id, name)| Ok((id, image.debug_section(name)?)));
        loaded.collect::<io::Result<_>>().map(Self)
    }

    pub fn dwarf(&self) -> Dwarf<Reader<'_>> {
        let Ok(dwarf) = Dwarf::load(|id| Ok::<_, std::convert::Infallible>(self.reader(id)));
        dwarf
    }

    pub fn package(&self) -> gimli::Result<DwarfPackage<Reader<'_>>> {
        let empty = EndianSlice::new(&[], LittleEndian);
        DwarfPackage::load(|id| Ok(self.reader(id)), empty)
    }

    fn reader(&self, id: SectionId) -> Reader<'_> {
        let section = self.0.iter().find(|(known, _)| *known == id);
        EndianSlice::new(section.map_or(&[], |(_, bytes)| bytes), LittleEndian)
    }
}
