//! The commands whose output people read: `functions`, `show`, `diff` and `report`.

mod diff;
mod functions;
mod gate;
mod json_keys;
mod scopes;
mod show;
mod terminal;

use crate::support::{Scratch, succeed};

/// Analyses `flow` with a profile of this text, into a folder of this name.
fn analyze_text(scratch: &Scratch, name: &str, profile: &str) -> String {
    let profile = scratch.write(&format!("{name}.profile"), profile);
    let folder = scratch.path(name);
    succeed(&format!("analyze flow -p {profile} -o {folder}"));
    folder
}
