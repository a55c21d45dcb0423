//! Notices flags in cargo's configuration, which it drops once `$RUSTFLAGS` is set.

use std::path::PathBuf;
use std::{env, fs};

/// A warning, if setting `$RUSTFLAGS` would change the build in more than its own flags.
pub fn overridden_configuration() -> Option<String> {
    let is_set = |variable| env::var_os(variable).is_some();
    if is_set("RUSTFLAGS") || is_set("CARGO_ENCODED_RUSTFLAGS") {
        return None;
    }
    let current = env::current_dir().ok()?;
    let mut folders: Vec<PathBuf> = current
        .ancestors()
        .map(|path| path.join(".cargo"))
        .collect();
    let default_home = || Some(env::home_dir()?.join(".cargo"));
    folders.extend(
        env::var_os("CARGO_HOME")
            .map(PathBuf::from)
            .or_else(default_home),
    );

    let sets_flags = |path: &PathBuf| {
        let text = fs::read_to_string(path).unwrap_or_default();
        let mut settings = text.lines().filter_map(|line| line.split('#').next());
        settings.any(|setting| setting.contains("rustflags"))
    };
    let path = folders
        .iter()
        .flat_map(|folder| ["config.toml", "config"].map(|name| folder.join(name)))
        .find(sets_flags)?;
    Some(format!(
        "{}: cargo ignores its rustflags once $RUSTFLAGS is set; put them in $RUSTFLAGS too",
        path.display()
    ))
}
