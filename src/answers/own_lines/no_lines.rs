//! What to say if no line of the user's own source is known.

use crate::results::Results;

const BUILD_WITH_LINES: &str = "No line of your own source is known. Build with -g (Cargo: \
    `debug = \"line-tables-only\"`). If your code was taken for a library's, name its folder with \
    --source.";

/// How the files of runtimes are named, without `lib` and a version, and what they run.
const RUNTIMES: [(&str, &str); 6] = [
    ("python", "Python"),
    ("node", "JavaScript"),
    ("jvm", "Java"),
    ("ruby", "Ruby"),
    ("perl", "Perl"),
    ("php", "PHP"),
];

pub fn why_no_lines(results: &Results) -> String {
    let mut names = results.binaries.iter().map(|binary| binary.file_name());
    let is_library = |name: &str| name.contains(".so") || name.starts_with('[');
    let program = names.find(|name| language_of(name).is_some() || !is_library(name));
    match program.and_then(language_of) {
        Some(language) => format!(
            "This is the machine code that runs your {language}. dynoscope does not see lines of \
             {language}."
        ),
        None => BUILD_WITH_LINES.to_owned(),
    }
}

fn language_of(file_name: &str) -> Option<&'static str> {
    let name = file_name.strip_prefix("lib").unwrap_or(file_name);
    let stem = name
        .split(|letter: char| letter.is_ascii_digit() || letter == '.')
        .next()?;
    let runtime = RUNTIMES.iter().find(|(runtime, _)| *runtime == stem);
    runtime.map(|(_, language)| *language)
}

#[cfg(test)]
mod tests {
    use super::language_of;

    #[test]
    fn a_runtime_is_known_by_its_whole_name() {
        let names = ["libpython3.11.so.1.0", "node", "node_exporter", "perlin"];
        let expected = [Some("Python"), Some("JavaScript"), None, None];
        assert_eq!(names.map(language_of), expected);
    }
}
