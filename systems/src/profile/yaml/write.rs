//! Writes a YAML profile, with a line for each block and hashes in hexadecimal.

use std::fmt::{self, Write};

use super::document::{Document, YamlBlock, YamlBranch, YamlFunction, YamlHeader};

impl Document {
    pub fn to_text(&self) -> Result<String, fmt::Error> {
        let mut out = String::from("---\n");
        write_header(&mut out, &self.header)?;
        writeln!(out, "functions:")?;
        for function in &self.functions {
            write_function(&mut out, function)?;
        }
        writeln!(out, "...")?;
        Ok(out)
    }
}

fn write_header(out: &mut String, header: &YamlHeader) -> fmt::Result {
    let binary_name = header.binary_name.as_deref().unwrap_or_default();
    let build_id = header.binary_build_id.as_deref().unwrap_or_default();
    let events = header.profile_events.as_deref().unwrap_or_default();
    let hash_function = header.hash_func.as_deref().unwrap_or("std-hash");

    writeln!(out, "header:")?;
    writeln!(out, "  profile-version: 1")?;
    writeln!(out, "  binary-name: {}", single_quoted(binary_name))?;
    writeln!(out, "  binary-build-id: {}", single_quoted(build_id))?;
    writeln!(
        out,
        "  profile-flags: [ {} ]",
        header.profile_flags.join(", ")
    )?;
    writeln!(out, "  profile-events: {}", single_quoted(events))?;
    writeln!(out, "  dfs-order: {}", header.dfs_order.unwrap_or(true))?;
    writeln!(out, "  hash-func: {hash_function}")
}

fn write_function(out: &mut String, function: &YamlFunction) -> fmt::Result {
    writeln!(out, "  - name: {}", single_quoted(&function.name))?;
    writeln!(out, "    fid: {}", function.id)?;
    writeln!(out, "    hash: {:#x}", function.hash)?;
    writeln!(out, "    exec: {}", function.executions)?;
    writeln!(out, "    extern: {}", function.external_entries)?;
    writeln!(out, "    nblocks: {}", function.block_count)?;
    if function.blocks.is_empty() {
        return writeln!(out, "    blocks: []");
    }

    writeln!(out, "    blocks:")?;
    for block in &function.blocks {
        write_block(out, block)?;
    }
    Ok(())
}

fn write_block(out: &mut String, block: &YamlBlock) -> fmt::Result {
    let calls: Vec<String> = block.calls.iter().map(format_call).collect();
    let edges: Vec<String> = block.successors.iter().map(format_edge).collect();
    writeln!(
        out,
        "      - {{ bid: {}, insns: {}, hash: {:#x}, exec: {}, events: {}, calls: [ {} ], succ: [ {} ] }}",
        block.id,
        block.instructions,
        block.hash,
        block.executions,
        block.samples,
        calls.join(", "),
        edges.join(", ")
    )
}

fn format_call(call: &YamlBranch) -> String {
    format!(
        "{{ off: {}, fid: {}, disc: {}, cnt: {}, mis: {} }}",
        call.call_offset, call.callee, call.entry_point, call.count, call.mispredicts
    )
}

fn format_edge(edge: &YamlBranch) -> String {
    format!(
        "{{ bid: {}, cnt: {}, mis: {} }}",
        edge.target_block, edge.count, edge.mispredicts
    )
}

fn single_quoted(text: &str) -> String {
    format!("'{}'", text.replace('\'', "''"))
}
