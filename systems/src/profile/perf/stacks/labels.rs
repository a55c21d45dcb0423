//! Names for code that no file holds: the kernel's, and what runtimes generate.

use std::fs;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock};

use dynoscope_schemas::RuntimeAddress;
use rustc_hash::FxHashMap;

use crate::core::diagnostics::lock;
use crate::core::file::hex;
use crate::profile::perf::maps::KernelLayout;

pub struct Labels {
    /// The root of the machine that was recorded.
    root: PathBuf,
    kernel_layout: Option<KernelLayout>,
    kernel: OnceLock<Vec<NamedCode>>,
    generated_by_pid: Mutex<FxHashMap<u32, Vec<NamedCode>>>,
}

struct NamedCode {
    range: Range<u64>,
    name: Arc<str>,
}

impl Labels {
    pub fn new(sysroot: Option<&Path>, kernel_layout: Option<KernelLayout>) -> Self {
        Self {
            root: sysroot.unwrap_or(Path::new("/")).to_owned(),
            kernel_layout,
            kernel: OnceLock::new(),
            generated_by_pid: Mutex::default(),
        }
    }

    pub fn of_kernel(&self, address: RuntimeAddress) -> Option<Arc<str>> {
        let symbols = self
            .kernel
            .get_or_init(|| self.read_kernel().unwrap_or_default());
        name_at(symbols, address)
    }

    pub fn of_generated(&self, pid: u32, address: RuntimeAddress) -> Option<Arc<str>> {
        let mut by_pid = lock(&self.generated_by_pid);
        let symbols = by_pid.entry(pid).or_insert_with(|| {
            let text =
                read_text(&self.root.join(format!("tmp/perf-{pid}.map"))).unwrap_or_default();
            sorted(text.lines().filter_map(parse_map_line).collect())
        });
        name_at(symbols, address)
    }

    /// Returns `None` unless the kernel that runs now is the recorded one, at the same address.
    fn read_kernel(&self) -> Option<Vec<NamedCode>> {
        let layout = self.kernel_layout.as_ref()?;
        if let Some(id) = &layout.build_id
            && let Ok(notes) = fs::read(self.root.join("sys/kernel/notes"))
            && !hex(&notes).contains(id)
        {
            return None;
        }

        let text = read_text(&self.root.join("proc/kallsyms"))?;
        let symbols: Vec<_> = text.lines().filter_map(parse_kernel_line).collect();
        // Without permission, every address reads as 0.
        let is_anchor = |(address, name): &(u64, &str)| {
            *name == layout.symbol && *address == layout.symbol_address && *address != 0
        };
        if !symbols.iter().any(is_anchor) {
            return None;
        }

        let named = symbols.iter().map(|(address, name)| NamedCode {
            range: *address..u64::MAX,
            name: format!("{name} [kernel]").into(),
        });
        Some(sorted(named.collect()))
    }
}

/// Anyone can put a pipe in `/tmp`, which would never end.
fn read_text(path: &Path) -> Option<String> {
    if !path.is_file() {
        return None;
    }
    Some(String::from_utf8_lossy(&fs::read(path).ok()?).into_owned())
}

/// `START SIZE NAME`, with hexadecimal numbers.
fn parse_map_line(line: &str) -> Option<NamedCode> {
    let parse = |digits: &str| u64::from_str_radix(digits.trim_start_matches("0x"), 16).ok();
    let (start, rest) = line.trim().split_once(char::is_whitespace)?;
    let (size, name) = rest.trim_start().split_once(char::is_whitespace)?;
    let start = parse(start)?;
    Some(NamedCode {
        range: start..start.saturating_add(parse(size)?),
        name: name.trim_start().into(),
    })
}

/// `ADDRESS TYPE NAME`, and perhaps a module.
fn parse_kernel_line(line: &str) -> Option<(u64, &str)> {
    let mut fields = line.split_whitespace();
    let address = u64::from_str_radix(fields.next()?, 16).ok()?;
    Some((address, fields.nth(1)?))
}

/// The sort is stable, so of two names for one address the later stays last.
fn sorted(mut symbols: Vec<NamedCode>) -> Vec<NamedCode> {
    symbols.sort_by_key(|symbol| symbol.range.start);
    symbols
}

fn name_at(symbols: &[NamedCode], address: RuntimeAddress) -> Option<Arc<str>> {
    let following = symbols.partition_point(|symbol| symbol.range.start <= address.0);
    let symbol = symbols[..following].last()?;
    symbol
        .range
        .contains(&address.0)
        .then(|| symbol.name.clone())
}
