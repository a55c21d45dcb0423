//! The contents of a YAML profile, as `serde-saphyr` parses them.

use std::path::Path;

use serde::Deserialize;

use crate::core::{Error, Result, limits};

const MAX_DEPTH: usize = limits::NESTING / 4;

#[derive(Deserialize)]
pub struct Document {
    pub(super) header: YamlHeader,
    #[serde(default)]
    pub(super) functions: Vec<YamlFunction>,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) struct YamlHeader {
    pub binary_name: Option<String>,
    pub binary_build_id: Option<String>,
    #[serde(default)]
    pub profile_flags: Vec<String>,
    pub profile_events: Option<String>,
    /// Whether blocks are numbered depth-first. They are unless this says otherwise.
    pub dfs_order: Option<bool>,
    pub hash_func: Option<String>,
}

#[derive(Deserialize, Default)]
#[serde(default)]
pub(super) struct YamlFunction {
    pub name: String,
    #[serde(rename = "fid")]
    pub id: u32,
    pub hash: u64,
    #[serde(rename = "exec")]
    pub executions: u64,
    #[serde(rename = "extern")]
    pub external_entries: u64,
    /// How many blocks the function has. `blocks` may leave out those that never ran.
    #[serde(rename = "nblocks")]
    pub block_count: u32,
    pub blocks: Vec<YamlBlock>,
}

#[derive(Deserialize, Default)]
#[serde(default)]
pub(super) struct YamlBlock {
    #[serde(rename = "bid")]
    pub id: u32,
    #[serde(rename = "insns")]
    pub instructions: u32,
    pub hash: u64,
    #[serde(rename = "exec")]
    pub executions: u64,
    #[serde(rename = "events")]
    pub samples: u64,
    pub calls: Vec<YamlBranch>,
    #[serde(rename = "succ")]
    pub successors: Vec<YamlBranch>,
}

/// A call or an edge. The fields of the one are zero in the other.
#[derive(Deserialize, Default)]
#[serde(default)]
pub(super) struct YamlBranch {
    /// For a call, its offset in the block.
    #[serde(rename = "off")]
    pub call_offset: u32,
    /// For a call, the id of the function that it calls.
    #[serde(rename = "fid")]
    pub callee: u32,
    /// For a call, which of the callee's entry points it goes to. The function's start is 0.
    #[serde(rename = "disc")]
    pub entry_point: u32,
    /// For an edge, the id of the block that it goes to.
    #[serde(rename = "bid")]
    pub target_block: u32,
    #[serde(rename = "cnt")]
    pub count: u64,
    #[serde(rename = "mis")]
    pub mispredicts: u64,
}

pub fn parse(path: &Path, text: &[u8]) -> Result<Document> {
    // The crate's default budget is sized for configuration files. With no aliases, memory follows
    // the input's size.
    let options = serde_saphyr::options! {
        budget: serde_saphyr::budget! {
            max_events: usize::MAX,
            max_nodes: usize::MAX,
            max_total_scalar_bytes: usize::MAX,
            max_aliases: 0,
            max_depth: MAX_DEPTH,
        },
    };
    serde_saphyr::from_slice_with_options(text, options).map_err(|error| {
        let message = error.without_snippet().to_string();
        let first_line = message.lines().next().unwrap_or_default();
        let cause = format!("this is no valid BOLT YAML profile: {first_line}");
        Error::in_file(path, cause, "write it again with `llvm-bolt -w`")
    })
}
