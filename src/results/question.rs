//! What an answer reads, so that a run can work out that and no more.

use std::sync::Arc;

use dynoscope_schemas::row::Row;
use dynoscope_schemas::tables::{BinaryRow, DiagnosticRow, ProfileRow};
use dynoscope_systems::analysis::promotion;
use dynoscope_systems::binary::Binary;
use dynoscope_systems::core::{Engine, Plugin};
use dynoscope_systems::tables::Wanted;

type ConfigureBinary<'a> = Box<dyn Fn(&mut Engine, &Binary) + 'a>;

pub struct Question<'a> {
    /// A folder gives any other table whole.
    pub tables: Vec<Wanted>,
    /// Whether it reads no other table, so that a part of a folder need make no other.
    pub is_complete: bool,
    pub icp: promotion::Options,
    /// The user's own, for a fresh run of a table that they may add to.
    pub plugins: &'a [Arc<dyn Plugin>],
    configurations: Vec<ConfigureBinary<'a>>,
}

impl<'a> Question<'a> {
    /// Reads what the run was made of, as every question does.
    pub fn new() -> Self {
        Self {
            tables: vec![
                Wanted::of::<BinaryRow>(),
                Wanted::of::<ProfileRow>(),
                Wanted::of::<DiagnosticRow>(),
            ],
            is_complete: false,
            icp: promotion::Options::DEFAULT,
            plugins: &[],
            configurations: Vec::new(),
        }
    }

    pub fn and_nothing_else(mut self) -> Self {
        self.is_complete = true;
        self
    }

    pub fn reads<R: Row>(self) -> Self {
        self.reads_part(Wanted::of::<R>())
    }

    pub fn reads_part(mut self, wanted: Wanted) -> Self {
        self.tables.push(wanted);
        self
    }

    /// Prepares each binary's engine, to narrow its rows or to add another tool's format.
    pub fn configures(mut self, configure: impl Fn(&mut Engine, &Binary) + 'a) -> Self {
        self.configurations.push(Box::new(configure));
        self
    }

    pub(super) fn configures_engine(&self) -> bool {
        !self.configurations.is_empty()
    }

    pub(super) fn configure(&self, engine: &mut Engine, binary: Option<&Binary>) {
        if let Some(binary) = binary {
            self.configurations
                .iter()
                .for_each(|configure| configure(engine, binary));
        }
    }
}
