//! Tests of the whole command and the library, on the files in `tests/fixtures`. One binary, so one
//! link.

mod bad_input;
mod binaries;
mod counts;
mod files;
mod folders;
mod formats;
mod layers;
mod layout;
mod other_builds;
mod output;
mod outside;
mod people;
mod perf;
mod plugins;
mod promotion;
mod properties;
mod record;
mod recordings;
mod releases;
mod selection;
mod source_text;
mod support;
mod totals;

// For `outside`: the paths by which a built-in analysis names the engine lead to the public items.
extern crate dynoscope as dynoscope_schemas;
use dynoscope::counts as count;
use {dynoscope as binary, dynoscope as core, dynoscope as tables};
