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
    texts: FxHashMap<Place, Arc<str>>,
    /// The latest frame at each depth, and the function and file that it was made from.
    chain: Vec<Frame>,
    sites: Vec<(Option<Place>, Place)>,
}

impl<'a> Resolver<'a> {
    pub fn new(sections: &'a Sections) -> gimli::Result<Self> {
        let dwarf = sections.0.borrow(|section| EndianSlice::new(section, LittleEndian));
        let (texts, chain, sites) = Default::default();
        Ok(Self { context: addr2line::Context::from_dwarf(dwarf)?, texts, chain, sites })
    }

    pub fn covers(&self, range: Range<Address>) -> bool {
        self.context.find_location_range(range.start.0, range.end.0).is_ok_and(|mut rows| rows.next().is_some())
    }

    /// The inline chain at an address, innermost first. It is empty if the address has no line.
    pub fn frames(&mut self, address: Address) -> &[Frame] {
        let Self { context, texts, chain, sites } = self;
        let (mut kept, mut depth) = (0, 0);
        // Neighbouring instructions mostly share their chain, and so only what differs is looked up.
        let mut add = |name: Option<&[u8]>, location: Option<addr2line::Location>| {
            let (file, line) = location.and_then(|it| Some((it.file?.as_bytes(), it.line.filter(|line| *line > 0))))?;
            let site = (name.map(place), place(file));
            if sites.get(depth) == Some(&site) {
                chain[depth].line = line;
            } else {
                let function = name.map(|name| intern(texts, name, true));
                let frame = Frame { function, file: intern(texts, file, false), line };
                if depth < chain.len() {
                    (chain[depth], sites[depth]) = (frame, site);
                } else {
                    chain.push(frame);
                    sites.push(site);
                }
            }
            depth += 1;
            Some(depth)
        };
        if let Ok(mut frames) = context.find_frames(address.0).skip_all_loads() {
            let frames = std::iter::from_fn(|| frames.next().ok().flatten()).take(8 * limits::NESTING);
            let added = frames.map_while(|it| add(it.function.map(|function| function.name.slice()), it.location));
            kept = added.last().unwrap_or(0);
        }
        if kept == 0 {
            // The line table can be sound where the tree of functions is not, as with a missing `dwz` file.
            kept = add(None, context.find_location(address.0).ok().flatten()).unwrap_or(0);
        }
        &chain[..kept]
    }
}

/// Where a text lies in memory, which is fixed for as long as the context lives.
type Place = (usize, usize);

fn place(bytes: &[u8]) -> Place {
    (bytes.as_ptr().addr(), bytes.len())
}

fn intern(texts: &mut FxHashMap<Place, Arc<str>>, bytes: &[u8], is_symbol: bool) -> Arc<str> {
    let convert = || {
        let text = str::from_utf8(bytes).map_or_else(|_| String::from_utf8_lossy(bytes), Cow::Borrowed);
        is_symbol.then(|| demangle(&text)).flatten().map_or_else(|| Arc::from(&*text), Arc::from)
    };
    texts.entry(place(bytes)).or_insert_with(convert).clone()
}
