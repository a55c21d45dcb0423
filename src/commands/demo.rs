//! `dynoscope demo`. `tests/fixtures/build` makes its files from `src/demo/shapes.cpp`.

use anyhow::Result;
use dynoscope_systems::analysis::promotion;
use dynoscope_systems::core::file::Input;
use dynoscope_systems::run::Request;

use super::analyze::analyze;
use crate::cli::Console;
use crate::cli::args::{DemoArgs, Destination};

pub fn run(args: &DemoArgs, console: &Console) -> Result<()> {
    let request = Request {
        binary: Some(Input {
            path: "shapes".into(),
            contents: Some(include_bytes!("../demo/shapes")[..].into()),
        }),
        profiles: vec![Input {
            path: "shapes.preagg".into(),
            contents: Some(include_bytes!("../demo/shapes.preagg")[..].into()),
        }],
        ..Request::default()
    };
    let destination = args.output.clone().map(Destination::folder);
    analyze(
        &request,
        destination.as_ref(),
        &promotion::Options::DEFAULT,
        console,
    )?
    .print(console)
}
