//! Refuses any file but a linked ELF program or library for a supported architecture.

use std::fmt::Display;
use std::path::Path;

use dynoscope_schemas::Architecture;
use object::elf;

use crate::binary::identify::{FileCategory, identify};
use crate::core::{Error, Result};

const SUPPORTED: &str =
    "dynoscope reads 64-bit little-endian ELF programs and libraries for x86-64 and AArch64";

/// Returns the architecture of a supported file, and otherwise an error that says what the file is.
pub fn architecture(path: &Path, bytes: &[u8]) -> Result<Architecture> {
    if !bytes.starts_with(&elf::ELFMAG) {
        return Err(not_elf(path, bytes));
    }
    let Some(target) = ElfTarget::read(bytes) else {
        let description = "an ELF file that is cut off";
        return Err(refusal(path, description, "copy it again"));
    };

    let machine = machine_name(target.machine);
    if target.is_32_bit {
        let description = format!("a 32-bit ELF file for {machine}");
        return Err(refusal(path, description, SUPPORTED));
    }
    if target.is_big_endian {
        let description = format!("a big-endian ELF file for {machine}");
        return Err(refusal(path, description, SUPPORTED));
    }
    if target.file_type == elf::ET_REL {
        let description = "an object file, which has no addresses yet";
        let remedy = "name the linked program or library";
        return Err(refusal(path, description, remedy));
    }
    if target.file_type == elf::ET_CORE {
        let remedy = "name the program that it came from";
        return Err(refusal(path, "a core dump", remedy));
    }

    match target.machine {
        elf::EM_X86_64 => Ok(Architecture::X86_64),
        elf::EM_AARCH64 => Ok(Architecture::Aarch64),
        _ => {
            let description = format!("an ELF file for another architecture, {machine}");
            Err(refusal(path, description, SUPPORTED))
        }
    }
}

fn not_elf(path: &Path, bytes: &[u8]) -> Error {
    let identity = identify(bytes);
    let remedy = match identity.category {
        FileCategory::Script => "name the program that the script runs",
        FileCategory::Profile | FileCategory::Text | FileCategory::Utf16Text => {
            "the binary comes first, and a profile after -p"
        }
        _ => SUPPORTED,
    };
    let description = format!("{}, not an ELF binary", identity.description);
    refusal(path, description, remedy)
}

fn refusal(path: &Path, description: impl Display, remedy: &str) -> Error {
    Error::in_file(path, format_args!("this is {description}"), remedy)
}

/// The first fields of the ELF header, which have the same offsets in 32-bit and 64-bit files.
struct ElfTarget {
    is_32_bit: bool,
    is_big_endian: bool,
    file_type: elf::FileType,
    machine: elf::Machine,
}

impl ElfTarget {
    fn read(bytes: &[u8]) -> Option<Self> {
        const CLASS_OFFSET: usize = 4;
        const BYTE_ORDER_OFFSET: usize = 5;
        const TYPE_OFFSET: usize = 16;
        const MACHINE_OFFSET: usize = 18;

        let is_big_endian = *bytes.get(BYTE_ORDER_OFFSET)? == elf::ELFDATA2MSB.0;
        let read_u16 = |offset: usize| {
            let field = *bytes.get(offset..)?.first_chunk()?;
            if is_big_endian {
                Some(u16::from_be_bytes(field))
            } else {
                Some(u16::from_le_bytes(field))
            }
        };
        Some(Self {
            is_32_bit: *bytes.get(CLASS_OFFSET)? == elf::ELFCLASS32.0,
            is_big_endian,
            file_type: elf::FileType(read_u16(TYPE_OFFSET)?),
            machine: elf::Machine(read_u16(MACHINE_OFFSET)?),
        })
    }
}

fn machine_name(machine: elf::Machine) -> String {
    let name = match machine {
        elf::EM_386 => "32-bit x86",
        elf::EM_MIPS => "MIPS",
        elf::EM_PPC | elf::EM_PPC64 => "PowerPC",
        elf::EM_S390 => "s390",
        elf::EM_ARM => "32-bit Arm",
        elf::EM_SPARCV9 => "SPARC",
        elf::EM_X86_64 => "x86-64",
        elf::EM_AARCH64 => "AArch64",
        elf::EM_RISCV => "RISC-V",
        elf::EM_BPF => "BPF",
        elf::EM_LOONGARCH => "LoongArch",
        elf::Machine(number) => return format!("machine type {number}"),
    };
    name.to_owned()
}
