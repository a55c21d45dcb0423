//! What differs between compilers: the flags that a profile needs, names, and discriminators.

use bevy_ecs::prelude::*;

use crate::binary::{Binary, Compiler};

/// gcc reads a discriminator from this version on. Before, it adds up a line's counts.
const FIRST_GCC_WITH_DISCRIMINATORS: u32 = 13;
/// It also began to pack its discriminators, and to tell clones apart.
pub const FIRST_GCC_WITH_VERSION_3: u32 = 16;
const FIRST_RUSTC_WITH_NEW_OPTION: u32 = 98;
/// LLVM defines this symbol if its back end added to the discriminators.
const FLOW_SENSITIVE_MARK: &[u8] = b"__llvm_fs_discriminator__";

#[derive(Resource, Clone, Copy, Debug, PartialEq, Eq)]
pub enum SampleFormat {
    /// For clang and rustc.
    Llvm,
    Gcc,
}

/// The flags that both the profiled build and the one that uses the profile need.
pub fn debug_flags(format: SampleFormat, binary: &Binary) -> &'static str {
    // valgrind 3.19 cannot read the version 5 that clang writes by default.
    match (format, Compiler::rustc_release(binary)) {
        (SampleFormat::Gcc, _) => "`-gdwarf-4`",
        (SampleFormat::Llvm, None) => "`-gdwarf-4 -fdebug-info-for-profiling`",
        (SampleFormat::Llvm, Some(..FIRST_RUSTC_WITH_NEW_OPTION)) => {
            "`-Cdebuginfo=1 -Zdebug-info-for-profiling` and RUSTC_BOOTSTRAP=1"
        }
        (SampleFormat::Llvm, Some(_)) => {
            "`-Cdebuginfo=1 -Zdebuginfo-for-profiling` and RUSTC_BOOTSTRAP=1"
        }
    }
}

impl SampleFormat {
    pub const fn of(compiler: Compiler) -> Self {
        match compiler {
            Compiler::Clang | Compiler::Rustc => Self::Llvm,
            Compiler::Gcc => Self::Gcc,
        }
    }
}

/// The major version in a producer such as "GNU C17 12.2.0 -O2".
pub fn gcc_version(producer: &str) -> Option<u32> {
    let version = producer.strip_prefix("GNU ")?.split(' ').nth(1)?;
    let is_assembler = producer.starts_with("GNU AS ");
    version
        .split('.')
        .next()?
        .parse()
        .ok()
        .filter(|_| !is_assembler)
}

/// How the discriminators of one compilation unit are read.
#[derive(Clone, Copy)]
pub enum Discriminators {
    /// They mean nothing to the compiler that the profile is for.
    Ignored,
    /// Those of gcc 13 to 15 are plain numbers.
    Plain,
    /// gcc 16 has a base in 8 bits, a factor in 7 and a copy number in 11 (`gcc/input.h`).
    Hierarchical,
    /// LLVM packs a base, a duplication factor and a copy number.
    Packed,
    /// The low byte is the base, and later passes add to the rest.
    FlowSensitive,
}

pub struct Discriminator {
    /// What the compiler looks up.
    pub base: u16,
    /// How many turns of a loop one execution stands for, after unrolling or vectorising.
    pub factor: i64,
    /// Tells apart the copies of a statement, whose counts add up.
    pub copy: u16,
}

impl Discriminators {
    pub fn of(binary: &Binary, producer: &str, format: SampleFormat) -> Self {
        match (format, gcc_version(producer)) {
            (SampleFormat::Gcc, Some(FIRST_GCC_WITH_VERSION_3..)) => Self::Hierarchical,
            (SampleFormat::Gcc, Some(FIRST_GCC_WITH_DISCRIMINATORS..)) => Self::Plain,
            (SampleFormat::Gcc, _) | (SampleFormat::Llvm, Some(_)) => Self::Ignored,
            (SampleFormat::Llvm, None) => {
                match binary.symbols().named(FLOW_SENSITIVE_MARK).next() {
                    Some(_) => Self::FlowSensitive,
                    None => Self::Packed,
                }
            }
        }
    }

    pub fn decode(self, encoded: u64) -> Discriminator {
        let mut copy = 0;
        let (base, factor) = match self {
            Self::Ignored => (0, 1),
            Self::Plain => (encoded as u16, 1),
            Self::Hierarchical => {
                copy = (encoded >> 15) as u16 & 0x7ff;
                (u16::from(encoded as u8), (encoded >> 8) as u16 & 0x7f)
            }
            Self::FlowSensitive => (u16::from(encoded as u8), 1),
            Self::Packed => {
                let (base, rest) = unpack(encoded);
                (base, unpack(rest).0)
            }
        };
        Discriminator {
            base,
            factor: factor.max(1).into(),
            copy,
        }
    }
}

/// Splits the lowest field off. It is 1 bit for 0, 7 bits for a value under 32, and else 14.
fn unpack(encoded: u64) -> (u16, u64) {
    const IS_ZERO: u64 = 1;
    const IS_LONG: u64 = 1 << 6;

    let low_bits = (encoded >> 1) as u16 & 0x1f;
    if encoded & IS_ZERO != 0 {
        (0, encoded >> 1)
    } else if encoded & IS_LONG == 0 {
        (low_bits, encoded >> 7)
    } else {
        let high_bits = (encoded >> 7) as u16 & 0x7f;
        (high_bits << 5 | low_bits, encoded >> 14)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn decoded(encoded: u64) -> (u16, i64) {
        let discriminator = Discriminators::Packed.decode(encoded);
        (discriminator.base, discriminator.factor)
    }

    #[test]
    fn packed_fields_have_three_widths() {
        assert_eq!(decoded(0), (0, 1));
        assert_eq!(decoded(3 << 1), (3, 1));
        assert_eq!(decoded(1 | 4 << 2), (0, 4));
        // 100 is 3 × 32 + 4.
        assert_eq!(decoded(4 << 1 | 1 << 6 | 3 << 7 | 8 << 15), (100, 8));
    }

    #[test]
    fn gcc_16_has_fields_of_fixed_widths() {
        let decoded = Discriminators::Hierarchical.decode(5 << 15 | 4 << 8 | 3);
        assert_eq!((decoded.base, decoded.factor, decoded.copy), (3, 4, 5));
    }
}
