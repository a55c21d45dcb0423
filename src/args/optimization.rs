//! The arguments of `layout` and `optimize`.

use std::ffi::OsString;
use std::path::PathBuf;

use clap::{Args, ValueEnum, value_parser};
use dynoscope_systems::binary::Compiler;
use dynoscope_systems::emit::order_file::OrderFormat;

use super::inputs::InputArgs;
use super::values::parse_top;
use crate::optimize::Job;

#[derive(Args)]
pub struct LayoutArgs {
    /// Write the order of functions to this file, or - for standard output
    #[arg(long, value_name = "FILE")]
    pub order_file: Option<PathBuf>,
    /// Who is to read that file [default: the binary's linker]
    #[arg(long = "for", value_enum, value_name = "TOOL", requires = "order_file")]
    reader: Option<OrderReader>,
    /// How many functions to list; 0 for all
    #[arg(long, value_name = "N", default_value_t = 15, value_parser = parse_top)]
    pub top: usize,
    #[command(flatten)]
    pub inputs: InputArgs,
}

#[derive(Clone, Copy, ValueEnum)]
enum OrderReader {
    Lld,
    Ld,
    Bolt,
}

impl LayoutArgs {
    pub fn order_format(&self) -> Option<OrderFormat> {
        self.reader.map(|reader| match reader {
            OrderReader::Lld => OrderFormat::Lld,
            OrderReader::Ld => OrderFormat::GnuLd,
            OrderReader::Bolt => OrderFormat::Bolt,
        })
    }
}

#[derive(Args)]
pub struct OptimizeArgs {
    /// The shell command that you build with, such as make
    #[arg(long, value_name = "COMMAND")]
    pub build: String,
    /// The program or library that it builds
    #[arg(long, value_name = "FILE")]
    pub binary: PathBuf,
    /// Count every instruction, in place of sampling
    #[arg(long)]
    pub exact: bool,
    /// The folder for both binaries, the profile and the flags
    #[arg(short, long, value_name = "DIR", default_value = "dynoscope-optimized")]
    pub output: PathBuf,
    /// How often to time each program [default: as often as 20 seconds allow, from 6 to 100]
    #[arg(long, value_name = "N", value_parser = value_parser!(u16).range(6..=1000))]
    pub runs: Option<u16>,
    /// The compiler to use the profile with [default: the one that the binary names]
    #[arg(long, value_enum)]
    compiler: Option<CompilerName>,
    /// A typical run of the binary, which can be repeated
    #[arg(required = true, trailing_var_arg = true)]
    pub workload: Vec<OsString>,
}

#[derive(Clone, Copy, ValueEnum)]
enum CompilerName {
    Clang,
    Gcc,
    Rustc,
}

impl OptimizeArgs {
    pub fn job(&self) -> Job<'_> {
        let compiler = self.compiler.map(|name| match name {
            CompilerName::Clang => Compiler::Clang,
            CompilerName::Gcc => Compiler::Gcc,
            CompilerName::Rustc => Compiler::Rustc,
        });
        Job {
            build: &self.build,
            binary: &self.binary,
            workload: &self.workload,
            output: &self.output,
            is_exact: self.exact,
            runs: self.runs,
            compiler,
        }
    }
}
