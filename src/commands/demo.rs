//! `dynoscope demo`: analyses a program and a profile that are built in.
//!
//! `tests/fixtures/build` makes both from `src/demo/shapes.cpp`.

use anyhow::Result;
use dynoscope_systems::analysis::own_lines::SourceOptions;
use dynoscope_systems::analysis::promotion;
use dynoscope_systems::core::file::{Bytes, Input};
use dynoscope_systems::run::Request;

use super::analyze::{check_destination, make_tables};
use crate::args::{DemoArgs, Destination};
use crate::invocation::Invocation;

const BINARY: &[u8] = include_bytes!("../demo/shapes");
const SOURCE: &str = include_str!("../demo/shapes.cpp");
const PROFILE: &[u8] = include_bytes!("../demo/shapes.preagg");

pub fn run(args: &DemoArgs, invocation: &Invocation) -> Result<()> {
    let request = Request {
        binary: Some(built_in("shapes", BINARY)),
        profiles: vec![built_in("shapes.preagg", PROFILE)],
        sources: SourceOptions {
            built_in: Some(("shapes.cpp", SOURCE)),
            ..SourceOptions::default()
        },
        ..Request::default()
    };
    let destination = args.output.clone().map(Destination::folder);
    if let Some(destination) = &destination {
        check_destination(destination, invocation)?;
    }
    let options = promotion::Options::DEFAULT;

    let outcome = make_tables(request, destination.as_ref(), &options, None, invocation)?;
    invocation.console.print(&outcome.summary)
}

fn built_in(name: &str, contents: &[u8]) -> Input {
    Input {
        path: name.into(),
        contents: Some(Bytes::Held(contents.into())),
    }
}
