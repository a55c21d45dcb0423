//! Looks addresses up in DWARF, through gimli and addr2line.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;

use dynoscope_schemas::Address;
use gimli::{DwarfSections, EndianSlice, LittleEndian, SectionId};
use rayon::prelude::*;
use rustc_hash::FxHashMap;

use super::Frame;
use crate::binary::{Image, demangle};
use crate::limits;

pub struct Sections<'a>(DwarfSections<Cow<'a, [u8]>>);

impl<'a> Sections<'a> {
    /// Decompresses those that lines and inline chains need.
    pub fn load(image: &'a Image) -> std::io::Result<Self> {
        use SectionId::*;
        let needed = [
            DebugInfo,
            DebugAbbrev,
            DebugAddr,
            DebugAranges,
            DebugLine,
            DebugLineStr,
            DebugRanges,
            DebugRngLists,
            DebugStr,
            DebugStrOffsets,
        ];
        let mut loaded = needed
            .par_iter()
            .map(|id| Ok((*id, image.debug_section(id.name())?)))
            .collect::<std::io::Result<FxHashMap<_, _>>>()?;
        DwarfSections::load(|id| Ok(loaded.remove(&id).unwrap_or_default())).map(Self)
    }
}

/// One core's reader, with the units that it has parsed so far.
pub struct Resolver<'a> {
    context: addr2line::Context<EndianSlice<'a, LittleEndian>>,
    /// By where the text lies in memory, which is fixed for as long as the context lives.
    texts: FxHashMap<(usize, usize), Arc<str>>,
}

impl<'a> Resolver<'a> {
    pub fn new(sections: &'a Sections) -> gimli::Result<Self> {
        let dwarf = sections.0.borrow(|section| EndianSlice::new(section, LittleEndian));
        Ok(Self { context: addr2line::Context::from_dwarf(dwarf)?, texts: FxHashMap::default() })
    }

    pub fn covers(&self, range: Range<Address>) -> bool {
        self.context.find_location_range(range.start.0, range.end.0).is_ok_and(|mut rows| rows.next().is_some())
    }

    /// Replaces `out` with the inline chain at an address, innermost first. It is empty if the address has no line.
    pub fn frames(&mut self, address: Address, out: &mut Vec<Frame>) {
        let Self { context, texts } = self;
        let mut intern = |bytes: &[u8], is_symbol: bool| {
            let convert = || {
                let text = String::from_utf8_lossy(bytes);
                is_symbol.then(|| demangle(&text)).flatten().map_or_else(|| Arc::from(&*text), Arc::from)
            };
            texts.entry((bytes.as_ptr().addr(), bytes.len())).or_insert_with(convert).clone()
        };
        let mut frame = |name: Option<&[u8]>, location: Option<addr2line::Location>| {
            let location = location?;
            let function = name.map(|name| intern(name, true));
            Some(Frame {
                function,
                file: intern(location.file?.as_bytes(), false),
                line: location.line.filter(|line| *line > 0),
            })
        };
        out.clear();
        if let Ok(mut frames) = context.find_frames(address.0).skip_all_loads() {
            let frames = std::iter::from_fn(|| frames.next().ok().flatten()).take(8 * limits::NESTING);
            out.extend(frames.map_while(|it| frame(it.function.map(|function| function.name.slice()), it.location)));
        }
        if out.is_empty() {
            // The line table can be sound where the tree of functions is not, as with a missing `dwz` file.
            out.extend(frame(None, context.find_location(address.0).ok().flatten()));
        }
    }
}
