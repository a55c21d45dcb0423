//! The three kinds of address. They coincide in simple binaries, so only types keep them apart.

use std::fmt;
use std::ops::{Add, Sub};

/// A link-time virtual address: what `objdump` and `nm` print.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Address(pub u64);

/// An address in a running process, after the loader placed the binary.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct RuntimeAddress(pub u64);

/// A position in a binary's file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct FileOffset(pub u64);

/// Wraps, as the CPU's address arithmetic does.
impl Add<u64> for Address {
    type Output = Self;

    #[inline]
    fn add(self, bytes: u64) -> Self {
        Self(self.0.wrapping_add(bytes))
    }
}

/// The distance in bytes. It wraps, so `address - start < size` tests for a range in one step.
impl Sub for Address {
    type Output = u64;

    #[inline]
    fn sub(self, other: Self) -> u64 {
        self.0.wrapping_sub(other.0)
    }
}

impl fmt::Display for Address {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{:#x}", self.0)
    }
}

impl fmt::Debug for Address {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, out)
    }
}

labels! {
    /// What the numbers in a profile's records are relative to.
    pub enum AddressSpace {
        /// Link-time addresses.
        Link = "link",
        /// Offsets in the binary's file, because the binary was not at hand.
        FileOffset = "file_offset",
        /// Run-time addresses that no file backs: the kernel, generated code.
        Runtime = "runtime",
    }
}

labels! {
    /// An instruction set.
    #[non_exhaustive]
    pub enum Architecture {
        /// x86-64.
        X86_64 = "x86_64",
        /// 64-bit Arm.
        Aarch64 = "aarch64",
    }
}
