//! Looks up how to leave the frame at an address: in Go's own table, in `.eh_frame`, or else in
//! `.debug_frame`.

use std::ops::Range;
use std::path::PathBuf;
use std::sync::OnceLock;

use dynoscope_schemas::{Address, Architecture};
use gimli::{
    BaseAddresses, CfaRule, CieOrFde, DebugFrame, EhFrame, EhFrameHdr, Encoding, EndianSlice,
    FrameDescriptionEntry, LittleEndian, Register, RegisterRule, UnwindContext, UnwindExpression,
    UnwindSection, Vendor,
};

use super::eh_frame::find_eh_frame;
use crate::binary::debug_file::{self, DebugSearch};
use crate::binary::go_table::{GoTable, TablePlace};
use crate::binary::image::{Image, POINTER_SIZE};

type Reader<'a> = EndianSlice<'a, LittleEndian>;
type Entry<'a> = FrameDescriptionEntry<Reader<'a>>;

/// How to find the caller's registers from one address of a function.
pub struct FrameRule {
    /// The function, or its cold part.
    pub code: Range<Address>,
    pub(super) way: Way,
}

pub(super) enum Way {
    /// The function has no caller, as the first of a thread.
    Outermost,
    Described(Description),
    /// With how far the stack pointer has moved since the entry.
    Go(u64),
    /// Only the frame pointer leads back to the caller's stack.
    GoOnAnotherStack,
}

pub(super) struct Description {
    /// The canonical frame address (CFA), which is the caller's stack pointer.
    pub(super) frame_address: Formula,
    /// The registers that differ in the caller.
    pub(super) restored: Vec<(Register, Recovery)>,
    pub(super) return_register: Register,
    /// The caller was interrupted, and made no call.
    pub(super) is_signal_frame: bool,
}

pub(super) enum Formula {
    RegisterPlus(Register, i64),
    FramePlus(i64),
    Expression(Box<[u8]>, Encoding),
}

pub(super) enum Recovery {
    SavedAt(Formula),
    Equals(Formula),
}

pub struct FrameTables {
    pub image: Image,
    sysroot: Option<PathBuf>,
    go_table: OnceLock<Option<TablePlace>>,
    /// Only for a file that has no index of its own.
    eh_frame_index: OnceLock<Vec<IndexEntry>>,
    debug_frame: OnceLock<(Vec<u8>, Vec<IndexEntry>)>,
}

/// Where the entry for the code from `start` on lies in its section.
struct IndexEntry {
    start: Address,
    offset: usize,
}

impl FrameRule {
    pub fn is_outermost(&self) -> bool {
        matches!(self.way, Way::Outermost)
    }

    pub fn is_go(&self) -> bool {
        matches!(self.way, Way::Go(_) | Way::GoOnAnotherStack)
    }
}

impl FrameTables {
    pub fn new(image: Image, sysroot: Option<PathBuf>) -> Self {
        Self {
            image,
            sysroot,
            go_table: OnceLock::new(),
            eh_frame_index: OnceLock::new(),
            debug_frame: OnceLock::new(),
        }
    }

    pub fn rule_at(&self, address: Address) -> Option<FrameRule> {
        self.go_rule_at(address)
            .or_else(|| self.eh_rule_at(address))
            .or_else(|| self.debug_rule_at(address))
    }

    /// Go's `.debug_frame` says neither where a stack ends nor where it is switched.
    fn go_rule_at(&self, address: Address) -> Option<FrameRule> {
        let place = self.go_table.get_or_init(|| TablePlace::find(&self.image));
        let table = GoTable::at(&self.image, place.as_ref()?)?;
        let function = table.function_at(address)?;
        let way = if function.is_outermost() {
            Way::Outermost
        } else if function.switches_stack() {
            Way::GoOnAnotherStack
        } else {
            Way::Go(table.frame_size(&function, address)?)
        };
        Some(FrameRule {
            code: function.extent,
            way,
        })
    }

    fn eh_rule_at(&self, address: Address) -> Option<FrameRule> {
        let (section, bases) = eh_frame_of(&self.image);
        let header = self.image.eh_frame_hdr.and_then(|start| {
            let header = EhFrameHdr::new(self.image.bytes_at(start), LittleEndian);
            header.parse(&bases, POINTER_SIZE).ok()
        });
        let entry = match header.as_ref().and_then(|header| header.table()) {
            Some(table) => table
                .fde_for_address(&section, &bases, address.0, EhFrame::cie_from_offset)
                .ok()?,
            None => {
                let index = self
                    .eh_frame_index
                    .get_or_init(|| index_of(&section, &bases));
                find_entry(&section, &bases, index, address)?
            }
        };
        rule_in(&section, &bases, &entry, address)
    }

    /// C without unwind tables has only this one, which stripping moves to the debug file.
    fn debug_rule_at(&self, address: Address) -> Option<FrameRule> {
        const NAME: &str = ".debug_frame";

        let bases = BaseAddresses::default();
        let (bytes, index) = self.debug_frame.get_or_init(|| {
            let mut bytes = self
                .image
                .debug_section(NAME)
                .unwrap_or_default()
                .into_owned();
            let search = DebugSearch {
                file: None,
                sysroot: self.sysroot.as_deref(),
            };
            if bytes.is_empty()
                && let Ok(Some(debug)) = debug_file::find(&self.image, search)
            {
                bytes = debug.debug_section(NAME).unwrap_or_default().into_owned();
            }
            let index = index_of(&debug_frame_in(&bytes, &self.image), &bases);
            (bytes, index)
        });
        let section = debug_frame_in(bytes, &self.image);
        let entry = find_entry(&section, &bases, index, address)?;
        rule_in(&section, &bases, &entry, address)
    }
}

fn eh_frame_of(image: &Image) -> (EhFrame<Reader<'_>>, BaseAddresses) {
    let (address, bytes) = find_eh_frame(image).unwrap_or((Address(0), &[]));
    let mut section = EhFrame::new(bytes, LittleEndian);
    section.set_vendor(vendor_of(image));
    let bases = BaseAddresses::default()
        .set_eh_frame(address.0)
        .set_eh_frame_hdr(image.eh_frame_hdr.map_or(0, |header| header.0));
    (section, bases)
}

fn debug_frame_in<'a>(bytes: &'a [u8], image: &Image) -> DebugFrame<Reader<'a>> {
    let mut section = DebugFrame::new(bytes, LittleEndian);
    section.set_address_size(POINTER_SIZE);
    section.set_vendor(vendor_of(image));
    section
}

fn vendor_of(image: &Image) -> Vendor {
    if image.architecture == Architecture::X86_64 {
        Vendor::Default
    } else {
        Vendor::AArch64
    }
}

/// In address order. A damaged table yields the entries before the damage.
fn index_of<'a, Section>(section: &Section, bases: &BaseAddresses) -> Vec<IndexEntry>
where
    Section: UnwindSection<Reader<'a>>,
{
    let mut index = Vec::new();
    let mut records = section.entries(bases);
    while let Ok(Some(record)) = records.next() {
        if let CieOrFde::Fde(partial) = record
            && let Ok(entry) = partial.parse(Section::cie_from_offset)
        {
            index.push(IndexEntry {
                start: Address(entry.initial_address()),
                offset: entry.offset(),
            });
        }
    }
    index.sort_by_key(|entry| entry.start);
    index
}

fn find_entry<'a, Section>(
    section: &Section,
    bases: &BaseAddresses,
    index: &[IndexEntry],
    address: Address,
) -> Option<Entry<'a>>
where
    Section: UnwindSection<Reader<'a>>,
{
    let following = index.partition_point(|entry| entry.start <= address);
    let offset = index[..following].last()?.offset;
    section
        .fde_from_offset(bases, offset.into(), Section::cie_from_offset)
        .ok()
}

fn rule_in<'a, Section>(
    section: &Section,
    bases: &BaseAddresses,
    entry: &Entry<'a>,
    address: Address,
) -> Option<FrameRule>
where
    Section: UnwindSection<Reader<'a>>,
{
    let mut context = UnwindContext::new();
    let row = entry
        .unwind_info_for_address(section, bases, &mut context, address.0)
        .ok()?;

    let formula_of = |expression: &UnwindExpression<usize>| {
        let bytes = expression.get(section).ok()?.0.slice();
        Some(Formula::Expression(bytes.into(), entry.cie().encoding()))
    };
    let frame_address = match row.cfa() {
        CfaRule::RegisterAndOffset { register, offset } => {
            Formula::RegisterPlus(*register, *offset)
        }
        CfaRule::Expression(expression) => formula_of(expression)?,
    };

    let mut restored = Vec::new();
    for (register, rule) in row.registers() {
        let recovery = match rule {
            RegisterRule::Offset(offset) => Recovery::SavedAt(Formula::FramePlus(*offset)),
            RegisterRule::ValOffset(offset) => Recovery::Equals(Formula::FramePlus(*offset)),
            RegisterRule::Register(other) => Recovery::Equals(Formula::RegisterPlus(*other, 0)),
            RegisterRule::Expression(expression) => Recovery::SavedAt(formula_of(expression)?),
            RegisterRule::ValExpression(expression) => Recovery::Equals(formula_of(expression)?),
            _ => continue,
        };
        restored.push((*register, recovery));
    }

    let return_register = entry.cie().return_address_register();
    let way = if row.register(return_register) == Some(RegisterRule::Undefined) {
        Way::Outermost
    } else {
        Way::Described(Description {
            frame_address,
            restored,
            return_register,
            is_signal_frame: entry.is_signal_trampoline(),
        })
    };
    Some(FrameRule {
        code: Address(entry.initial_address())..Address(entry.end_address()),
        way,
    })
}
