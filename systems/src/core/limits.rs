//! Limits on input, each far above anything real. `docs/inputs.md` states them.

/// Bytes in one line of a text profile.
pub const LINE_LENGTH: usize = 1 << 20;
/// Bytes that a compressed profile or debug section may expand to.
pub const DECOMPRESSED_SIZE: u64 = 64 << 30;
/// Beyond [`SMALL_EXPANSION`], how many times its own size compressed data may expand to.
pub const EXPANSION_RATIO: u64 = 1_000;
/// Bytes that any compressed data may expand to, whatever the ratio.
pub const SMALL_EXPANSION: u64 = 64 << 20;
/// Bytes of a debug file from a server.
pub const DOWNLOAD_SIZE: u64 = 16 << 30;
/// Entries in a symbol table.
pub const SYMBOLS: usize = 50_000_000;
/// Sections of a binary.
pub const SECTIONS: usize = 1 << 20;
/// Bytes in one function; longer stretches of code are split.
pub const FUNCTION_SIZE: u64 = 1 << 28;
/// Entries read from one jump table.
pub const JUMP_TABLE_ENTRIES: usize = 1 << 17;
/// Bytes in a symbol or a demangled name.
pub const NAME_LENGTH: usize = 1 << 18;
/// Nesting in a mangled name, a YAML profile, a folder of profiles or an inline chain.
pub const NESTING: usize = 128;
/// Distinct mapped files in a perf recording.
pub const MAPPED_FILES: usize = 65_000;
/// Frames of one call stack.
pub const STACK_DEPTH: usize = 65_536;
/// Frames of a sampled stack, beyond which its recursion is folded.
pub const UNFOLDED_DEPTH: usize = 128;
/// Tables that a `--plugin` may return.
pub const PLUGIN_TABLES: usize = 1_000;

/// How many bytes compressed data of this size may expand to.
pub fn expansion(compressed_size: usize) -> u64 {
    (compressed_size as u64)
        .saturating_mul(EXPANSION_RATIO)
        .clamp(SMALL_EXPANSION, DECOMPRESSED_SIZE)
}
