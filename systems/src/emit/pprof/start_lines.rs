//! The lines on which functions are declared. `go build -pgo` knows a call by its distance from
//! there.

use std::collections::BTreeMap;

use dynoscope_schemas::Address;

use crate::analysis::call_tree::CallTree;
use crate::analysis::source::inline_tree;
use crate::binary::Binary;

const GO_PRODUCER: &str = "Go cmd/compile";

pub struct StartLines {
    /// For each site of the tree, those of its inline chain, the innermost first.
    pub by_site: Vec<Vec<u64>>,
    pub has_go_code: bool,
}

/// The sites that lie in one binary.
struct Sites<'a> {
    binary: &'a Binary,
    /// Each address with its position in the tree.
    places: Vec<(Address, usize)>,
}

impl StartLines {
    pub fn of(tree: &CallTree) -> Self {
        let mut by_binary: BTreeMap<&str, Sites> = BTreeMap::new();
        for (position, source) in tree.sites.iter().enumerate() {
            let function = &tree.functions[source.site.function];
            if let Some((binary, _)) = &function.code
                && let Some(address) = source.site.address
                && !source.frames().is_empty()
            {
                let places = Vec::new();
                let sites = by_binary.entry(binary.id());
                let sites = sites.or_insert(Sites { binary, places });
                sites.places.push((address, position));
            }
        }

        let mut lines = Self {
            by_site: vec![Vec::new(); tree.sites.len()],
            has_go_code: false,
        };
        for sites in by_binary.into_values() {
            lines.look_up(sites);
        }
        lines
    }

    fn look_up(&mut self, mut sites: Sites) {
        sites.places.sort_unstable();
        let addresses: Vec<Address> = sites.places.iter().map(|(address, _)| *address).collect();
        // The sites have frames, so these sections have been read once already.
        let reading = inline_tree::read(sites.binary, &addresses);
        for tree in reading.into_iter().flat_map(|reading| reading.units) {
            self.has_go_code |= tree.producer.starts_with(GO_PRODUCER);
            for (position, place) in &tree.places {
                let chain = tree.chain(place.scope);
                let lines = chain.map(|scope| tree.scopes[scope].declaration.line.unwrap_or(0));
                self.by_site[sites.places[*position].1] = lines.collect();
            }
        }
    }
}
