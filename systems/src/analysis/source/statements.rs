//! Every place where the line table says that a statement begins.
//!
//! In optimised code several statements can begin at one address. Looking an address up gives only
//! the last, but coverage needs them all.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use dynoscope_schemas::Address;
use gimli::{FileEntry, LineProgramHeader, UnitRef};

use super::dwarf::{Reader, Sections};
use super::units::Units;
use crate::binary::Binary;

pub struct Statement {
    pub address: Address,
    pub file: Arc<str>,
    pub line: u32,
}

/// In address order. Debug information that cannot be read gives none.
pub fn read(binary: &Binary) -> Vec<Statement> {
    let mut statements = Vec::new();
    let Ok(sections) = Sections::load(binary.debug_image()) else {
        return statements;
    };

    for unit in Units::parse(&sections).all() {
        add_statements(unit, &mut statements);
    }
    statements.sort_by_key(|statement| statement.address);
    statements
}

fn add_statements(unit: UnitRef<Reader>, statements: &mut Vec<Statement>) {
    let Some(program) = unit.line_program.clone() else {
        return;
    };
    let mut paths: BTreeMap<u64, Option<Arc<str>>> = BTreeMap::new();
    let mut rows = program.rows();
    while let Ok(Some((header, row))) = rows.next_row() {
        let address = Address(row.address());
        if row.end_sequence() {
            // What begins where its sequence ends has no code, and the address is another's.
            while statements.pop_if(|last| last.address == address).is_some() {}
            continue;
        }

        let path = paths
            .entry(row.file_index())
            .or_insert_with(|| path_of(unit, header, row.file(header)?));
        if let Some(file) = path
            && let Some(line) = row.line()
            && row.is_stmt()
        {
            statements.push(Statement {
                address,
                file: file.clone(),
                line: line.get() as u32,
            });
        }
    }
}

/// Spells a path as addr2line does. Each absolute part replaces what came before it.
fn path_of<'a>(
    unit: UnitRef<Reader<'a>>,
    header: &LineProgramHeader<Reader<'a>>,
    file: &FileEntry<Reader<'a>>,
) -> Option<Arc<str>> {
    let mut parts = Vec::from_iter(unit.comp_dir);
    if file.directory_index() != 0 {
        parts.push(unit.attr_string(file.directory(header)?).ok()?);
    }
    parts.push(unit.attr_string(file.path_name()).ok()?);

    let path: PathBuf = parts
        .iter()
        .map(|part| part.to_string_lossy().into_owned())
        .collect();
    Some(path.to_string_lossy().into())
}
