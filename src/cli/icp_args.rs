//! The flags of promotion, spelled as llvm-bolt spells them.

use clap::{ArgAction, Args, ValueEnum};
use dynoscope_systems::analysis::promotion::{Options, Scope};

const DEFAULT: Options = Options::DEFAULT;

#[derive(Clone, Copy, ValueEnum)]
enum Kinds {
    None,
    Calls,
    JumpTables,
    All,
}

/// LLVM's switches take an optional `=true`, `=false`, `=1` or `=0`.
fn switch(argument: clap::Arg) -> clap::Arg {
    if !matches!(argument.get_action(), ArgAction::SetTrue)
        || !argument.get_id().as_str().starts_with("icp_")
    {
        return argument;
    }
    let parser = clap::builder::BoolishValueParser::new();
    let argument = argument
        .action(ArgAction::Set)
        .num_args(0..=1)
        .require_equals(true)
        .default_missing_value("true");
    argument
        .value_parser(parser)
        .value_name("BOOL")
        .hide_possible_values(true)
}

#[derive(Args)]
#[command(next_help_heading = "Promotion")]
#[command(mut_args = switch)]
pub struct IcpOptions {
    /// The kinds of site to consider
    #[arg(long, alias = "indirect-call-promotion", value_enum, value_name = "KINDS", default_value_t = Kinds::All)]
    icp: Kinds,
    /// The most targets to promote at a site; 0 for no limit
    #[arg(long, alias = "indirect-call-promotion-topn", value_name = "N", default_value_t = DEFAULT.top_n)]
    icp_topn: u32,
    /// If not 0, replaces --icp-topn for calls
    #[arg(
        long,
        alias = "indirect-call-promotion-calls-topn",
        value_name = "N",
        default_value_t = 0
    )]
    icp_calls_topn: u32,
    /// If not 0, replaces --icp-topn for jump tables
    #[arg(
        long,
        alias = "indirect-call-promotion-jump-tables-topn",
        value_name = "N",
        default_value_t = 0
    )]
    icp_jt_topn: u32,
    /// Choose targets by their mispredictions instead of their frequency
    #[arg(
        long,
        alias = "indirect-call-promotion-use-mispredicts",
        default_value_t = false
    )]
    icp_use_mp: bool,
    /// The least share of a site's transfers that the promoted targets mispredict
    #[arg(
        long,
        alias = "indirect-call-promotion-mispredict-threshold",
        value_name = "PERCENT",
        default_value_t = 0
    )]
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
    #[arg(long, value_name = "COUNT", default_value_t = 0, value_parser = clap::value_parser!(i64).range(0..))]
    execution_count_threshold: i64,
}

impl IcpOptions {
    pub fn options(&self) -> Options {
        Options {
            scope: [Scope::None, Scope::Calls, Scope::JumpTables, Scope::All][self.icp as usize],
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
