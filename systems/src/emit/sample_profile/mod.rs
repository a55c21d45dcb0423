//! Writes a profile for a compiler: counts by source line, nested as the calls were inlined.
//!
//! A compiler finds its way back from a profile by a function's name and a line's distance from the
//! declaration, so edits elsewhere in the file do no harm. Here `helper` was inlined four lines
//! into `main`:
//!
//! ```text
//! main:1012662:1          name, executed bytes, entries
//!  3: 150000 parse:20     a line, its count, and whom it called how often
//!  4: helper:252025
//!   1: 8
//! ```
//!
//! `executed` gathers the instructions and calls, `build` charges them to lines, `dialect` and
//! `names` hold what differs between compilers, and `llvm` and `gcc` write the files.

mod build;
mod dialect;
mod executed;
mod gcc;
mod llvm;
mod model;
mod names;

use bevy_ecs::prelude::*;

pub use self::dialect::SampleFormat;
use self::dialect::debug_flags;
use self::executed::ExecutedCode;
pub use self::model::SampleProfile;
use super::PendingFile;
use crate::analysis::source::inline_tree;
use crate::analysis::source::missing::{self, AddressCosts};
use crate::binary::Binary;
use crate::core::{Diagnostics, Engine, Error, Stage};

/// With less of the executed instructions placed than this, the profile would be of no use.
const USELESS_COVERAGE: f64 = 0.01;
/// With less than this, the user is told what is missing.
const POOR_COVERAGE: f64 = 0.9;

/// Needs a [`SampleFormat`] resource.
pub fn plugin(engine: &mut Engine) {
    engine
        .provides::<SampleProfile>()
        .add_pass(Stage::Analyze, SampleProfileSystems, convert);
}

/// Inserts the [`SampleProfile`], in [`Stage::Analyze`].
#[derive(SystemSet, Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct SampleProfileSystems;

impl SampleProfile {
    pub fn contents(&self) -> PendingFile<'_> {
        match self.format {
            SampleFormat::Llvm => Box::new(|out| llvm::write(self, out)),
            SampleFormat::Gcc => Box::new(|out| gcc::write(self, out)),
        }
    }
}

fn convert(
    binary: Res<Binary>,
    format: Res<SampleFormat>,
    code: ExecutedCode,
    diagnostics: Res<Diagnostics>,
    mut commands: Commands,
) {
    let executed = code.gather();
    if executed.instructions.is_empty() {
        let cause = "the profile has no counts for this binary";
        let remedy = "record a run that spends time in it";
        return diagnostics.fail(Error::in_file(binary.path(), cause, remedy));
    }
    let reading = match inline_tree::read(&binary, &executed.addresses()) {
        Ok(reading) => reading,
        Err(cause) => {
            let cause = format!("its debug information cannot be read ({cause})");
            return diagnostics.fail(Error::in_file(binary.path(), cause, "build it again"));
        }
    };

    let profile = build::build(&binary, *format, &executed, &reading.units);
    if reading.gaps.is_empty() {
        judge_coverage(&binary, &profile, &diagnostics);
    } else {
        let counts = executed.instructions.iter();
        let counts = counts.map(|counted| (counted.address, counted.executions));
        let costs = AddressCosts::of_instructions(counts.collect());
        for warning in missing::warnings(&binary, reading.gaps, &costs) {
            if profile.coverage < USELESS_COVERAGE {
                diagnostics.fail(Error::new(warning.message));
            } else {
                diagnostics.add(warning);
            }
        }
    }
    commands.insert_resource(profile);
}

fn judge_coverage(binary: &Binary, profile: &SampleProfile, diagnostics: &Diagnostics) {
    let flags = debug_flags(profile.format, binary);
    let remedy = format!("build it with {flags}, do not strip it, and record again");

    if profile.coverage < USELESS_COVERAGE {
        let cause = "the code that ran lacks the debug information for a compiler's profile";
        diagnostics.fail(Error::in_file(binary.path(), cause, remedy));
    } else if profile.coverage < POOR_COVERAGE {
        let message = format!(
            "{}: {:.0}% of the executed instructions lack the debug information for a compiler's \
             profile; if that code is yours, {remedy}",
            binary.path().display(),
            100.0 * (1.0 - profile.coverage)
        );
        diagnostics.warn("partial_sample_profile", message);
    }
}
