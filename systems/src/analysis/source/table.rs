//! The tables `lines`, `frames` and `compiled_files`.

use std::sync::Arc;

use bevy_ecs::prelude::*;
use dynoscope_schemas::Function;
use dynoscope_schemas::tables::{CompiledFileRow, FrameRow, LineRow};

use super::files::CompiledFile;
use super::lines::{SourceFrame, SourceLines};
use crate::core::file::hex;
use crate::tables::Tables;

/// Room for one frame of a chain, whose function may be a long template.
const FRAME_BYTES: usize = 512;

/// The files that a binary's lines are in.
#[derive(Resource)]
pub struct FileList(pub Vec<Arc<CompiledFile>>);

pub fn write_compiled_files(files: Res<FileList>, tables: Res<Tables>) {
    tables.write(files.0.iter().map(|file| CompiledFileRow {
        file: &file.name,
        md5: file.md5.map(|md5| hex(&md5)),
    }));
}

pub fn write_frames(functions: Query<(&Function, &SourceLines)>, tables: Res<Tables>) {
    tables.write_by_function(
        functions,
        |lines| lines.iter().map(|range| range.frames.len()).sum(),
        |_, lines, rows| {
            for range in lines.iter() {
                for (depth, frame) in (0..).zip(range.frames.iter().rev()) {
                    rows.push(&FrameRow {
                        address: range.address,
                        depth,
                        function: frame.function(),
                        file: frame.file(),
                        line: frame.line().map(i64::from),
                    });
                }
            }
        },
    );
}

pub fn write_lines(functions: Query<(&Function, &SourceLines)>, tables: Res<Tables>) {
    tables.write_by_function(
        functions,
        |lines| weight_in_rows(lines),
        |function, lines, rows| {
            for range in lines.iter() {
                let innermost = &range.frames[0];
                let inline_depth = range.frames.len() as i64 - 1;
                rows.push(&LineRow {
                    address: range.address,
                    size: range.size as i64,
                    function_address: function.address,
                    file: innermost.file(),
                    line: innermost.line().map(i64::from),
                    inline_depth,
                    inline_chain: (inline_depth > 0).then(|| describe_chain(&range.frames)),
                });
            }
        },
    );
}

/// An inline chain makes a row long, so each inlined frame weighs as four more rows when batches
/// are cut.
fn weight_in_rows(lines: &SourceLines) -> usize {
    lines.iter().map(|range| 4 * range.frames.len() - 3).sum()
}

fn describe_chain(frames: &[SourceFrame]) -> String {
    let mut chain = String::with_capacity(FRAME_BYTES * frames.len());
    for frame in frames {
        if !chain.is_empty() {
            chain.push('\n');
        }
        chain.push_str(frame.function().unwrap_or("??"));
        chain.push_str(" at ");
        chain.push_str(frame.file());
        chain.push(':');
        chain.push_str(itoa::Buffer::new().format(frame.line().unwrap_or(0)));
    }
    chain
}
