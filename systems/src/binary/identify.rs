//! Says what a file is, for the message when it is not what was asked for.

/// "a shell script", "an ELF file" and so on; `None` if nothing fits.
pub fn describe(bytes: &[u8]) -> Option<&'static str> {
    const MAGIC: &[(&[u8], &str)] = &[
        (b"\x7fELF", "an ELF binary"),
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
        (b"#!", "a script"),
        (b"/* GNU ld script", "a linker script"),
        (b"PERFILE2", "a perf recording"),
        (b"PAR1", "a Parquet table"),
        (b"ARROW1", "an Arrow table"),
        (b"# callgrind", "a callgrind profile"),
        (b"\x1f\x8b", "gzip-compressed data"),
        (b"\x28\xb5\x2f\xfd", "zstd-compressed data"),
        (b"\xfd7zXZ", "xz-compressed data"),
        (b"BZh", "bzip2-compressed data"),
        (b"PK\x03\x04", "a zip archive"),
        (b"\x81rforpl\xff", "a raw LLVM instrumentation profile"),
        (b"\xfflprofi\x81", "an LLVM instrumentation profile"),
        (b"adcg", "a gcov data file"),
        (b"gmon", "a gprof profile"),
        (b"\xff\xfe", "UTF-16 text"),
        (b"\xfe\xff", "UTF-16 text"),
    ];
    let start = &bytes[..bytes.len().min(256)];
    let is_text = start
        .iter()
        .all(|byte| !byte.is_ascii_control() || byte.is_ascii_whitespace());
    match MAGIC.iter().find(|(magic, _)| bytes.starts_with(magic)) {
        Some((_, name)) => Some(name),
        None if bytes.is_empty() => Some("an empty file"),
        None if start.len() > 4
            && start.iter().filter(|byte| **byte == 0).count() == start.len() / 2 =>
        {
            Some("UTF-16 text")
        }
        None => is_text.then_some("a text file"),
    }
}

/// The name of an ELF machine that dynoscope does not decode.
pub fn machine_name(machine: u16) -> String {
    let name = match machine {
        3 => "32-bit x86",
        8 => "MIPS",
        20 | 21 => "PowerPC",
        22 => "s390",
        40 => "32-bit Arm",
        43 => "SPARC",
        62 => "x86-64",
        183 => "AArch64",
        243 => "RISC-V",
        247 => "BPF",
        258 => "LoongArch",
        _ => return format!("machine type {machine}"),
    };
    name.to_owned()
}
