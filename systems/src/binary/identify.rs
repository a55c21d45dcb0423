//! Says what a file is, for the message when it is not what was asked for.

/// What a file appears to be.
#[derive(Clone, Copy)]
pub struct FileIdentity {
    pub category: FileCategory,
    /// A phrase for a message, such as "a script".
    pub description: &'static str,
}

/// The kinds of file that call for different advice.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum FileCategory {
    Empty,
    Elf,
    Script,
    /// A profile, a recording or a table, whether or not dynoscope reads its format.
    Profile,
    Compressed,
    Text,
    Utf16Text,
    /// A known format that is none of the above.
    Other,
    Unknown,
}

/// Identifies a file by its first bytes.
pub fn identify(bytes: &[u8]) -> FileIdentity {
    const SAMPLE_LENGTH: usize = 256;

    let sample = &bytes[..bytes.len().min(SAMPLE_LENGTH)];
    let (category, description) = if let Some(format) = by_magic_number(sample) {
        format
    } else if sample.is_empty() {
        (FileCategory::Empty, "an empty file")
    } else if looks_like_utf16(sample) {
        (FileCategory::Utf16Text, "UTF-16 text")
    } else if looks_like_text(sample) {
        (FileCategory::Text, "a text file")
    } else {
        (FileCategory::Unknown, "data of an unknown kind")
    };
    FileIdentity {
        category,
        description,
    }
}

/// Returns a phrase such as "a script" or "an ELF binary", or `None` if nothing fits.
pub fn describe(bytes: &[u8]) -> Option<&'static str> {
    let identity = identify(bytes);
    (identity.category != FileCategory::Unknown).then_some(identity.description)
}

fn by_magic_number(bytes: &[u8]) -> Option<(FileCategory, &'static str)> {
    for (category, formats) in MAGIC_NUMBERS {
        for (magic, description) in *formats {
            if bytes.starts_with(magic) {
                return Some((*category, description));
            }
        }
    }
    None
}

/// Every second byte of ASCII text in UTF-16 is zero.
fn looks_like_utf16(sample: &[u8]) -> bool {
    let zeros = sample.iter().filter(|byte| **byte == 0).count();
    sample.len() > 4 && zeros == sample.len() / 2
}

fn looks_like_text(sample: &[u8]) -> bool {
    sample
        .iter()
        .all(|byte| !byte.is_ascii_control() || byte.is_ascii_whitespace())
}

/// The first bytes of a format, and its description.
type MagicNumber = (&'static [u8], &'static str);

const MAGIC_NUMBERS: &[(FileCategory, &[MagicNumber])] = &[
    (FileCategory::Elf, &[(b"\x7fELF", "an ELF binary")]),
    (FileCategory::Script, &[(b"#!", "a script")]),
    (FileCategory::Profile, PROFILE_FORMATS),
    (FileCategory::Compressed, COMPRESSION_FORMATS),
    (FileCategory::Utf16Text, BYTE_ORDER_MARKS),
    (FileCategory::Other, OTHER_FORMATS),
];

const PROFILE_FORMATS: &[MagicNumber] = &[
    (b"PERFILE2", "a perf recording"),
    (b"PAR1", "a Parquet table"),
    (b"ARROW1", "an Arrow table"),
    (b"# callgrind", "a callgrind profile"),
    (b"\x81rforpl\xff", "a raw LLVM instrumentation profile"),
    (b"\xfflprofi\x81", "an LLVM instrumentation profile"),
    (b"gmon", "a gprof profile"),
];

const COMPRESSION_FORMATS: &[MagicNumber] = &[
    (b"\x1f\x8b", "gzip-compressed data"),
    (b"\x28\xb5\x2f\xfd", "zstd-compressed data"),
    (b"\xfd7zXZ", "xz-compressed data"),
    (b"BZh", "bzip2-compressed data"),
];

const BYTE_ORDER_MARKS: &[MagicNumber] =
    &[(b"\xff\xfe", "UTF-16 text"), (b"\xfe\xff", "UTF-16 text")];

const OTHER_FORMATS: &[MagicNumber] = &[
    (b"MZ", "a Windows (PE) program"),
    (b"\xcf\xfa\xed\xfe", "a macOS (Mach-O) program"),
    (b"\xce\xfa\xed\xfe", "a macOS (Mach-O) program"),
    (
        b"\xca\xfe\xba\xbe",
        "a macOS (Mach-O) universal program or a Java class",
    ),
    (b"\0asm", "a WebAssembly module"),
    (b"!<arch>", "a static library (an ar archive)"),
    (b"!<thin>", "a static library (an ar archive)"),
    (b"BC\xc0\xde", "LLVM bitcode"),
    (b"/* GNU ld script", "a linker script"),
    (b"PK\x03\x04", "a zip archive"),
    (b"adcg", "a gcov data file"),
];
