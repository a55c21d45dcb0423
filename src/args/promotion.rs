//! The flags of promotion, spelled as llvm-bolt spells them.

use clap::builder::BoolishValueParser;
use clap::{Arg, ArgAction, Args, ValueEnum, value_parser};
use dynoscope_systems::analysis::promotion::{Options, Scope};

const DEFAULT: Options = Options::DEFAULT;

#[derive(Clone, Copy, ValueEnum)]
enum PromotedKinds {
    None,
    Calls,
    JumpTables,
    All,
}

#[derive(Args)]
#[command(next_help_heading = "Promotion")]
#[command(mut_args = as_llvm_switch)]
pub struct PromotionArgs {
    /// The kinds of site to consider
    #[arg(long, alias = "indirect-call-promotion")]
    #[arg(value_enum, value_name = "KINDS", default_value_t = PromotedKinds::All)]
    icp: PromotedKinds,
    /// The most targets to promote at a site; 0 for no limit
    #[arg(long, alias = "indirect-call-promotion-topn")]
    #[arg(value_name = "N", default_value_t = DEFAULT.top_n)]
    icp_topn: u32,
    /// If not 0, replaces --icp-topn for calls
    #[arg(long, alias = "indirect-call-promotion-calls-topn")]
    #[arg(value_name = "N", default_value_t = 0)]
    icp_calls_topn: u32,
    /// If not 0, replaces --icp-topn for jump tables
    #[arg(long, alias = "indirect-call-promotion-jump-tables-topn")]
    #[arg(value_name = "N", default_value_t = 0)]
    icp_jt_topn: u32,
    /// Choose targets by their mispredictions instead of their frequency
    #[arg(
        long,
        alias = "indirect-call-promotion-use-mispredicts",
        default_value_t = false
    )]
    icp_use_mp: bool,
    /// The least share of a site's transfers that the promoted targets mispredict
    #[arg(long, alias = "indirect-call-promotion-mispredict-threshold")]
    #[arg(value_name = "PERCENT", default_value_t = 0)]
    icp_mp_threshold: u32,
    /// The least share of a call's transfers that a target takes
    #[arg(long, value_name = "PERCENT", default_value_t = DEFAULT.calls_total_threshold)]
    icp_calls_total_percent_threshold: u32,
    /// The least share of what the earlier targets left
    #[arg(long, value_name = "PERCENT", default_value_t = DEFAULT.calls_remaining_threshold)]
    icp_calls_remaining_percent_threshold: u32,
    /// The least share of a jump table's transfers that a target takes
    #[arg(long, value_name = "PERCENT", default_value_t = DEFAULT.jump_tables_total_threshold)]
    icp_jt_total_percent_threshold: u32,
    /// The least share of what the earlier targets left
    #[arg(long, value_name = "PERCENT", default_value_t = DEFAULT.jump_tables_remaining_threshold)]
    icp_jt_remaining_percent_threshold: u32,
    /// Consider only the hottest sites that make up this share of all transfers; 0 for all
    #[arg(long, value_name = "PERCENT", default_value_t = DEFAULT.top_callsites)]
    icp_top_callsites: u32,
    /// Use memory records to test vtables and hot indices
    #[arg(long, default_value_t = DEFAULT.eliminates_loads)]
    icp_eliminate_loads: bool,
    /// Compare a jump table's target instead of its index
    #[arg(long, alias = "icp-jump-tables-targets", default_value_t = false)]
    icp_jt_targets: bool,
    /// Promote only targets that BOLT could inline
    #[arg(long, default_value_t = false)]
    icp_inline: bool,
    /// Load each target into a register and call through that
    #[arg(long, default_value_t = false)]
    icp_old_code_sequence: bool,
    /// Promote only inside these functions
    #[arg(long, value_name = "NAME,...", value_delimiter = ',')]
    icp_funcs: Vec<String>,
    /// Skip sites that ran fewer times than this
    #[arg(long, value_name = "COUNT", default_value_t = 0)]
    #[arg(value_parser = value_parser!(i64).range(0..))]
    execution_count_threshold: i64,
}

impl PromotionArgs {
    pub fn options(&self) -> Options {
        let scope = match self.icp {
            PromotedKinds::None => Scope::None,
            PromotedKinds::Calls => Scope::Calls,
            PromotedKinds::JumpTables => Scope::JumpTables,
            PromotedKinds::All => Scope::All,
        };
        Options {
            scope,
            top_n: self.icp_topn,
            calls_top_n: self.icp_calls_topn,
            jump_tables_top_n: self.icp_jt_topn,
            uses_mispredicts: self.icp_use_mp,
            mispredict_threshold: self.icp_mp_threshold,
            calls_total_threshold: self.icp_calls_total_percent_threshold,
            calls_remaining_threshold: self.icp_calls_remaining_percent_threshold,
            jump_tables_total_threshold: self.icp_jt_total_percent_threshold,
            jump_tables_remaining_threshold: self.icp_jt_remaining_percent_threshold,
            top_callsites: self.icp_top_callsites,
            eliminates_loads: self.icp_eliminate_loads,
            jump_tables_by_target: self.icp_jt_targets,
            only_inlinable: self.icp_inline,
            old_code_sequence: self.icp_old_code_sequence,
            functions: self.icp_funcs.clone(),
            execution_threshold: self.execution_count_threshold,
        }
    }
}

/// Lets a switch take an optional `=true`, `=false`, `=1` or `=0`, as LLVM's do.
fn as_llvm_switch(argument: Arg) -> Arg {
    let is_switch = matches!(argument.get_action(), ArgAction::SetTrue);
    let is_ours = argument.get_id().as_str().starts_with("icp_");
    if !(is_switch && is_ours) {
        return argument;
    }
    argument
        .action(ArgAction::Set)
        .num_args(0..=1)
        .require_equals(true)
        .default_missing_value("true")
        .value_parser(BoolishValueParser::new())
        .value_name("BOOL")
        .hide_possible_values(true)
}
