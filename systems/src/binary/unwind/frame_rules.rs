//! Looks up how to leave the frame at an address, in `.eh_frame` or else `.debug_frame`.

use std::sync::OnceLock;

use dynoscope_schemas::{Address, Architecture};
use gimli::{
    BaseAddresses, CfaRule, CieOrFde, DebugFrame, EhFrame, Encoding, EndianSlice, LittleEndian,
    Register, RegisterRule, UnwindContext, UnwindExpression, UnwindSection, Vendor,
};

use super::eh_frame::find_eh_frame;
use crate::binary::image::{Image, POINTER_SIZE};

type Reader<'a> = EndianSlice<'a, LittleEndian>;

/// How to find the caller's registers from one address of a function.
pub struct FrameRule {
    /// The canonical frame address (CFA), which is the caller's stack pointer.
    pub(super) frame_address: Formula,
    /// The registers that differ in the caller.
    pub(super) restored: Vec<(Register, Recovery)>,
    pub(super) return_register: Register,
    /// The function has no caller, as the first of a thread.
    pub(super) is_outermost: bool,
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
    eh_frame_index: Vec<IndexEntry>,
    debug_frame: OnceLock<(Vec<u8>, Vec<IndexEntry>)>,
}

/// Where the entry for the code from `start` on lies in its section.
struct IndexEntry {
    start: Address,
    offset: usize,
}

impl FrameTables {
    pub fn new(image: Image) -> Self {
        let (section, bases) = eh_frame_of(&image);
        Self {
            eh_frame_index: index_of(&section, &bases),
            debug_frame: OnceLock::new(),
            image,
        }
    }

    pub fn rule_at(&self, address: Address) -> Option<FrameRule> {
        let (section, bases) = eh_frame_of(&self.image);
        find_rule(&section, &bases, &self.eh_frame_index, address)
            .or_else(|| self.debug_rule_at(address))
    }

    /// Go has only this table, and so has C without unwind tables.
    fn debug_rule_at(&self, address: Address) -> Option<FrameRule> {
        let bases = BaseAddresses::default();
        let (bytes, index) = self.debug_frame.get_or_init(|| {
            let bytes = self.image.debug_section(".debug_frame").unwrap_or_default();
            let index = index_of(&debug_frame_in(&bytes, &self.image), &bases);
            (bytes.into_owned(), index)
        });
        find_rule(&debug_frame_in(bytes, &self.image), &bases, index, address)
    }
}

fn eh_frame_of(image: &Image) -> (EhFrame<Reader<'_>>, BaseAddresses) {
    let (address, bytes) = find_eh_frame(image).unwrap_or((Address(0), &[]));
    let mut section = EhFrame::new(bytes, LittleEndian);
    section.set_vendor(vendor_of(image));
    (section, BaseAddresses::default().set_eh_frame(address.0))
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

fn find_rule<'a, Section>(
    section: &Section,
    bases: &BaseAddresses,
    index: &[IndexEntry],
    address: Address,
) -> Option<FrameRule>
where
    Section: UnwindSection<Reader<'a>>,
{
    let following = index.partition_point(|entry| entry.start <= address);
    let offset = index[..following].last()?.offset;
    let entry = section
        .fde_from_offset(bases, offset.into(), Section::cie_from_offset)
        .ok()?;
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
    Some(FrameRule {
        frame_address,
        restored,
        return_register,
        is_outermost: row.register(return_register) == Some(RegisterRule::Undefined),
        is_signal_frame: entry.is_signal_trampoline(),
    })
}
