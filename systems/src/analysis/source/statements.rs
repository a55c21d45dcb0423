//! Every place where the line table says that a statement begins.
//!
//! In optimised code several statements can begin at one address. Looking an address up gives only
//! the last, but coverage needs them all.

use std::sync::Arc;

use dynoscope_schemas::Address;
use rustc_hash::FxHashMap;

use super::dwarf;
use super::files::CompiledFiles;
use crate::binary::Binary;

pub struct Statement {
    pub address: Address,
    pub file: Arc<str>,
    pub line: u32,
}

/// In address order. Debug information that cannot be read gives none.
pub fn read(binary: &Binary) -> Vec<Statement> {
    let files = CompiledFiles::of(binary.path());
    let by_unit = dwarf::read_line_tables(binary, |unit, lines| {
        let mut known = FxHashMap::default();
        let rows = lines.rows().iter();
        let statements = rows.filter(|row| row.is_statement && row.line > 0);
        Vec::from_iter(statements.filter_map(|row| {
            let file = known
                .entry(row.file)
                .or_insert_with(|| Some(files.get(dwarf::file_of(unit, row.file)?)));
            Some(Statement {
                address: Address(row.address),
                file: file.as_ref()?.name.clone(),
                line: row.line,
            })
        }))
    });

    let mut statements: Vec<Statement> = by_unit.into_iter().flatten().flatten().collect();
    statements.sort_by_key(|statement| statement.address);
    statements
}
