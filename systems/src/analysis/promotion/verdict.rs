//! What was decided for a site, in the words that commands print and tables keep.

use std::sync::Arc;

use dynoscope_schemas::{Address, FunctionId};

use super::decision::Decision;
use super::options::Options;
use super::plan::Plan;
use super::site::{Site, SiteKind};
use crate::analysis::source::SourceFrame;

pub struct Verdict {
    pub address: Address,
    pub function: FunctionId,
    pub kind: SiteKind,
    /// To all targets.
    pub transfers: i64,
    pub made_direct: i64,
    pub reason: Arc<str>,
    pub explanation: Arc<str>,
    pub eliminates_load: bool,
    /// What in the code keeps llvm-bolt from promoting it.
    pub bolt_obstacle: Option<Arc<str>>,
    /// Its line, if that was looked up.
    pub source: Option<SourceFrame>,
    /// The promoted ones first.
    pub targets: Vec<TargetVerdict>,
}

pub struct TargetVerdict {
    /// `None` outside the binary.
    pub address: Option<Address>,
    pub transfers: i64,
    pub mispredicts: i64,
    pub is_promoted: bool,
    pub reason: Arc<str>,
}

impl Verdict {
    pub fn of(site: &Site, decision: &Decision, options: &Options) -> Self {
        let mut targets = Vec::new();
        for (rank, target) in decision.targets.iter().enumerate() {
            targets.push(TargetVerdict {
                address: target.address,
                transfers: target.count,
                mispredicts: target.mispredicts,
                is_promoted: rank < decision.promoted,
                reason: decision.reason_of(rank).label().into(),
            });
        }
        Self {
            address: site.address,
            function: site.function,
            kind: site.kind,
            transfers: site.total(),
            made_direct: decision.saved(),
            reason: decision.reason.label().into(),
            explanation: decision.explain(site, options).into(),
            eliminates_load: decision.eliminates_load,
            bolt_obstacle: None,
            source: None,
            targets,
        }
    }

    /// In the order of [`Plan::sites`].
    pub fn all_of(plan: &Plan, options: &Options) -> Vec<Self> {
        let verdicts = plan.sites.iter().map(|planned| Self {
            bolt_obstacle: planned.bolt_obstacle.as_deref().map(Arc::from),
            ..Self::of(&planned.site, &planned.decision, options)
        });
        verdicts.collect()
    }

    pub fn promoted_targets(&self) -> usize {
        self.targets.partition_point(|target| target.is_promoted)
    }

    pub fn is_promoted(&self) -> bool {
        self.promoted_targets() > 0
    }
}
