//! BOLT's YAML profile: edges and calls between numbered blocks.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::path::Path;

use dynoscope_schemas::{ProfileKind, RecordKind};
use rustc_hash::FxHashMap;
use serde::Deserialize;

use super::Recording;
use super::model::{BlockOffset, Location, Record, Space, saturate};
use crate::core::{Error, Result, limits};

#[derive(Deserialize)]
pub struct Document {
    header: Header,
    #[serde(default)]
    functions: Vec<Function>,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Header {
    binary_name: Option<String>,
    binary_build_id: Option<String>,
    #[serde(default)]
    profile_flags: Vec<String>,
    profile_events: Option<String>,
    dfs_order: Option<bool>,
    hash_func: Option<String>,
}

#[derive(Deserialize, Default)]
#[serde(default)]
struct Function {
    name: String,
    fid: u32,
    hash: u64,
    exec: u64,
    r#extern: u64,
    nblocks: u32,
    blocks: Vec<Block>,
}

#[derive(Deserialize, Default)]
#[serde(default)]
struct Block {
    bid: u32,
    insns: u32,
    hash: u64,
    exec: u64,
    events: u64,
    calls: Vec<Transfer>,
    succ: Vec<Transfer>,
}

/// A call (`off`, `fid`, `disc`) or an edge (`bid`).
#[derive(Deserialize, Default)]
#[serde(default)]
struct Transfer {
    off: u32,
    fid: u32,
    disc: u32,
    bid: u32,
    cnt: u64,
    mis: u64,
}

pub fn recognizes(text: &[u8]) -> bool {
    text.starts_with(b"---") || text.starts_with(b"header:")
}

pub fn parse(path: &Path, text: &[u8]) -> Result<Document> {
    let invalid = |cause: &dyn std::fmt::Display| {
        let cause = cause.to_string();
        let cause = format!(
            "this is no valid BOLT YAML profile: {}",
            cause.lines().next().unwrap_or_default()
        );
        Error::in_file(path, cause, "write it again with `llvm-bolt -w`")
    };
    // The crate's default budget is sized for configuration files. Without aliases, size follows the input's.
    let options = serde_saphyr::options! {
        budget: serde_saphyr::budget! {
            max_events: usize::MAX,
            max_nodes: usize::MAX,
            max_total_scalar_bytes: usize::MAX,
            max_aliases: 0,
            max_depth: limits::NESTING / 4,
        },
    };
    serde_saphyr::from_slice_with_options(text, options)
        .map_err(|error| invalid(&error.without_snippet()))
}

pub fn read(text: &[u8], recording: &mut Recording) -> Result<()> {
    let path = Path::new(&recording.source.path);
    let Document { header, functions } = parse(path, text)?;
    if header.dfs_order != Some(false) {
        let remedy = "write it again with `llvm-bolt -w` from LLVM 17 or later, or use the .fdata";
        return Err(Error::in_file(
            path,
            "its blocks are numbered depth-first (dfs-order)",
            remedy,
        ));
    }
    let is_plain = header.profile_flags.iter().any(|flag| flag == "sample");
    recording.source.event = header.profile_events.filter(|events| !events.is_empty());
    recording.source.kind = is_plain.then_some(ProfileKind::PlainSamples);
    let mut entry_of = |function: &Function| {
        (
            function.fid,
            Location {
                space: recording
                    .spaces
                    .intern(Space::Symbol(function.name.as_bytes().into())),
                offset: 0,
            },
        )
    };
    let entries: FxHashMap<u32, Location> = functions.iter().map(&mut entry_of).collect();
    let mut called: FxHashMap<u32, u64> = FxHashMap::default();
    for function in &functions {
        let blocks = Space::Blocks {
            function: function.name.as_bytes().into(),
            count: function.nblocks,
        };
        let space = recording.spaces.intern(blocks);
        let at = |block, offset| Location {
            space,
            offset: BlockOffset { block, offset }.pack(),
        };
        for block in &function.blocks {
            let branch = |from, to, it: &Transfer| {
                Record::branch(from, to, saturate(it.cnt), saturate(it.mis))
            };
            if is_plain {
                recording.records.push(Record::at(
                    RecordKind::Sample,
                    at(block.bid, Some(0)),
                    saturate(block.events),
                ));
                continue;
            }
            for edge in &block.succ {
                recording
                    .records
                    .push(branch(at(block.bid, None), at(edge.bid, Some(0)), edge));
                let looped = called.entry(function.fid).or_default();
                *looped = looped.saturating_add(if edge.bid == 0 { edge.cnt } else { 0 });
            }
            for call in &block.calls {
                let callee = entries
                    .get(&call.fid)
                    .filter(|_| call.disc == 0)
                    .copied()
                    .unwrap_or(Location::OUTSIDE);
                recording
                    .records
                    .push(branch(at(block.bid, Some(call.off)), callee, call));
                let total = called.entry(call.fid).or_default();
                *total = total.saturating_add(call.cnt);
            }
        }
    }
    for function in functions.iter().filter(|_| !is_plain) {
        let unexplained = function
            .exec
            .saturating_sub(called.get(&function.fid).copied().unwrap_or(0));
        recording.records.push(Record::branch(
            Location::OUTSIDE,
            entries[&function.fid],
            saturate(unexplained),
            0,
        ));
    }
    recording.derive_basis();
    Ok(())
}

impl Document {
    /// Adds another profile of the same binary.
    pub fn add(&mut self, other: Self, path: &Path) -> Result<()> {
        let mut functions: BTreeMap<_, _> = self
            .functions
            .drain(..)
            .map(|it| ((it.fid, it.name.clone()), it))
            .collect();
        let unlike = |cause: &str| {
            Err(Error::in_file(
                path,
                cause,
                "merge only like profiles of one build",
            ))
        };
        if (&other.header.profile_flags, &other.header.profile_events)
            != (&self.header.profile_flags, &self.header.profile_events)
        {
            return unlike("its kind or event differs from that of the profiles before it");
        }
        for function in other.functions {
            let namesake = functions
                .range((function.fid, String::new())..)
                .next()
                .filter(|(key, _)| key.0 == function.fid);
            if namesake.is_some_and(|(_, it)| {
                (&it.name, it.hash, it.nblocks) != (&function.name, function.hash, function.nblocks)
            }) {
                return unlike(&format!(
                    "function {} differs from that in the profiles before it",
                    function.name
                ));
            }
            let sum = functions
                .entry((function.fid, function.name.clone()))
                .or_default();
            let mut blocks = std::mem::take(&mut sum.blocks);
            blocks.extend(function.blocks);
            add_up(
                &mut blocks,
                |block| block.bid,
                |sum, block| {
                    (sum.exec, sum.events) = (
                        sum.exec.saturating_add(block.exec),
                        sum.events.saturating_add(block.events),
                    );
                    for (all, more) in [
                        (&mut sum.calls, &mut block.calls),
                        (&mut sum.succ, &mut block.succ),
                    ] {
                        all.append(more);
                        add_up(
                            all,
                            |it| (it.bid, it.off, it.fid, it.disc),
                            |sum, it| {
                                (sum.cnt, sum.mis) = (
                                    sum.cnt.saturating_add(it.cnt),
                                    sum.mis.saturating_add(it.mis),
                                );
                            },
                        );
                    }
                },
            );
            let (exec, r#extern) = (
                sum.exec.saturating_add(function.exec),
                sum.r#extern.saturating_add(function.r#extern),
            );
            *sum = Function {
                exec,
                r#extern,
                blocks,
                ..function
            };
        }
        self.functions = functions.into_values().collect();
        Ok(())
    }

    pub fn to_text(&self) -> Result<String, std::fmt::Error> {
        let quoted = |text: &str| format!("'{}'", text.replace('\'', "''"));
        let optional = |text: &Option<String>| quoted(text.as_deref().unwrap_or_default());
        let (header, mut out) = (
            &self.header,
            String::from("---\nheader:\n  profile-version: 1\n"),
        );
        writeln!(out, "  binary-name: {}", optional(&header.binary_name))?;
        writeln!(
            out,
            "  binary-build-id: {}",
            optional(&header.binary_build_id)
        )?;
        writeln!(
            out,
            "  profile-flags: [ {} ]",
            header.profile_flags.join(", ")
        )?;
        writeln!(
            out,
            "  profile-events: {}",
            optional(&header.profile_events)
        )?;
        writeln!(out, "  dfs-order: {}", header.dfs_order.unwrap_or(true))?;
        writeln!(
            out,
            "  hash-func: {}\nfunctions:",
            header.hash_func.as_deref().unwrap_or("std-hash")
        )?;
        for Function {
            name,
            fid,
            hash,
            exec,
            r#extern: outside,
            nblocks,
            blocks,
        } in &self.functions
        {
            writeln!(
                out,
                "  - name: {}\n    fid: {fid}\n    hash: {hash:#x}\n    exec: {exec}",
                quoted(name)
            )?;
            writeln!(
                out,
                "    extern: {outside}\n    nblocks: {nblocks}\n    blocks:{}",
                if blocks.is_empty() { " []" } else { "" }
            )?;
            for Block {
                bid,
                insns,
                hash,
                exec,
                events,
                calls,
                succ,
            } in blocks
            {
                let call = |it: &Transfer| {
                    format!(
                        "{{ off: {}, fid: {}, disc: {}, cnt: {}, mis: {} }}",
                        it.off, it.fid, it.disc, it.cnt, it.mis
                    )
                };
                let edge = |it: &Transfer| {
                    format!("{{ bid: {}, cnt: {}, mis: {} }}", it.bid, it.cnt, it.mis)
                };
                let (calls, edges): (Vec<_>, Vec<_>) = (
                    calls.iter().map(call).collect(),
                    succ.iter().map(edge).collect(),
                );
                write!(
                    out,
                    "      - {{ bid: {bid}, insns: {insns}, hash: {hash:#x}, exec: {exec}, events: {events}, "
                )?;
                writeln!(
                    out,
                    "calls: [ {} ], succ: [ {} ] }}",
                    calls.join(", "),
                    edges.join(", ")
                )?;
            }
        }
        Ok(out + "...\n")
    }
}

fn add_up<T, K: Ord>(items: &mut Vec<T>, key: impl Fn(&T) -> K, add: impl Fn(&mut T, &mut T)) {
    items.sort_by_key(&key);
    items.dedup_by(|later, earlier| {
        (key(later) == key(earlier))
            .then(|| add(earlier, later))
            .is_some()
    });
}
