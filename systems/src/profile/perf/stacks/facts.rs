//! What one core has found out about the addresses on stacks, each looked up once.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::files::{CallFit, MappedFiles};
use crate::binary::FrameRule;
use crate::profile::model::Location;

pub struct CodeFacts {
    pub files: Arc<MappedFiles>,
    sites: FxHashMap<Location, SiteFacts>,
    calls: FxHashMap<(Location, Location), CallFit>,
    system_calls: FxHashMap<Location, Option<u64>>,
    frame_sizes: FxHashMap<Location, Option<u64>>,
}

pub struct SiteFacts {
    pub rule: Option<FrameRule>,
    pub may_be_returned_to: bool,
    pub precedes_planted_return: bool,
}

impl CodeFacts {
    pub fn new(files: Arc<MappedFiles>) -> Self {
        Self {
            files,
            sites: FxHashMap::default(),
            calls: FxHashMap::default(),
            system_calls: FxHashMap::default(),
            frame_sizes: FxHashMap::default(),
        }
    }

    #[inline]
    pub fn site(&mut self, location: Location) -> &SiteFacts {
        const GENERATED: &SiteFacts = &SiteFacts {
            rule: None,
            may_be_returned_to: true,
            precedes_planted_return: false,
        };
        // A runtime can generate code without end.
        if self.files.is_generated(location) {
            return GENERATED;
        }
        self.sites.entry(location).or_insert_with(|| SiteFacts {
            rule: self.files.rule_at(location),
            may_be_returned_to: self.files.may_be_returned_to(location),
            precedes_planted_return: self.files.precedes_planted_return(location),
        })
    }

    pub fn fit_of_call(&mut self, last_byte: Location, callee: Location) -> CallFit {
        let entry = self.calls.entry((last_byte, callee));
        *entry.or_insert_with(|| self.files.fit_of_call(last_byte, callee))
    }

    pub fn system_call_before(&mut self, next: Location) -> Option<u64> {
        let entry = self.system_calls.entry(next);
        *entry.or_insert_with(|| self.files.system_call_before(next))
    }

    pub fn bytes_below_frame_pointer(&mut self, location: Location) -> Option<u64> {
        let entry = self.frame_sizes.entry(location);
        *entry.or_insert_with(|| self.files.bytes_below_frame_pointer(location))
    }
}
