//! Adds the jumps of retpolines, which callgrind takes for returns and does not record.
//!
//! Their targets show as functions that were entered more often than any record explains. With one
//! retpoline in a binary, that is where those entries came from.

use std::collections::BTreeMap;

use dynoscope_schemas::{Address, Basis, FunctionKind, RecordKind};

use super::BinariesBySpace;
use crate::binary::Binary;
use crate::code::idioms::is_retpoline_jump;
use crate::core::Diagnostic;
use crate::profile::callgrind::FORMAT;
use crate::profile::{Location, Profile, Record, weight};

/// Bytes in the `mov [rsp], REGISTER` before a retpoline's `ret`.
const STORE_SIZE: u64 = 4;

pub(super) fn add_jumps(profile: &mut Profile, binaries: &BinariesBySpace) {
    let mut jumps_by_place: BTreeMap<(u32, u32), Vec<Record>> = BTreeMap::new();
    for record in &profile.records {
        if record.kind == RecordKind::Instruction
            && profile.sources[record.source as usize].format == FORMAT
            && let Some(binary) = binaries.get(record.from.space)
            && is_retpoline_at(binary, Address(record.from.offset))
        {
            jumps_by_place
                .entry((record.source, record.from.space))
                .or_default()
                .push(*record);
        }
    }

    for ((_, space), jumps) in jumps_by_place {
        let Some(binary) = binaries.get(space) else {
            continue;
        };
        let added = unexplained_entries(&profile.records, &jumps[0], binary);
        if jumps.len() == 1 && weight(&added) <= jumps[0].count {
            profile.records.extend(added);
            continue;
        }
        let message = format!(
            "{}: callgrind does not record where retpolines go, so those calls have no targets; \
             use `record --exact`",
            binary.file_name()
        );
        profile
            .diagnostics
            .push(Diagnostic::warning("retpolines", message));
    }
}

fn is_retpoline_at(binary: &Binary, address: Address) -> bool {
    if !binary.is_return(address) {
        return false;
    }
    let store = binary.decode_at(Address(address.0.wrapping_sub(STORE_SIZE)));
    match (store, binary.decode_at(address)) {
        (Some(store), Some(jump)) => {
            store.end() == address && is_retpoline_jump(binary, &[store, jump], 1)
        }
        _ => false,
    }
}

/// A branch from `jump` for the entries of each of the binary's functions that have no record.
fn unexplained_entries(records: &[Record], jump: &Record, binary: &Binary) -> Vec<Record> {
    let is_entry = |location: Location| {
        let address = Address(location.offset);
        let starts_function = binary.function_at(address).is_some_and(|function| {
            function.address == address && function.kind == FunctionKind::Function
        });
        location.space == jump.from.space && starts_function && address != binary.image().entry
    };

    let mut balances: BTreeMap<Location, i64> = BTreeMap::new();
    for record in records.iter().filter(|record| record.source == jump.source) {
        let change = if record.kind == RecordKind::Instruction {
            record.count
        } else {
            -record.count
        };
        if is_entry(record.to) {
            let balance = balances.entry(record.to).or_default();
            *balance = balance.saturating_add(change);
        }
    }

    balances.retain(|_, balance| *balance > 0);
    balances
        .into_iter()
        .map(|(entry, count)| Record {
            basis: Basis::Instructions,
            source: jump.source,
            ..Record::branch(jump.from, entry, count, 0)
        })
        .collect()
}
