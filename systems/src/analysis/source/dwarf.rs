//! Looks addresses up in DWARF, through gimli and addr2line.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;

use dynoscope_schemas::Address;
use gimli::{DwarfSections, EndianSlice, LittleEndian, SectionId};
use rayon::prelude::*;
use rustc_hash::FxHashMap;

use super::{Scope, SourceFrame};
use crate::binary::{Image, demangle};
use crate::core::limits;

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
    scopes: Scopes,
    /// The latest frame at each depth, and its key.
    chain: Vec<SourceFrame>,
    keys: Vec<Key>,
}

impl<'a> Resolver<'a> {
    pub fn new(sections: &'a Sections) -> gimli::Result<Self> {
        let dwarf = sections
            .0
            .borrow(|section| EndianSlice::new(section, LittleEndian));
        let (scopes, chain, keys) = Default::default();
        Ok(Self {
            context: addr2line::Context::from_dwarf(dwarf)?,
            scopes,
            chain,
            keys,
        })
    }

    pub fn covers(&self, range: Range<Address>) -> bool {
        self.context
            .find_location_range(range.start.0, range.end.0)
            .is_ok_and(|mut rows| rows.next().is_some())
    }

    /// The inline chain at an address, innermost first. It is empty if the address has no line.
    pub fn frames(&mut self, address: Address) -> &[SourceFrame] {
        let Self {
            context,
            scopes,
            chain,
            keys,
        } = self;
        let (mut kept, mut depth) = (0, 0);
        // Neighbouring instructions mostly share their chain, and so only what differs is looked up.
        let mut add = |name: Option<&[u8]>, location: Option<addr2line::Location>| {
            let (file, line) =
                location.and_then(|it| Some((it.file?, it.line.filter(|line| *line > 0))))?;
            let key = (name.map(place), place(file.as_bytes()));
            if keys.get(depth) == Some(&key) {
                chain[depth].line = line;
            } else if depth < chain.len() {
                (chain[depth], keys[depth]) = (
                    SourceFrame {
                        scope: scopes.intern(key, name, file),
                        line,
                    },
                    key,
                );
            } else {
                chain.push(SourceFrame {
                    scope: scopes.intern(key, name, file),
                    line,
                });
                keys.push(key);
            }
            depth += 1;
            Some(depth)
        };
        if let Ok(mut frames) = context.find_frames(address.0).skip_all_loads() {
            let frames =
                std::iter::from_fn(|| frames.next().ok().flatten()).take(8 * limits::NESTING);
            let added = frames.map_while(|it| {
                add(
                    it.function.map(|function| function.name.slice()),
                    it.location,
                )
            });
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

/// The places of a function's name and of a file's.
type Key = (Option<Place>, Place);

#[derive(Default)]
struct Scopes {
    known: FxHashMap<Key, Arc<Scope>>,
    files: FxHashMap<Place, Arc<str>>,
}

impl Scopes {
    fn intern(&mut self, key: Key, name: Option<&[u8]>, file: &str) -> Arc<Scope> {
        let spell = |name| {
            let name =
                str::from_utf8(name).map_or_else(|_| String::from_utf8_lossy(name), Cow::Borrowed);
            demangle(&name).unwrap_or_else(|| name.into_owned()).into()
        };
        let scope = || {
            let file = self
                .files
                .entry(key.1)
                .or_insert_with(|| file.into())
                .clone();
            Arc::new(Scope {
                function: name.map(spell),
                file,
            })
        };
        self.known.entry(key).or_insert_with(scope).clone()
    }
}
