//! The lines that BOLT logs for one site, at `-v=1`.

use super::SiteDetails;
use crate::analysis::promotion::{Decision, Options, Reason, Site, SiteKind, Target};
use crate::binary::Binary;
use crate::bolt_model::names;

pub struct SiteLog<'a> {
    pub binary: &'a Binary,
    pub options: &'a Options,
    pub site: &'a Site,
    pub details: &'a SiteDetails,
    /// The decision without memory records, from which BOLT lists the targets.
    pub first_decision: &'a Decision,
    /// The final one, with memory records.
    pub decision: &'a Decision,
}

impl SiteLog<'_> {
    pub fn lines(&self) -> Vec<String> {
        let place = self.place();
        let total = self.site.total();

        let mut lines = Vec::new();
        if let Some(failure) = self.failure() {
            lines.push(format!("ICP failed in {place}, calls = {total}, {failure}"));
        }
        if !self.is_candidate() {
            return lines;
        }

        let note = match self.site.kind {
            SiteKind::Call => "",
            SiteKind::TailCall => " (tail)",
            SiteKind::JumpTable => " (jump table)",
        };
        lines.push(format!(
            "ICP candidate branch info: {place} -> calls = {total}{note}"
        ));
        // BOLT lists a target for each guard, which for a table may be more than it promotes.
        let guards = self.first_decision.guards();
        for target in self.first_decision.targets.iter().take(guards) {
            lines.push(self.target_line(target));
        }
        if self.decision.reason == Reason::NoIndex {
            lines.push(format!(
                "ICP failed in {place}, calls = {total}, unable to generate promoted call code."
            ));
        }
        if self.decision.is_promoted() {
            lines.push(format!("ICP succeeded in {place} -> calls = {total}"));
        }
        lines
    }

    fn place(&self) -> String {
        let function = self.binary.function(self.site.function);
        format!(
            "{} @ {} in .LBB{:x}",
            names::printed_name(self.binary, function),
            self.details.position,
            self.details.block_offset
        )
    }

    /// BOLT's words for a rejection. For most reasons it has none.
    fn failure(&self) -> Option<String> {
        match self.first_decision.reason {
            Reason::FlagsLive => Some("cannot clobber flags reg.".to_owned()),
            Reason::NoTargets => Some("targets empty or NumCalls == 0.".to_owned()),
            Reason::MispredictThreshold { percent } => {
                let measure = if self.options.uses_mispredicts && !self.site.compares_index {
                    "mis."
                } else {
                    "mispredict"
                };
                let threshold = self.options.mispredict_threshold;
                Some(format!(
                    "top N {measure} frequency {percent:.1}% < {threshold}%"
                ))
            }
            _ => None,
        }
    }

    /// A jump table is a candidate even if no target passes, since memory records may yet pick one.
    fn is_candidate(&self) -> bool {
        if self.first_decision.reason == Reason::FlagsLive {
            return false;
        }
        self.site.kind == SiteKind::JumpTable || self.first_decision.is_promoted()
    }

    fn target_line(&self, target: &Target) -> String {
        let total = self.site.total() as f64;
        let mut line = format!(
            "  {}, calls = {}, mispreds = {}, taken freq = {:.1}%, mis. freq = {:.1}%",
            self.target_name(target).unwrap_or_default(),
            target.count,
            target.mispredicts,
            100.0 * target.count as f64 / total,
            100.0 * target.mispredicts as f64 / total
        );
        if !target.indices.is_empty() {
            let indices: Vec<String> = target.indices.iter().map(u32::to_string).collect();
            line += &format!(", indices = {}", indices.join(", "));
        }
        line
    }

    fn target_name(&self, target: &Target) -> Option<String> {
        let (function, offset) = names::locate(self.binary, target.address?)?;
        if self.site.kind == SiteKind::JumpTable {
            Some(format!(".LBB{offset:x}"))
        } else {
            Some(names::plain_name(self.binary, function))
        }
    }
}
