//! Folds recursion out of a deep stack, since nearly every such stack would be a new one.
//!
//! An address that is on the stack already is kept as a repeat, unless it is among the repeats that
//! the stack ends in: then the stack goes back to there. So `a b a b a b c` becomes `a b a b c`. Every
//! address stays, and each still follows one that it really followed, so inclusive costs stay exact.

use dynoscope_schemas::RuntimeAddress;
use rustc_hash::FxHashSet;

/// `addresses` has the outermost first. The innermost stays the last.
pub fn fold_recursion(addresses: &mut Vec<RuntimeAddress>) {
    let mut seen = FxHashSet::default();
    let mut kept = 0;
    let mut first_repeat = 0;
    for position in 0..addresses.len() {
        let address = addresses[position];
        let repeats = &addresses[first_repeat..kept];
        if let Some(earlier) = repeats.iter().position(|repeat| *repeat == address) {
            kept = first_repeat + earlier + 1;
            continue;
        }
        addresses[kept] = address;
        kept += 1;
        if seen.insert(address.0) {
            first_repeat = kept;
        }
    }
    addresses.truncate(kept);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn repeats_fold_onto_their_first() {
        for (stack, expected) in [
            ("abc", "abc"),
            ("abababc", "ababc"),
            ("maaaaab", "maab"),
            ("abcacbcbca", "abca"),
        ] {
            let mut addresses = stack
                .bytes()
                .map(|byte| RuntimeAddress(byte.into()))
                .collect();
            fold_recursion(&mut addresses);
            let folded: String = addresses
                .iter()
                .map(|address| address.0 as u8 as char)
                .collect();
            assert_eq!(folded, expected);
        }
    }
}
