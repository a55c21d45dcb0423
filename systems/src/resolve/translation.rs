//! BOLT's address translation note, which says where the code of its output came from.
//!
//! The note lists the *fragments* of the rewritten functions: first the hot ones, then the cold
//! ones that were split off. Each has an entry for each block and for each branch or call. Numbers
//! are LEB128, and most are differences from the one before, which wrap.

use dynoscope_schemas::Address;
use gimli::{EndianSlice, LittleEndian, Reader as _};

use crate::binary::Binary;
use crate::core::{Error, Result};

const SECTION: &str = ".note.bolt_bat";
const OWNER: &[u8] = b"BOLT\0";
const HASH_SIZE: usize = 8;

pub struct Translation {
    /// In address order.
    fragments: Vec<Fragment>,
}

pub struct Fragment {
    pub address: Address,
    /// The hot fragment of its function, which may be itself.
    pub parent: Address,
    /// In address order. Of several at one address, the last holds.
    pub entries: Vec<Entry>,
}

#[derive(Clone, Copy)]
pub struct Entry {
    /// In the rewritten binary.
    pub address: Address,
    /// From the start of the original function.
    pub input_offset: u64,
    /// A branch or a call, and not the start of a block.
    pub is_branch: bool,
}

impl Translation {
    /// Returns `None` for a binary that BOLT did not write, and fails for one without a sound note.
    pub fn of(binary: &Binary) -> Result<Option<Self>> {
        let image = binary.image();
        let remedy = "run llvm-bolt again with --enable-bat, and record that program";
        let Some(section) = image.section(SECTION) else {
            if !image.is_bolt_output() {
                return Ok(None);
            }
            let cause = "llvm-bolt rewrote it, and left no note of where its code came from";
            return Err(Error::in_file(binary.path(), cause, remedy));
        };

        let translation = parse(image.data(section)).filter(|parsed| parsed.fits(binary));
        let cause =
            format!("its address translation note, {SECTION}, is damaged or of an old BOLT");
        let translation =
            translation.ok_or_else(|| Error::in_file(binary.path(), cause, remedy))?;
        Ok(Some(translation))
    }

    /// The fragment that starts at an address.
    pub fn fragment(&self, address: Address) -> Option<&Fragment> {
        let fragments = &self.fragments;
        let index = fragments.binary_search_by_key(&address, |fragment| fragment.address);
        Some(&fragments[index.ok()?])
    }

    /// The note has no checksum, but damage to one number shifts all the addresses after it.
    fn fits(&self, binary: &Binary) -> bool {
        self.fragments.iter().all(|fragment| {
            let part = binary.function_at(fragment.address);
            part.is_some_and(|part| part.address == fragment.address)
                && fragment.entries.is_sorted_by_key(|entry| entry.address)
        })
    }
}

impl Fragment {
    pub fn entry_for(&self, address: Address) -> Option<&Entry> {
        let following = self
            .entries
            .partition_point(|entry| entry.address <= address);
        self.entries[..following].last()
    }

    pub fn block_starts(&self) -> Vec<Address> {
        let blocks = self.entries.iter().filter(|entry| !entry.is_branch);
        blocks.map(|entry| entry.address).collect()
    }

    /// Where a sample or a branch's target lies in the original function.
    pub fn input_offset(&self, address: Address) -> u64 {
        match self.entry_for(address) {
            Some(entry) => entry.input_offset.wrapping_add(address - entry.address),
            None => address - self.address,
        }
    }

    /// Where a branch lies. One that BOLT added counts as the start of its block.
    pub fn input_offset_of_branch(&self, address: Address) -> u64 {
        match self.entry_for(address) {
            Some(entry) => entry.input_offset,
            None => address - self.address,
        }
    }
}

fn parse(section: &[u8]) -> Option<Translation> {
    let mut bytes = EndianSlice::new(section, LittleEndian);
    let owner_size = bytes.read_u32().ok()? as usize;
    let payload_size = bytes.read_u32().ok()? as usize;
    let _note_type = bytes.read_u32().ok()?;
    let owner = bytes.split(owner_size.next_multiple_of(4)).ok()?;
    if !owner.starts_with(OWNER) {
        return None;
    }

    let mut reader = NoteReader {
        bytes: bytes.split(payload_size).ok()?,
        address: Address(0),
    };
    let mut fragments = reader.hot_fragments().ok()?;
    fragments.extend(reader.cold_fragments(&fragments)?);
    fragments.sort_by_key(|fragment| fragment.address);
    reader.bytes.is_empty().then_some(Translation { fragments })
}

struct NoteReader<'a> {
    bytes: EndianSlice<'a, LittleEndian>,
    /// One running address serves every fragment and entry.
    address: Address,
}

impl NoteReader<'_> {
    fn hot_fragments(&mut self) -> gimli::Result<Vec<Fragment>> {
        let mut fragments = Vec::new();
        for _ in 0..self.number()? {
            let address = self.next_address()?;
            self.bytes.skip(HASH_SIZE)?;
            let _input_blocks = self.number()?;
            let secondary_entries = self.number()?;
            fragments.push(Fragment {
                address,
                parent: address,
                entries: self.entries(address, 0)?,
            });
            for _ in 0..secondary_entries {
                self.number()?;
            }
        }
        Ok(fragments)
    }

    fn cold_fragments(&mut self, hot: &[Fragment]) -> Option<Vec<Fragment>> {
        let mut fragments = Vec::new();
        let mut parent: u64 = 0;
        for _ in 0..self.number().ok()? {
            let address = self.next_address().ok()?;
            parent = parent.wrapping_add(self.number().ok()?);
            let skew = self.number().ok()?;
            fragments.push(Fragment {
                address,
                parent: hot.get(parent as usize)?.address,
                entries: self.entries(address, skew).ok()?,
            });
        }
        Some(fragments)
    }

    /// An entry's value is twice its input offset, plus 1 for a branch. The first few entries keep
    /// their offsets, plus `skew`, and so have only a flag each.
    fn entries(&mut self, fragment: Address, skew: u64) -> gimli::Result<Vec<Entry>> {
        let count = self.number()?;
        let unmoved = self.number()?;
        let flags = self.bytes.split(unmoved.div_ceil(8) as usize)?;

        let mut entries = Vec::new();
        let mut value: u64 = 0;
        for index in 0..count {
            let address = self.next_address()?;
            value = if index < unmoved {
                let flag = flags[index as usize / 8] >> (index % 8) & 1;
                (address - fragment).wrapping_add(skew) << 1 | u64::from(flag)
            } else {
                value.wrapping_add_signed(self.bytes.read_sleb128()?)
            };

            let is_branch = value & 1 == 1;
            if !is_branch {
                self.bytes.skip(HASH_SIZE)?;
                let _input_block = self.number()?;
            }
            entries.push(Entry {
                address,
                input_offset: value >> 1,
                is_branch,
            });
        }
        Ok(entries)
    }

    fn next_address(&mut self) -> gimli::Result<Address> {
        self.address = self.address + self.number()?;
        Ok(self.address)
    }

    fn number(&mut self) -> gimli::Result<u64> {
        self.bytes.read_uleb128()
    }
}
