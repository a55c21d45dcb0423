//! The command lines that have llvm-bolt rewrite a binary.

use dynoscope_systems::binary::Binary;
use dynoscope_systems::profile::Profile;

use crate::render::command_line;

/// llvm-bolt reads one fdata file, so any other profile is converted first.
pub fn bolt_commands(binary: &Binary, profile: &Profile, arguments: &[String]) -> Vec<String> {
    let path = binary.path().to_string_lossy();
    let mut commands = Vec::new();
    let fdata = match &profile.sources[..] {
        [source] if source.format == "fdata" && !source.is_carried => source.path.clone(),
        sources => {
            let converted = format!("{path}.fdata");
            let mut convert = vec!["dynoscope", "convert", &path];
            if let Some(carried) = &profile.carried {
                convert.extend(carried.profiles.iter().flat_map(|path| ["-p", path]));
                convert.extend(["--recorded-on", &carried.recorded_on]);
            } else {
                convert.extend(sources.iter().flat_map(|source| ["-p", &source.path]));
            }
            convert.extend(["--to", "fdata", "-o", &converted]);
            commands.push(command_line(&convert));
            converted
        }
    };

    let rewritten = format!("{path}.bolt");
    let mut rewrite = vec!["llvm-bolt", &path, "-o", &rewritten, "-data", &fdata];
    rewrite.extend(arguments.iter().map(String::as_str));
    commands.push(command_line(&rewrite));
    commands
}
