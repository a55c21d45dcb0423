//! Whether an AArch64 instruction loads, stores, or does both.

use dynoscope_schemas::Traits;

use super::word::{BitPattern, LoadStoreClass, Word};

const NEITHER: Traits = Traits::empty();
const BOTH: Traits = Traits::LOAD.union(Traits::STORE);

/// `dc zva` zeroes a cache line, `dc gva` sets its tags, and `dc gzva` does both.
const CACHE_LINE_STORES: [BitPattern; 3] = [
    BitPattern::new(0xffff_ffe0, 0xd50b_7420),
    BitPattern::new(0xffff_ffe0, 0xd50b_7460),
    BitPattern::new(0xffff_ffe0, 0xd50b_7480),
];

/// SVE's `prfb`, `prfh`, `prfw` and `prfd`, which are encoded among its loads.
const SVE_PREFETCHES: [BitPattern; 5] = [
    // Scalar plus immediate, and scalar plus scalar.
    BitPattern::new(0xffc0_8010, 0x85c0_0000),
    BitPattern::new(0xfe60_e010, 0x8400_c000),
    // Vector plus immediate, with elements of 32 or 64 bits.
    BitPattern::new(0xbe60_e010, 0x8400_e000),
    // Scalar plus a vector of 32-bit offsets, and of 64-bit offsets.
    BitPattern::new(0xbfa0_8010, 0x8420_0000),
    BitPattern::new(0xffe0_8010, 0xc460_8000),
];

/// `ld64b`, `st64b`, `st64bv` and `st64bv0` lie here, among the atomics.
const BLOCK_OF_64_BYTES: BitPattern = BitPattern::new(0xffe0_8c00, 0xf820_8000);

/// The word's [`Traits::LOAD`] and [`Traits::STORE`].
#[inline]
pub fn of(word: Word) -> Traits {
    if !word.is_load_or_store() {
        return of_other_group(word);
    }
    match word.load_store_class() {
        LoadStoreClass::ExclusiveOrStructure => of_exclusive_or_structure(word),
        LoadStoreClass::LiteralOrExtension if word.bit(24) => of_extension(word),
        LoadStoreClass::LiteralOrExtension => of_literal(word),
        LoadStoreClass::Pair => by_load_bit(word),
        LoadStoreClass::Single => of_single(word),
    }
}

/// The access of an instruction outside the group "Loads and Stores".
#[inline]
fn of_other_group(word: Word) -> Traits {
    match word.bits(31, 25) {
        // SVE gathers and contiguous loads
        0b100_0010 | 0b101_0010 | 0b110_0010 if !word.matches_any(&SVE_PREFETCHES) => Traits::LOAD,
        // SVE stores
        0b111_0010 => Traits::STORE,
        // SME tiles
        0b111_0000 => load_or_store(!word.bit(21)),
        // SME2 groups of vectors
        0b101_0000 if !word.bit(23) => load_or_store(!word.bit(21)),
        0b110_1010 if word.matches_any(&CACHE_LINE_STORES) => Traits::STORE,
        _ => NEITHER,
    }
}

#[inline]
fn of_exclusive_or_structure(word: Word) -> Traits {
    // Bit 23 marks `cas`. Without it, bit 31 tells an exclusive pair from `casp`.
    let is_privileged_swap = word.bit(21) && (word.bit(23) || !word.bit(31));
    let is_unprivileged_swap = word.bit(24) && word.bit(23);
    let is_compare_and_swap =
        !word.transfers_vector() && (is_privileged_swap || is_unprivileged_swap);
    if is_compare_and_swap {
        BOTH
    } else {
        by_load_bit(word)
    }
}

#[inline]
fn of_literal(word: Word) -> Traits {
    let is_prefetch = !word.transfers_vector() && word.size() == 3;
    if is_prefetch { NEITHER } else { Traits::LOAD }
}

#[inline]
fn of_extension(word: Word) -> Traits {
    let variant = word.bits(11, 10);
    if word.bit(21) {
        // These are memory tags, of which only `ldg` and `ldgm` load, and 128-bit atomics.
        let is_tag = word.size() == 3;
        let is_tag_load = word.bit(22) && variant == 0;
        if is_tag {
            load_or_store(is_tag_load)
        } else {
            BOTH
        }
    } else if variant == 1 {
        // MOPS either sets memory or copies it.
        let is_set = word.opc() == 3;
        if is_set { Traits::STORE } else { BOTH }
    } else if variant == 2 {
        // These are the ordered accesses of RCPC3.
        by_load_bit(word)
    } else {
        by_opc(word)
    }
}

#[inline]
fn of_single(word: Word) -> Traits {
    if !word.bit(24) && word.bit(21) {
        let is_ldapr = !word.transfers_vector() && word.bits(15, 12) == 0b1100;
        // The same class with an operation of 0 is `swp`.
        let is_block = word.matches(BLOCK_OF_64_BYTES) && word.bits(14, 12) != 0;
        match word.bits(11, 10) {
            // `ldapr` is encoded among the atomics.
            0b00 if is_ldapr => return Traits::LOAD,
            0b00 if is_block => return load_or_store(word.bit(14)),
            0b00 => return BOTH,
            // These are the loads with pointer authentication.
            0b01 | 0b11 => return Traits::LOAD,
            _ => {}
        }
    }

    if !word.transfers_vector() && word.is_prefetch() {
        NEITHER
    } else {
        by_opc(word)
    }
}

/// The direction of a transfer of one register. For a vector, the high bit of `opc` is part of the
/// size.
#[inline]
fn by_opc(word: Word) -> Traits {
    if word.transfers_vector() {
        by_load_bit(word)
    } else {
        load_or_store(word.opc() != 0)
    }
}

/// The direction that `L`, bit 22, gives.
#[inline]
fn by_load_bit(word: Word) -> Traits {
    load_or_store(word.bit(22))
}

#[inline]
fn load_or_store(is_load: bool) -> Traits {
    if is_load { Traits::LOAD } else { Traits::STORE }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[track_caller]
    fn check(text: &str, word: u32, expected: Traits) {
        assert_eq!(of(Word(word)), expected, "{text}");
    }

    /// The words are from `llvm-mc -show-encoding`, and the accesses from the Arm manual.
    #[test]
    fn classifies_memory_access_also_where_the_decoder_gives_up() {
        check("ldr x0, [x1]", 0xf940_0020, Traits::LOAD);
        check("stp x29, x30, [sp, #-16]!", 0xa9bf_7bfd, Traits::STORE);
        check("ldar w0, [x1]", 0x88df_fc20, Traits::LOAD);
        check("stlxr w2, x0, [x1]", 0xc802_fc20, Traits::STORE);
        check("cas x0, x2, [x1]", 0xc8a0_7c22, BOTH);
        check("ldadd x0, x2, [x1]", 0xf820_0022, BOTH);
        check("ldapr x0, [x1]", 0xf8bf_c020, Traits::LOAD);
        check("prfm pldl1keep, [x1]", 0xf980_0020, NEITHER);
        check("st1 {v0.16b}, [x1]", 0x4c00_7020, Traits::STORE);
        check("ld1w {z0.s}, p0/z, [x1]", 0xa540_a020, Traits::LOAD);
        check("st1w {z0.s}, p0, [x1]", 0xe540_e020, Traits::STORE);
        check("cpyfp [x0]!, [x1]!, x2!", 0x1901_0440, BOTH);
        check("setp [x0]!, x1!, x2", 0x19c2_0420, Traits::STORE);
        check("dc zva, x0", 0xd50b_7420, Traits::STORE);
        check("add x0, x1, x2", 0x8b02_0020, NEITHER);
    }
}
