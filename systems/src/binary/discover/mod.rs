//! Divides all the code of a binary into functions: by symbols, then by unwind tables, then by what
//! is called.

mod candidates;
mod gaps;
mod named;
mod plt;
mod veneers;

use std::mem;
use std::ops::Range;

use dynoscope_schemas::{Address, Function, FunctionId, FunctionKind};

pub use self::candidates::NameSource;
use self::candidates::{FunctionCandidate, make_disjoint};
use super::image::Image;
use super::relocations::Relocations;
use super::symbols::Symbols;
use super::unwind::UnwindTables;
use crate::core::limits;

/// Disjoint functions in address order.
#[derive(Default)]
pub struct DiscoveredFunctions {
    pub functions: Vec<Function>,
    /// One name for each function.
    pub names: Vec<NameSource>,
    pub plt_ranges: Vec<Range<Address>>,
}

/// The parts of a binary that say where its functions are.
pub struct FunctionFinder<'a> {
    pub image: &'a Image,
    pub symbols: &'a Symbols,
    pub relocations: &'a Relocations,
    pub unwind_tables: &'a UnwindTables,
}

impl FunctionFinder<'_> {
    pub fn discover(&self) -> DiscoveredFunctions {
        let mut discovered = DiscoveredFunctions::default();
        for region in self.image.executable_regions() {
            if let Some(section) = region.section
                && plt::is_plt(section)
            {
                let stubs = self.plt_stubs(section, &region.range);
                for stub in make_disjoint(stubs, region.range.end) {
                    discovered.push(stub, FunctionKind::PltStub);
                }
                discovered.plt_ranges.push(region.range);
            } else {
                for candidate in self.functions_in(&region.range) {
                    let kind = self.kind_of(&candidate);
                    discovered.push(candidate, kind);
                }
            }
        }
        discovered
    }

    /// Each source of evidence fills the gaps that the better ones before it have left.
    fn functions_in(&self, region: &Range<Address>) -> Vec<FunctionCandidate> {
        let mut found = named::candidates(self.symbols, region);
        if self.symbols.is_dynamic_only {
            found.extend(self.unwind_candidates(region));
        }
        found = make_disjoint(found, region.end);

        for gap in self.gaps_with_code(&found, region) {
            found.extend(self.unwind_candidates(&gap));
        }
        found = make_disjoint(found, region.end);

        let gaps = self.gaps_with_code(&found, region);
        found.extend(self.split_gaps(&gaps));
        make_disjoint(found, region.end)
    }

    /// Returns a candidate for each unwind entry that starts in `range`, cut off at its end.
    fn unwind_candidates(&self, range: &Range<Address>) -> Vec<FunctionCandidate> {
        self.unwind_tables
            .entries_starting_in(self.image, range.clone())
            .filter(|entry| !entry.range.is_empty())
            .map(|entry| {
                FunctionCandidate::unnamed(entry.range.start..entry.range.end.min(range.end))
            })
            .collect()
    }

    fn kind_of(&self, candidate: &FunctionCandidate) -> FunctionKind {
        if veneers::is_veneer(self.image, self.symbols, candidate) {
            FunctionKind::Veneer
        } else {
            FunctionKind::Function
        }
    }
}

impl DiscoveredFunctions {
    /// A candidate that is too long is split, and only the first function has its name.
    fn push(&mut self, candidate: FunctionCandidate, kind: FunctionKind) {
        let mut name = candidate.name;
        for offset in (0..candidate.size).step_by(limits::FUNCTION_SIZE as usize) {
            let id = FunctionId(self.functions.len() as u32);
            let address = candidate.start + offset;
            let size = (candidate.size - offset).min(limits::FUNCTION_SIZE) as u32;
            self.functions.push(Function::new(id, address, size, kind));
            self.names
                .push(mem::replace(&mut name, NameSource::Unnamed));
        }
    }
}
