//! Turns the places of addresses into inline chains, which share their names and files.

use std::cell::OnceCell;
use std::collections::hash_map::Entry;
use std::sync::{Arc, Mutex};

use dynoscope_schemas::{Address, Function};
use rustc_hash::FxHashMap;
use xxhash_rust::xxh3::xxh3_128;

use super::dwarf::{EntryId, Placement, Row, UnitCode};
use super::files::{CompiledFile, CompiledFiles};
use super::lines::{FunctionInFile, SourceFrame};
use crate::binary::{Binary, demangle, name_to_str};
use crate::core::diagnostics::lock;

/// What the units of a binary have in common.
pub struct SharedNames<'b> {
    binary: &'b Binary,
    pub files: CompiledFiles,
    /// Demangled, by the hash of the mangled name.
    functions: Mutex<FxHashMap<u128, Arc<str>>>,
}

/// One core's work in one unit.
pub struct FrameMaker<'m, 'u, 'a> {
    shared: &'m SharedNames<'m>,
    code: &'m UnitCode<'u, 'a>,
    /// By index in the line table.
    files: FxHashMap<u32, Option<Arc<CompiledFile>>>,
    /// By entry and file. Without an index, the file is that of the declaration.
    scopes: FxHashMap<(EntryId, Option<u32>), Option<Arc<FunctionInFile>>>,
}

/// The addresses of one function, placed.
pub struct PlacedFunction<'f> {
    function: &'f Function,
    placement: Placement,
    files_seen: OnceCell<Vec<Option<u32>>>,
}

impl<'b> SharedNames<'b> {
    pub fn of(binary: &'b Binary) -> Self {
        Self {
            binary,
            files: CompiledFiles::of(binary.path()),
            functions: Mutex::default(),
        }
    }

    fn demangled(&self, name: &[u8]) -> Arc<str> {
        let hash = xxh3_128(name);
        if let Some(known) = lock(&self.functions).get(&hash) {
            return known.clone();
        }
        let name = name_to_str(name);
        let name: Arc<str> = demangle(&name).map_or_else(|| name.into(), Arc::from);
        lock(&self.functions).insert(hash, name.clone());
        name
    }
}

impl PlacedFunction<'_> {
    /// Whether two addresses surely have one chain.
    pub fn is_same_place(&self, one: usize, other: usize) -> bool {
        let place = |position: usize| {
            let row = self.placement.rows[position].map(|row| (row.file, row.line));
            (self.placement.innermost[position], row)
        };
        place(one) == place(other)
    }

    /// A file that a scope has lines in.
    fn file_seen_in(&self, scope: usize) -> Option<u32> {
        self.files_seen.get_or_init(|| first_files(&self.placement))[scope]
    }
}

/// By scope, the file of its first line or else of its first call.
fn first_files(placement: &Placement) -> Vec<Option<u32>> {
    let places = placement.innermost.iter().zip(&placement.rows);
    let own = places.filter_map(|(scope, row)| scope.zip(*row));
    let calls = placement.scopes.iter().filter_map(|scope| scope.call);

    let mut files = vec![None; placement.scopes.len()];
    for (scope, row) in own.chain(calls).filter(|(_, row)| row.line > 0) {
        files[scope].get_or_insert(row.file);
    }
    files
}

impl<'m, 'u, 'a> FrameMaker<'m, 'u, 'a> {
    pub fn new(shared: &'m SharedNames, code: &'m UnitCode<'u, 'a>) -> Self {
        Self {
            shared,
            code,
            files: FxHashMap::default(),
            scopes: FxHashMap::default(),
        }
    }

    /// The addresses are sorted.
    pub fn place<'f>(&self, function: &'f Function, addresses: &[Address]) -> PlacedFunction<'f> {
        PlacedFunction {
            function,
            placement: self.code.place(addresses),
            files_seen: OnceCell::new(),
        }
    }

    /// The inline chain of one of the addresses, innermost first. It is empty if nothing is known.
    pub fn frames(&mut self, placed: &PlacedFunction, position: usize) -> Vec<SourceFrame> {
        let row = placed.placement.rows[position];
        let Some(innermost) = placed.placement.innermost[position] else {
            return row.map_or(Vec::new(), |row| self.by_line_table(placed.function, row));
        };

        let mut frames = Vec::new();
        let mut next = Some((innermost, row));
        while let Some((scope, row)) = next {
            frames.extend(self.frame(placed, scope, row));
            let call = placed.placement.scopes[scope].call;
            next = call.map(|(caller, site)| (caller, Some(site)));
        }
        frames
    }

    /// Code with no line has the file of whatever came before it, so its function's is taken instead.
    fn frame(
        &mut self,
        placed: &PlacedFunction,
        scope: usize,
        row: Option<Row>,
    ) -> Option<SourceFrame> {
        let entry = placed.placement.scopes[scope].entry;
        if let Some(row) = row.filter(|row| row.line > 0)
            && let Some(scope) = self.scope(entry, Some(row.file))
        {
            let line = Some(row.line);
            return Some(SourceFrame { scope, line });
        }
        let scope = self.scope(entry, None).or_else(|| {
            let file = placed.file_seen_in(scope).or(row.map(|row| row.file))?;
            self.scope(entry, Some(file))
        })?;
        Some(SourceFrame { scope, line: None })
    }

    /// For code that no entry describes. Its function is that of the symbol.
    fn by_line_table(&mut self, function: &Function, row: Row) -> Vec<SourceFrame> {
        let Some(file) = self.file(row.file) else {
            return Vec::new();
        };
        let opening = self.code.lines.first_row_at(function.address);
        let home = opening.and_then(|row| self.file(row.file));
        let home = home.unwrap_or_else(|| file.clone());
        let binary = self.shared.binary;
        let name = binary
            .has_name(function.id)
            .then(|| self.shared.demangled(binary.name(function.id).as_bytes()));
        let frame = |function, file, line| SourceFrame {
            scope: Arc::new(FunctionInFile { function, file }),
            line,
        };

        if row.line == 0 {
            vec![frame(name, home, None)]
        } else if self.code.is_whole || file == home {
            vec![frame(name, file, Some(row.line))]
        } else {
            // It must have been inlined, and its cost is still that of this function.
            vec![frame(None, file, Some(row.line)), frame(name, home, None)]
        }
    }

    fn scope(&mut self, entry: EntryId, file: Option<u32>) -> Option<Arc<FunctionInFile>> {
        if let Some(known) = self.scopes.get(&(entry, file)) {
            return known.clone();
        }
        let declared = self.code.entries.declaration(entry);
        let compiled = match file {
            Some(index) => self.file(index),
            None => declared.file().map(|name| self.shared.files.get(name)),
        };
        let scope = compiled.map(|file| {
            let function = declared.name.map(|name| self.shared.demangled(name));
            Arc::new(FunctionInFile { function, file })
        });
        self.scopes.insert((entry, file), scope.clone());
        scope
    }

    fn file(&mut self, index: u32) -> Option<Arc<CompiledFile>> {
        match self.files.entry(index) {
            Entry::Occupied(known) => known.get().clone(),
            Entry::Vacant(unknown) => {
                let name = self.code.entries.file(index);
                let file = name.map(|name| self.shared.files.get(name));
                unknown.insert(file).clone()
            }
        }
    }
}
