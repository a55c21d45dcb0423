//! Writes coverage in lcov's tracefile format.
//!
//! lcov 2 refuses a file whose functions, branches and lines seem to disagree, as they can in
//! optimised code. Lines are always written whole, and what would disagree with them is left out.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::path::Path;

use crate::analysis::coverage::{BranchCoverage, Coverage, FileCoverage, FunctionCoverage};
use crate::binary::Binary;
use crate::core::diagnostics::some_of;
use crate::core::{Error, Result};
use crate::count::Quality;

/// The functions of one name, which a tracefile cannot tell apart.
struct NamedFunction {
    line: u32,
    hits: i64,
}

pub struct Tracefile<'a> {
    coverage: &'a Coverage,
    sources: Vec<&'a str>,
    pub warnings: Vec<String>,
}

impl<'a> Tracefile<'a> {
    pub fn new(coverage: &'a Coverage, binary: &Binary, quality: &Quality) -> Result<Self> {
        if coverage.files.is_empty() {
            let cause = "no function has source lines, which coverage needs";
            return Err(Error::in_file(
                binary.path(),
                cause,
                "build it with -g, or give --debug-file",
            ));
        }

        let mut warnings = Vec::new();
        let sources = sources_to_list(coverage, &mut warnings);
        if quality.is_rough {
            let warning = "these samples do not tell what never ran, so coverage lists only what \
                           was seen, with rough estimates; `record --exact` counts everything";
            warnings.push(warning.to_owned());
        } else if quality.is_estimated() {
            let warning = "the profile is sampled, so coverage counts are estimates and 0 means only \
                           not seen; `record --exact` counts everything";
            warnings.push(warning.to_owned());
        }
        Ok(Self {
            coverage,
            sources,
            warnings,
        })
    }

    pub fn write(&self, out: impl Write) -> io::Result<()> {
        let mut out = io::BufWriter::new(out);
        for source in &self.sources {
            let file = &self.coverage.files[*source];
            writeln!(out, "TN:\nSF:{}", clean(source))?;
            write_functions(file, &mut out)?;
            write_branches(file, &mut out)?;
            write_lines(file, &mut out)?;
            writeln!(out, "end_of_record")?;
        }
        out.flush()
    }
}

/// A line end in a name would start a record.
fn clean(text: &str) -> String {
    let escape = |letter: char| {
        if letter.is_control() {
            letter.escape_default().collect()
        } else {
            letter.to_string()
        }
    };
    text.chars().map(escape).collect()
}

/// genhtml stops at a source that it cannot open, so those are left out. But if none is here,
/// the tracefile is meant for another machine, and all are listed.
fn sources_to_list<'a>(coverage: &'a Coverage, warnings: &mut Vec<String>) -> Vec<&'a str> {
    let with_lines = coverage
        .files
        .iter()
        .filter(|(_, file)| !file.lines.is_empty());
    let sources = with_lines.map(|(source, _)| source.as_str());
    let (present, absent): (Vec<&str>, Vec<&str>) =
        sources.partition(|source| Path::new(source).is_file());
    if present.is_empty() {
        return absent;
    }
    if !absent.is_empty() {
        warnings.push(format!(
            "coverage leaves out sources that are not on this machine: {}",
            some_of(absent.iter())
        ));
    }
    present
}

/// lcov takes a function to reach to the next, and wants it hit exactly if a line in between is.
fn consistent_functions(file: &FileCoverage) -> Vec<&FunctionCoverage> {
    let mut functions: Vec<_> = file.functions.values().collect();
    functions.sort_by_key(|function| function.line);

    let mut kept = Vec::new();
    let mut next_start = u32::MAX;
    for same_line in functions
        .chunk_by(|left, right| left.line == right.line)
        .rev()
    {
        let start = same_line[0].line;
        let is_hit = same_line.iter().any(|function| function.hits > 0);
        let has_hit_line = file
            .lines
            .range(start..next_start)
            .any(|(_, count)| *count > 0);
        if is_hit == has_hit_line {
            kept.extend(same_line);
            next_start = start;
        }
    }
    kept
}

fn write_functions(file: &FileCoverage, out: &mut impl Write) -> io::Result<()> {
    let mut functions = BTreeMap::new();
    for function in consistent_functions(file) {
        // A comma would end the name.
        let name = clean(&function.name).replace(',', ";");
        let named = functions.entry(name).or_insert(NamedFunction {
            line: function.line,
            hits: 0,
        });
        named.hits = named.hits.saturating_add(function.hits);
    }

    for (name, function) in &functions {
        writeln!(out, "FN:{},{name}", function.line)?;
    }
    for (name, function) in &functions {
        writeln!(out, "FNDA:{},{name}", function.hits)?;
    }
    let hit = functions.values().filter(|function| function.hits > 0);
    writeln!(out, "FNF:{}\nFNH:{}", functions.len(), hit.count())
}

/// Each branch has two ways: taken, and not taken. A dash says that the branch never ran.
fn write_branches(file: &FileCoverage, out: &mut impl Write) -> io::Result<()> {
    let mut ways_found = 0;
    let mut ways_hit = 0;
    for (line, branches) in &file.branches {
        // Another copy of the line ran, in which the compiler had no need of the branches.
        let is_line_hit = file.lines.get(line).is_some_and(|count| *count > 0);
        if is_line_hit && !branches.iter().any(BranchCoverage::has_run) {
            continue;
        }

        let mut way = 0;
        for branch in branches {
            for count in [branch.taken, branch.not_taken] {
                if branch.has_run() {
                    writeln!(out, "BRDA:{line},0,{way},{count}")?;
                } else {
                    writeln!(out, "BRDA:{line},0,{way},-")?;
                }
                way += 1;
                ways_found += 1;
                ways_hit += usize::from(count > 0);
            }
        }
    }
    writeln!(out, "BRF:{ways_found}\nBRH:{ways_hit}")
}

fn write_lines(file: &FileCoverage, out: &mut impl Write) -> io::Result<()> {
    for (line, count) in &file.lines {
        writeln!(out, "DA:{line},{count}")?;
    }
    let hit = file.lines.values().filter(|count| **count > 0);
    writeln!(out, "LF:{}\nLH:{}", file.lines.len(), hit.count())
}
