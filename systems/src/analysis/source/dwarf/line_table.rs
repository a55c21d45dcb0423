//! A unit's line table, and the files that it names.

use std::ffi::OsStr;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use dynoscope_schemas::Address;
use gimli::{ColumnType, Unit, UnitRef};

use super::sections::Reader;

pub struct LineTable {
    rows: Vec<Row>,
    /// In address order.
    sequences: Vec<Sequence>,
}

/// It holds up to the address of the next.
#[derive(Clone, Copy, Default)]
pub struct Row {
    pub address: u64,
    /// An index for [`file_of`].
    pub file: u32,
    /// 0 for code that belongs to no line.
    pub line: u32,
    pub column: u32,
    /// Tells the blocks of one line apart, in an encoding of the compiler's own.
    pub discriminator: u32,
    pub is_statement: bool,
}

struct Sequence {
    code: Range<u64>,
    rows: Range<usize>,
}

/// A source file, as the compiler spelled it.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct FileName {
    pub path: PathBuf,
    pub md5: Option<[u8; 16]>,
}

impl LineTable {
    pub fn read(unit: &Unit<Reader>) -> gimli::Result<Self> {
        let mut table = Self {
            rows: Vec::new(),
            sequences: Vec::new(),
        };
        let Some(program) = unit.line_program.clone() else {
            return Ok(table);
        };
        let mut first_row = 0;
        let mut rows = program.rows();
        while let Some((_, row)) = rows.next_row()? {
            if row.end_sequence() {
                table.end_sequence(first_row, row.address());
                first_row = table.rows.len();
                continue;
            }
            table.rows.push(Row {
                address: row.address(),
                file: row.file_index() as u32,
                line: row.line().map_or(0, |line| line.get() as u32),
                column: match row.column() {
                    ColumnType::LeftEdge => 0,
                    ColumnType::Column(column) => column.get() as u32,
                },
                discriminator: row.discriminator() as u32,
                is_statement: row.is_stmt(),
            });
        }
        table.rows.truncate(first_row);
        table.sequences.sort_by_key(|sequence| sequence.code.start);
        Ok(table)
    }

    pub fn ranges(&self) -> impl Iterator<Item = Range<u64>> {
        self.sequences.iter().map(|sequence| sequence.code.clone())
    }

    pub fn rows(&self) -> &[Row] {
        &self.rows
    }

    /// The rows from the one that holds an address to the end of its sequence, and that end.
    pub fn rows_from(&self, address: Address) -> Option<(&[Row], u64)> {
        let (rows, end) = self.sequence_at(address)?;
        let following = rows.partition_point(|row| row.address <= address.0);
        Some((&rows[following.checked_sub(1)?..], end))
    }

    /// Of the rows at one address the last holds, but the first says where a function begins.
    pub fn first_row_at(&self, address: Address) -> Option<&Row> {
        let (rows, _) = self.sequence_at(address)?;
        let first = rows.get(rows.partition_point(|row| row.address < address.0));
        first.filter(|row| row.address == address.0)
    }

    fn sequence_at(&self, address: Address) -> Option<(&[Row], u64)> {
        let following = self
            .sequences
            .partition_point(|sequence| sequence.code.start <= address.0);
        let sequence = self.sequences[..following].last()?;
        let end = sequence.code.end;
        (address.0 < end).then(|| (&self.rows[sequence.rows.clone()], end))
    }

    fn end_sequence(&mut self, first_row: usize, end: u64) {
        // What begins where its sequence ends has no code, and the address is another's.
        let rows_with_code = self.rows[first_row..].partition_point(|row| row.address < end);
        let code = self.rows.get(first_row).map_or(end, |row| row.address)..end;
        if is_discarded(&code) {
            return self.rows.truncate(first_row);
        }
        self.rows.truncate(first_row + rows_with_code);
        let rows = first_row..self.rows.len();
        self.sequences.push(Sequence { code, rows });
    }
}

/// Linkers leave the code that they discard at address 0, from where it can reach over real code.
pub fn is_discarded(code: &Range<u64>) -> bool {
    code.start == 0 || code.is_empty()
}

pub fn file_of(unit: UnitRef<Reader>, index: u32) -> Option<FileName> {
    let header = unit.line_program.as_ref()?.header();
    // Before DWARF 5, 0 means no file.
    let file = header
        .file(index.into())
        .filter(|_| index > 0 || header.version() >= 5)?;

    // Each absolute part replaces what came before it.
    let mut parts = Vec::from_iter(unit.comp_dir);
    if file.directory_index() != 0 || (parts.is_empty() && header.version() >= 5) {
        parts.push(unit.attr_string(file.directory(header)?).ok()?);
    }
    parts.push(unit.attr_string(file.path_name()).ok()?);
    Some(FileName {
        path: parts.iter().map(|part| OsStr::from_bytes(part)).collect(),
        md5: Some(*file.md5()).filter(|md5| *md5 != [0; 16]),
    })
}
