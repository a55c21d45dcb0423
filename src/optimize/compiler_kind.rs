//! Which compiler a program is.

use dynoscope_systems::binary::Compiler;

#[derive(Clone)]
pub struct CompilerKind {
    pub compiler: Compiler,
    pub major_version: Option<u32>,
    /// What `rustc -Z help` prints.
    pub unstable_options: String,
}

impl CompilerKind {
    /// The first of an option's names that this rustc has as unstable. With none, the last has
    /// become stable.
    pub fn rustc_option(&self, names: &[&str]) -> String {
        let is_listed = |name: &str| self.unstable_options.contains(&format!(" {name}="));
        match names.iter().find(|name| is_listed(name)) {
            Some(name) => format!("-Z{name}"),
            None => format!("-C{}", names.last().unwrap_or(&"")),
        }
    }
}
