//! The components that tie code to its source.

use std::ops::{Deref, Range};
use std::sync::Arc;

use bevy_ecs::prelude::*;
use dynoscope_schemas::Address;

use super::files::CompiledFile;

/// One level of an inline chain: a line of one source function.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SourceFrame {
    pub(super) scope: Arc<FunctionInFile>,
    pub(super) line: Option<u32>,
}

/// What the frames of one function in one file share.
#[derive(Debug, PartialEq, Eq)]
pub(super) struct FunctionInFile {
    pub function: Option<Arc<str>>,
    pub file: Arc<CompiledFile>,
}

impl SourceFrame {
    /// The source function, demangled.
    pub fn function(&self) -> Option<&str> {
        self.scope.function.as_deref()
    }

    /// The path of the source file, without `..` and links.
    pub fn file(&self) -> &str {
        &self.scope.file.name
    }

    /// The line in it; `None` for code that the compiler ties to no line.
    pub fn line(&self) -> Option<u32> {
        self.line
    }

    pub(crate) fn shared_function(&self) -> Option<Arc<str>> {
        self.scope.function.clone()
    }

    pub(crate) fn compiled_file(&self) -> &CompiledFile {
        &self.scope.file
    }
}

/// Where a function begins in its source. A function without debug information lacks this
/// component.
#[derive(Component, Clone, Debug)]
#[component(storage = "SparseSet")]
pub struct SourceOrigin(pub(super) SourceFrame);

impl Deref for SourceOrigin {
    type Target = SourceFrame;

    fn deref(&self) -> &SourceFrame {
        &self.0
    }
}

/// Consecutive instructions with the same inline chain.
#[derive(Debug)]
#[non_exhaustive]
pub struct LineRange {
    /// Its first byte.
    pub address: Address,
    /// Its length in bytes.
    pub size: u64,
    /// The innermost frame first, and last that of the function itself. Never empty.
    pub frames: Box<[SourceFrame]>,
}

/// A decoded function's ranges, in address order. A function without debug information lacks this
/// component.
#[derive(Component, Clone, Debug)]
#[component(storage = "SparseSet")]
pub struct SourceLines(pub(crate) Arc<[LineRange]>);

impl SourceLines {
    /// The range that holds an address.
    pub fn at(&self, address: Address) -> Option<&LineRange> {
        Some(&self[self.position_of(address)?])
    }

    /// Those that hold any of the code.
    pub(crate) fn within(&self, code: Range<Address>) -> &[LineRange] {
        let first = self.partition_point(|range| range.address + range.size <= code.start);
        let rest = &self[first..];
        &rest[..rest.partition_point(|range| range.address < code.end)]
    }

    pub(crate) fn position_of(&self, address: Address) -> Option<usize> {
        let following = self.partition_point(|range| range.address <= address);
        let range = self[..following].last()?;
        (address - range.address < range.size).then_some(following - 1)
    }

    /// The line that a person would look at: the innermost, unless that is in a library's header or
    /// a one-line wrapper.
    pub fn site(&self, address: Address) -> Option<&SourceFrame> {
        let mut frames = &self.at(address)?.frames[..];
        while let [frame, callers @ ..] = frames
            && !callers.is_empty()
            && (frame.line.is_none()
                || frame.compiled_file().is_library
                || self.is_one_line(frame, callers))
        {
            frames = callers;
        }
        frames.first()
    }

    /// Whether all the code of the inlined call that `callers` lead to is on the line of `frame`.
    fn is_one_line(&self, frame: &SourceFrame, callers: &[SourceFrame]) -> bool {
        self.iter()
            .filter_map(|range| range.frames.strip_suffix(callers)?.last())
            .all(|other| other.line.is_none() || other.line == frame.line)
    }
}

impl Deref for SourceLines {
    type Target = [LineRange];

    fn deref(&self) -> &[LineRange] {
        &self.0
    }
}

/// What the compiler of a function's unit says of itself. A function has it if it has [`SourceLines`].
#[derive(Component, Clone, Debug)]
#[component(storage = "SparseSet")]
pub struct CompiledBy(pub(crate) Arc<str>);

impl CompiledBy {
    /// The functions of one unit share their text.
    pub(crate) fn is_same_unit(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}
