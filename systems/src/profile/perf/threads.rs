//! The names of a recording's threads.

use rustc_hash::FxHashMap;

use super::wire::{Cursor, PerfRecord, kind};

/// Collects the records in file order, which is not their order in time.
#[derive(Default)]
pub struct ThreadNames {
    changes: Vec<NameChange>,
}

struct NameChange {
    time: u64,
    tid: u32,
    name: NewName,
}

enum NewName {
    Given(String),
    ThatOf { tid: u32 },
}

impl ThreadNames {
    /// Takes in a `COMM` or `FORK` record, unless it is malformed.
    pub fn add(&mut self, record: &PerfRecord, time: u64) -> Option<()> {
        let mut body = Cursor(record.body);
        let _pid = body.u32()?;
        let (tid, name) = if record.kind == kind::COMM {
            (body.u32()?, NewName::Given(body.text()))
        } else {
            let _parent_pid = body.u32()?;
            (body.u32()?, NewName::ThatOf { tid: body.u32()? })
        };
        self.changes.push(NameChange { time, tid, name });
        Some(())
    }

    pub fn give(&mut self, tid: u32, time: u64, name: &str) {
        let name = NewName::Given(name.to_owned());
        self.changes.push(NameChange { time, tid, name });
    }

    /// The last name of each thread, by its id.
    pub fn finish(mut self) -> FxHashMap<u32, String> {
        self.changes.sort_by_key(|change| change.time);
        let mut names: FxHashMap<u32, String> = FxHashMap::default();
        for change in self.changes {
            let name = match change.name {
                NewName::Given(name) => Some(name),
                NewName::ThatOf { tid } => names.get(&tid).cloned(),
            };
            names.extend(name.map(|name| (change.tid, name)));
        }
        names
    }
}
