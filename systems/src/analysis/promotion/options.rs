//! The settings of promotion, with BOLT's names and defaults.

use bevy_ecs::resource::Resource;

use super::site::SiteKind;

/// The kinds of site to consider.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scope {
    None,
    /// Indirect calls and indirect tail calls.
    Calls,
    JumpTables,
    All,
}

impl Scope {
    /// Its value of `--icp`.
    const fn label(self) -> &'static str {
        match self {
            Self::None => "none",
            Self::Calls => "calls",
            Self::JumpTables => "jump-tables",
            Self::All => "all",
        }
    }
}

/// The settings of promotion.
///
/// Their `Debug` text is hashed into `run_id`, so renaming or moving a field changes every id.
#[derive(Resource, Clone, Debug, PartialEq, Eq)]
pub struct Options {
    pub scope: Scope,
    /// The most guards at one site; 0 for no limit.
    pub top_n: u32,
    /// If not 0, it replaces `top_n` for calls.
    pub calls_top_n: u32,
    /// If not 0, it replaces `top_n` for jump tables.
    pub jump_tables_top_n: u32,
    /// Choose targets by their mispredictions, and not by their shares.
    pub uses_mispredicts: bool,
    /// The mispredictions that the chosen targets need, as a percentage of the site's transfers.
    pub mispredict_threshold: u32,
    /// The percentage of a call's transfers that a target needs.
    pub calls_total_threshold: u32,
    /// The percentage that it needs of the transfers that earlier targets left.
    pub calls_remaining_threshold: u32,
    /// As `calls_total_threshold`, for jump tables.
    pub jump_tables_total_threshold: u32,
    /// As `calls_remaining_threshold`, for jump tables.
    pub jump_tables_remaining_threshold: u32,
    /// Promote only the hottest sites that make up this percentage of all transfers; 0 for all.
    pub top_callsites: u32,
    /// Use memory records to guard on vtables and on a jump table's hottest indices.
    pub eliminates_loads: bool,
    /// A jump table's guards compare the target's address, and not the index.
    pub jump_tables_by_target: bool,
    /// Promote only the callees that BOLT could inline.
    pub only_inlinable: bool,
    /// Load each promoted callee into a scratch register, and call through that.
    pub old_code_sequence: bool,
    /// If not empty, promote only in the functions with these names.
    pub functions: Vec<String>,
    /// Skip the sites that ran less often.
    pub execution_threshold: i64,
}

/// The limits on the targets of one kind of site.
#[derive(Clone, Copy)]
pub(super) struct TargetLimits {
    /// The most guards at one site.
    pub top_n: usize,
    pub total_threshold: u32,
    pub remaining_threshold: u32,
}

impl Options {
    /// BOLT's defaults, except that every kind of site is considered.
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
        match self.scope {
            Scope::None => false,
            Scope::Calls => kind != SiteKind::JumpTable,
            Scope::JumpTables => kind == SiteKind::JumpTable,
            Scope::All => true,
        }
    }

    pub(super) fn limits(&self, kind: SiteKind) -> TargetLimits {
        match kind {
            SiteKind::JumpTable => TargetLimits {
                top_n: self.most_guards(self.jump_tables_top_n),
                total_threshold: self.jump_tables_total_threshold,
                remaining_threshold: self.jump_tables_remaining_threshold,
            },
            SiteKind::Call | SiteKind::TailCall => TargetLimits {
                top_n: self.most_guards(self.calls_top_n),
                total_threshold: self.calls_total_threshold,
                remaining_threshold: self.calls_remaining_threshold,
            },
        }
    }

    fn most_guards(&self, top_n_of_kind: u32) -> usize {
        if top_n_of_kind > 0 {
            top_n_of_kind as usize
        } else if self.top_n > 0 {
            self.top_n as usize
        } else {
            usize::MAX
        }
    }

    /// The llvm-bolt arguments for these settings: `--icp`, and each that is not the default.
    pub(crate) fn arguments(&self) -> Vec<String> {
        let mut arguments = vec![format!("--icp={}", self.scope.label())];
        let defaults = Self::DEFAULT.settings();
        for ((flag, value), (_, default)) in self.settings().into_iter().zip(defaults) {
            if value != default {
                arguments.push(format!("--{flag}={value}"));
            }
        }
        arguments
    }

    /// Each flag of llvm-bolt but `--icp`, with its value.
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
