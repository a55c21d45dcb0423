//! The settings of promotion, with BOLT's names and defaults.

use bevy_ecs::resource::Resource;

use super::SiteKind;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scope {
    None,
    Calls,
    JumpTables,
    All,
}

/// Thresholds are percentages; a top-N or top-callsites of 0 means no limit.
#[derive(Resource, Clone, Debug)]
pub struct Options {
    pub scope: Scope,
    pub top_n: u32,
    /// If not 0, these replace `top_n` for their kind.
    pub calls_top_n: u32,
    pub jump_tables_top_n: u32,
    pub uses_mispredicts: bool,
    pub mispredict_threshold: u32,
    pub calls_total_threshold: u32,
    pub calls_remaining_threshold: u32,
    pub jump_tables_total_threshold: u32,
    pub jump_tables_remaining_threshold: u32,
    pub top_callsites: u32,
    pub eliminates_loads: bool,
    pub jump_tables_by_target: bool,
    pub only_inlinable: bool,
    pub old_code_sequence: bool,
    pub functions: Vec<String>,
    pub execution_threshold: i64,
}

impl Options {
    pub const DEFAULT: Self = Self {
        scope: Scope::All,
        top_n: 3,
        calls_top_n: 0,
        jump_tables_top_n: 0,
        uses_mispredicts: false,
        mispredict_threshold: 0,
        calls_total_threshold: 30,
        calls_remaining_threshold: 50,
        jump_tables_total_threshold: 5,
        jump_tables_remaining_threshold: 30,
        top_callsites: 99,
        eliminates_loads: true,
        jump_tables_by_target: false,
        only_inlinable: false,
        old_code_sequence: false,
        functions: Vec::new(),
        execution_threshold: 0,
    };

    pub(crate) fn considers(&self, kind: SiteKind) -> bool {
        self.scope == Scope::All
            || self.scope
                == if kind == SiteKind::JumpTable {
                    Scope::JumpTables
                } else {
                    Scope::Calls
                }
    }

    /// The top-N, total threshold and remaining threshold for a kind of site.
    pub(super) fn limits(&self, kind: SiteKind) -> (usize, u32, u32) {
        let (own_top_n, total, remaining) = match kind {
            SiteKind::JumpTable => (
                self.jump_tables_top_n,
                self.jump_tables_total_threshold,
                self.jump_tables_remaining_threshold,
            ),
            _ => (
                self.calls_top_n,
                self.calls_total_threshold,
                self.calls_remaining_threshold,
            ),
        };
        (
            [own_top_n, self.top_n]
                .into_iter()
                .find(|limit| *limit > 0)
                .map_or(usize::MAX, |limit| limit as usize),
            total,
            remaining,
        )
    }

    /// The llvm-bolt arguments for these settings.
    pub(crate) fn arguments(&self) -> Vec<String> {
        let defaults = Self::DEFAULT.settings();
        let changed = self
            .settings()
            .into_iter()
            .zip(defaults)
            .filter(|(own, default)| own != default);
        let scope = ["none", "calls", "jump-tables", "all"][self.scope as usize];
        std::iter::once(format!("--icp={scope}"))
            .chain(changed.map(|((name, value), _)| format!("--{name}={value}")))
            .collect()
    }

    fn settings(&self) -> [(&'static str, String); 16] {
        [
            ("icp-topn", self.top_n.to_string()),
            ("icp-calls-topn", self.calls_top_n.to_string()),
            ("icp-jt-topn", self.jump_tables_top_n.to_string()),
            ("icp-use-mp", self.uses_mispredicts.to_string()),
            ("icp-mp-threshold", self.mispredict_threshold.to_string()),
            (
                "icp-calls-total-percent-threshold",
                self.calls_total_threshold.to_string(),
            ),
            (
                "icp-calls-remaining-percent-threshold",
                self.calls_remaining_threshold.to_string(),
            ),
            (
                "icp-jt-total-percent-threshold",
                self.jump_tables_total_threshold.to_string(),
            ),
            (
                "icp-jt-remaining-percent-threshold",
                self.jump_tables_remaining_threshold.to_string(),
            ),
            ("icp-top-callsites", self.top_callsites.to_string()),
            ("icp-eliminate-loads", self.eliminates_loads.to_string()),
            ("icp-jt-targets", self.jump_tables_by_target.to_string()),
            ("icp-inline", self.only_inlinable.to_string()),
            ("icp-old-code-sequence", self.old_code_sequence.to_string()),
            (
                "execution-count-threshold",
                self.execution_threshold.to_string(),
            ),
            ("icp-funcs", self.functions.join(",")),
        ]
    }
}
