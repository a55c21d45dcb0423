//! The plan as `icp` prints it, whether it was just made or is read from an output folder.

use std::collections::BTreeSet;

use anyhow::Result;
use bevy_ecs::world::World;
use dynoscope_schemas::Counters;
use dynoscope_systems::analysis::promotion::Verdict;
use dynoscope_systems::analysis::source;
use dynoscope_systems::bolt::icp::Advice;

pub struct Outcome {
    /// The promoted ones first.
    pub sites: Vec<Verdict>,
    pub after: Counters,
    /// `None` from a folder without its tables.
    pub advice: Option<Advice>,
}

impl Outcome {
    pub fn promoted(&self) -> &[Verdict] {
        &self.sites[..self.sites.partition_point(Verdict::is_promoted)]
    }

    /// The first `top` promoted sites and the first `top` rejected ones; with 0, all.
    pub fn shown(&self, top: usize) -> impl Iterator<Item = &Verdict> {
        let limit = if top == 0 { usize::MAX } else { top };
        let (promoted, rejected) = self.sites.split_at(self.promoted().len());
        promoted
            .iter()
            .take(limit)
            .chain(rejected.iter().take(limit))
    }

    /// Gives the sites that are shown their source lines.
    pub fn look_up_lines(&mut self, world: &mut World, top: usize) -> Result<()> {
        let functions: BTreeSet<_> = self.shown(top).map(|site| site.function).collect();
        let lines = world.run_system_cached_with(source::lines_of, Vec::from_iter(functions))?;
        let shown: BTreeSet<_> = self.shown(top).map(|site| site.address).collect();
        for site in self
            .sites
            .iter_mut()
            .filter(|site| shown.contains(&site.address))
        {
            let of_function = lines.get(&site.function);
            site.source = of_function
                .and_then(|lines| lines.site(site.address))
                .cloned();
        }
        Ok(())
    }
}
