//! Finds the tables behind a function's indirect jumps, and reads as many entries as belong to each.

use dynoscope_schemas::{Address, Flow, Function, Traits};

use super::Code;
use super::slice::{Bound, Slicer, TableRead, Value};
use crate::binary::{Binary, Slot};
use crate::core::limits;

/// The targets of a switch or a computed goto.
pub struct JumpTable {
    /// Positions in the function's code.
    pub jump: usize,
    pub load: usize,
    /// `None` where the jump's register holds a label's address, with no table between.
    pub address: Option<Address>,
    pub entry_bytes: u8,
    /// The target of each index; `None` for one outside the function.
    pub targets: Vec<Option<u32>>,
}

/// `jumps` holds the source and target of every other edge that is no fall-through.
pub fn recover(
    binary: &Binary,
    function: &Function,
    code: &Code,
    jumps: &[(u32, u32)],
) -> Vec<JumpTable> {
    let is_candidate = |index: &usize| {
        code[*index].flow() == Flow::IndirectJump && !code[*index].has(Traits::REFERENCE)
    };
    let mut unresolved: Vec<usize> = (0..code.len()).filter(is_candidate).collect();
    if unresolved.is_empty() || !code.windows(2).any(|pair| !pair[0].flow().continues()) {
        return Vec::new();
    }
    let reader = Reader {
        binary,
        function,
        code,
    };
    let mut slicer = Slicer::new(binary, code, jumps);
    let mut found: Vec<(JumpTable, Option<TableRead>)> = Vec::new();
    // A table's cases hold further jumps, whose registers can only be traced once the cases have predecessors.
    loop {
        let known = found.len();
        unresolved.retain(|&jump| {
            let before = found.len();
            for value in slicer.destinations(jump) {
                found.extend(match value {
                    Value::Read(read) => reader
                        .table(jump, read, slicer.bound(read.index), None)
                        .map(|table| (table, Some(read))),
                    Value::Constant(label) => reader
                        .label(jump, Address(label))
                        .map(|table| (table, None)),
                });
            }
            found.len() == before
        });
        if found.len() == known {
            break;
        }
        // An overlong table would add false predecessors, so only its certain part counts for now.
        let starts = table_starts(&found);
        let certain = |(table, _): &'_ (JumpTable, _)| {
            let targets = table.targets.iter().take(room(table, &starts)).flatten();
            targets
                .map(|target| (table.jump as u32, *target))
                .collect::<Vec<_>>()
        };
        slicer.add_jumps(found[known..].iter().flat_map(certain));
    }
    let (starts, direct) = (table_starts(&found), Slicer::new(binary, code, jumps));
    let finish = |(table, read): (JumpTable, Option<TableRead>)| {
        let Some(read) = read else { return Some(table) };
        let bound = slicer.bound(read.index);
        let mut table = reader.table(table.jump, read, bound, Some(room(&table, &starts)))?;
        if table.entry_bytes < 4 && !bound.is_some_and(|bound| bound.is_checked) {
            reader.drop_implausible_tail(&mut table, &direct);
        } else if read.base == read.table.0 && !bound.is_some_and(|bound| bound.is_checked) {
            reader.drop_neighbours_table(&mut table, read, &direct);
        }
        Some(table)
    };
    let mut tables: Vec<JumpTable> = found.into_iter().filter_map(finish).collect();
    tables.sort_by_key(|table| table.jump);
    tables
}

fn table_starts(found: &[(JumpTable, Option<TableRead>)]) -> Vec<Address> {
    let mut starts: Vec<Address> = found
        .iter()
        .filter_map(|(table, _)| table.address)
        .collect();
    starts.sort_unstable();
    starts
}

/// How many entries fit before the function's next table.
fn room(table: &JumpTable, starts: &[Address]) -> usize {
    let distance =
        |address| Some(*starts.get(starts.partition_point(|start| *start <= address))? - address);
    table
        .address
        .and_then(distance)
        .map_or(usize::MAX, |bytes| {
            (bytes / u64::from(table.entry_bytes)) as usize
        })
}

struct Reader<'a> {
    binary: &'a Binary,
    function: &'a Function,
    code: &'a Code,
}

impl Reader<'_> {
    fn label(&self, jump: usize, label: Address) -> Option<JumpTable> {
        let target = self.code.index_of(label).filter(|target| *target != 0)?;
        Some(JumpTable {
            jump,
            load: jump,
            address: None,
            entry_bytes: 8,
            targets: vec![Some(target as u32)],
        })
    }

    /// `None` if no entry leads into the function, as with a table of other functions.
    fn table(
        &self,
        jump: usize,
        read: TableRead,
        bound: Option<Bound>,
        room: Option<usize>,
    ) -> Option<JumpTable> {
        let (size, symbols) = (u64::from(read.entry.bytes), self.binary.symbols());
        let is_checked = bound.is_some_and(|bound| bound.is_checked);
        let object_end = symbols
            .data_at(read.table)
            .map(|object| object.address + object.size);
        let end = object_end.or_else(|| symbols.next_after(read.table).filter(|_| !is_checked));
        let limits = [
            bound.map(|bound| bound.most.saturating_add(1)),
            end.map(|end| (end - read.table) / size),
            room.map(|room| room as u64),
            Some(limits::JUMP_TABLE_ENTRIES as u64),
        ];
        let mut targets = Vec::new();
        for index in 0..limits.into_iter().flatten().min()? {
            let Some(target) = self.entry(read, read.table + index * size) else {
                break;
            };
            let position = self.code.index_of(target);
            // Compilers send the cases that cannot occur to the function's end.
            let is_end = self
                .binary
                .parts(self.function.id)
                .any(|part| part.end() == target);
            let is_other_code = || {
                self.binary
                    .function_at(target)
                    .is_some_and(|other| other.owner != self.function.id)
            };
            let is_unnamed_part = || {
                self.binary.is_stripped()
                    && size >= 4
                    && !targets.is_empty()
                    && self.is_cold(target)
            };
            let is_hole = object_end.is_some() && target.0 == 0;
            if position.is_none()
                && !is_end
                && !is_hole
                && !(is_other_code() && (is_checked || is_unnamed_part()))
            {
                break;
            }
            targets.push(position.map(|position| position as u32));
        }
        let table = JumpTable {
            jump,
            load: read.load,
            address: Some(read.table),
            entry_bytes: read.entry.bytes,
            targets,
        };
        table
            .targets
            .iter()
            .any(|target| *target > Some(0))
            .then_some(table)
    }

    /// In a stripped binary a cold part passes for a function of its own, but linkers put it before the hot code.
    fn is_cold(&self, target: Address) -> bool {
        target < self.function.address
    }

    fn entry(&self, read: TableRead, address: Address) -> Option<Address> {
        let unused_bits = 64 - 8 * u32::from(read.entry.bytes.clamp(1, 8));
        let value = match read.entry {
            _ if unused_bits == 0 => self.binary.slot(address).and_then(Slot::address)?.0,
            entry if entry.signed => {
                ((self.binary.image().read(address, entry.bytes)? << unused_bits) as i64
                    >> unused_bits) as u64
            }
            entry => self.binary.image().read(address, entry.bytes)?,
        };
        Some(Address(read.base) + value.wrapping_shl(read.shift))
    }

    /// An entry that leads into the middle of straight code here, but read from its own address leads into another
    /// function, is the start of that function's table.
    fn drop_neighbours_table(&self, table: &mut JumpTable, read: TableRead, direct: &Slicer) {
        let starts_other_table = |index: &usize| {
            let address = read.table + *index as u64 * u64::from(read.entry.bytes);
            let as_first = self.entry(
                TableRead {
                    base: address.0,
                    ..read
                },
                address,
            );
            let other = as_first.and_then(|target| self.binary.function_at(target));
            !self.is_plausible(table.targets[*index], direct)
                && other.is_some_and(|it| it.owner != self.function.id)
        };
        table.targets.truncate(
            (2..table.targets.len())
                .find(starts_other_table)
                .unwrap_or(usize::MAX),
        );
    }

    fn is_plausible(&self, target: Option<u32>, direct: &Slicer) -> bool {
        match target.map(|target| target as usize) {
            None => true,
            Some(0) => false,
            Some(target) => {
                let before = &self.code[target - 1];
                direct.is_target(target) || before.flow() != Flow::Next || before.has(Traits::NOP)
            }
        }
    }

    /// Nearly any byte gives an address in the function. So without a checked bound, the table ends at the
    /// first entry that leads into the middle of straight code, once no later one is the only way to its target.
    fn drop_implausible_tail(&self, table: &mut JumpTable, direct: &Slicer) {
        // A case that the one before falls into looks implausible too, but those are few.
        let strays: Vec<usize> = (0..table.targets.len())
            .filter(|index| !self.is_plausible(table.targets[*index], direct))
            .collect();
        let starts_garbage = |at: &usize| {
            let (index, next) = (strays[*at], strays.get(at + 1));
            let is_new = !table.targets[..index].contains(&table.targets[index]);
            is_new
                && next.is_none_or(|next| {
                    next - index <= 3 && table.targets[*next] != table.targets[index]
                })
        };
        if let Some(at) = (0..strays.len()).find(starts_garbage) {
            let is_orphan = |target: &u32| {
                let target = *target as usize;
                target > 0 && !direct.is_target(target) && !self.code[target - 1].flow().continues()
            };
            let is_needed = |index: &usize| {
                table.targets[*index].as_ref().is_some_and(is_orphan)
                    && !table.targets[..*index].contains(&table.targets[*index])
            };
            let window = strays[at]..table.targets.len().min(strays[at] + 4);
            table.targets.truncate(
                window
                    .rev()
                    .find(is_needed)
                    .map_or(strays[at], |index| index + 1)
                    .max(2),
            );
        }
    }
}
