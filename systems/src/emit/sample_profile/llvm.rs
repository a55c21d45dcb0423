//! LLVM's text format, which `-fprofile-sample-use` reads.

use std::cmp::Reverse;
use std::fmt;
use std::io::{self, BufWriter, Write};

use super::model::{Body, Line, LineKey, SampleProfile};

/// Writes the hottest function first.
pub fn write(profile: &SampleProfile, out: &mut dyn Write) -> io::Result<()> {
    let mut functions: Vec<(&str, &Body)> = profile
        .functions
        .iter()
        .map(|(name, body)| (&**name, &profile.bodies[*body]))
        .collect();
    functions.sort_by_key(|(_, body)| Reverse(body.total));

    let mut out = BufWriter::new(out);
    for (name, body) in functions {
        writeln!(out, "{name}:{}:{}", body.total, body.entries)?;
        write_body(profile, body, 1, &mut out)?;
    }
    out.flush()
}

fn write_body(
    profile: &SampleProfile,
    body: &Body,
    depth: usize,
    out: &mut impl Write,
) -> io::Result<()> {
    let indent = " ".repeat(depth);
    for (key, line) in &body.lines {
        writeln!(out, "{indent}{key}: {line}")?;
    }
    for ((key, name), inlined) in &body.inlined {
        let inlined = &profile.bodies[*inlined];
        writeln!(out, "{indent}{key}: {name}:{}", inlined.total)?;
        write_body(profile, inlined, depth + 1, out)?;
    }
    Ok(())
}

impl fmt::Display for LineKey {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.discriminator {
            0 => write!(out, "{}", self.offset),
            discriminator => write!(out, "{}.{discriminator}", self.offset),
        }
    }
}

impl fmt::Display for Line {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}", self.count)?;
        let mut callees: Vec<_> = self.callees.iter().collect();
        callees.sort_by_key(|(_, count)| Reverse(**count));
        for (name, count) in callees {
            write!(out, " {name}:{count}")?;
        }
        Ok(())
    }
}
