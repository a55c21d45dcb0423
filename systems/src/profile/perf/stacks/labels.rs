//! Names for code that no file holds: the kernel's, and what runtimes generate.

use std::fs::{self, File};
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::SystemTime;

use dynoscope_recorder::trace::Task;
use dynoscope_schemas::RuntimeAddress;
use rustc_hash::FxHashMap;

use super::perf_map::PerfMap;
use crate::core::diagnostics::lock;
use crate::core::file::hex;
use crate::profile::perf::maps::KernelLayout;

pub struct Labels {
    /// The root of the machine that was recorded.
    root: PathBuf,
    /// A map that was last written before this is of an earlier process with the same id.
    pub started: Option<SystemTime>,
    kernel_layout: Option<KernelLayout>,
    is_kernel_running: AtomicBool,
    kernel: OnceLock<KernelSymbols>,
    places: Mutex<FxHashMap<u32, MapPlace>>,
    maps: Mutex<FxHashMap<u32, PerfMap>>,
}

/// A process's own `/tmp`, which outlasts its container while it is open, and its id there.
struct MapPlace {
    folder: File,
    own_pid: String,
}

#[derive(Default)]
struct KernelSymbols {
    text: String,
    /// Each address, with where its line starts in the text, sorted.
    starts: Vec<(u64, usize)>,
}

impl Labels {
    pub fn new(sysroot: Option<&Path>, kernel_layout: Option<KernelLayout>) -> Self {
        Self {
            root: sysroot.unwrap_or(Path::new("/")).to_owned(),
            started: None,
            kernel_layout,
            is_kernel_running: AtomicBool::new(false),
            kernel: OnceLock::new(),
            places: Mutex::default(),
            maps: Mutex::default(),
        }
    }

    /// For a recording that is being made. Reading the kernel's symbols takes a tenth of a second,
    /// so that starts now.
    pub fn name_running_kernel(self: &Arc<Self>) {
        if !self.is_kernel_running.swap(true, Ordering::Relaxed) {
            let labels = self.clone();
            rayon::spawn(move || _ = labels.kernel());
        }
    }

    fn kernel(&self) -> &KernelSymbols {
        self.kernel.get_or_init(|| {
            let symbols = if self.is_kernel_running.load(Ordering::Relaxed) {
                KernelSymbols::read(Path::new("/"))
            } else {
                self.read_recorded_kernel()
            };
            symbols.unwrap_or_default()
        })
    }

    pub fn of_kernel(&self, address: RuntimeAddress) -> Option<Arc<str>> {
        let symbols = self.kernel();
        let following = symbols
            .starts
            .partition_point(|(start, _)| *start <= address.0);
        let (_, line) = symbols.starts[..following].last()?;
        Some(format!("{} [kernel]", symbols.name_in(*line)?).into())
    }

    /// Notes where a process that runs now keeps its map.
    pub fn note_process(&self, pid: u32) {
        let task = Task::new(pid);
        if let (Ok(folder), Some(own_pid)) =
            (open_folder(&task.file("root/tmp")), task.status("NStgid"))
        {
            lock(&self.places).insert(pid, MapPlace { folder, own_pid });
        }
    }

    /// `pids` are the process, and then those that it was forked from.
    pub fn of_generated(
        &self,
        pids: impl IntoIterator<Item = u32>,
        address: RuntimeAddress,
    ) -> Option<Arc<str>> {
        let mut maps = lock(&self.maps);
        pids.into_iter().find_map(|pid| {
            let map = maps.entry(pid).or_insert_with(|| self.read_map(pid));
            map.name_at(address.0)
        })
    }

    fn read_map(&self, pid: u32) -> PerfMap {
        if self.root.starts_with("/proc") && !lock(&self.places).contains_key(&pid) {
            self.note_process(pid);
        }
        let places = lock(&self.places);
        let own = places.get(&pid).map(|MapPlace { folder, own_pid }| {
            PathBuf::from(format!(
                "/proc/self/fd/{}/perf-{own_pid}.map",
                folder.as_raw_fd()
            ))
        });
        let is_current = |path: &PathBuf| {
            let written = path.metadata().and_then(|metadata| metadata.modified());
            written.ok() >= self.started
        };
        let paths = own
            .into_iter()
            .chain([self.root.join(format!("tmp/perf-{pid}.map"))]);
        let text = paths.filter(is_current).find_map(|path| read_text(&path));
        PerfMap::parse(&text.unwrap_or_default())
    }

    /// Returns `None` unless the kernel that runs now is the recorded one, at the same address.
    fn read_recorded_kernel(&self) -> Option<KernelSymbols> {
        let layout = self.kernel_layout.as_ref()?;
        if let Some(id) = &layout.build_id
            && let Ok(notes) = fs::read(self.root.join("sys/kernel/notes"))
            && !hex(&notes).contains(id)
        {
            return None;
        }

        let symbols = KernelSymbols::read(&self.root)?;
        let is_anchor = |(address, line): &(u64, usize)| {
            *address == layout.symbol_address && symbols.name_in(*line) == Some(&layout.symbol)
        };
        symbols.starts.iter().any(is_anchor).then_some(symbols)
    }
}

impl KernelSymbols {
    /// A line is `ADDRESS TYPE NAME`, and perhaps a module. Without permission, every address is 0.
    fn read(root: &Path) -> Option<Self> {
        let text = read_text(&root.join("proc/kallsyms"))?;
        let mut starts = Vec::new();
        let mut position = 0;
        for line in text.split_inclusive('\n') {
            let digits = line.split(' ').next().unwrap_or_default();
            let address = u64::from_str_radix(digits, 16)
                .ok()
                .filter(|address| *address != 0);
            starts.extend(address.map(|address| (address, position)));
            position += line.len();
        }
        starts.sort();
        Some(Self { text, starts })
    }

    fn name_in(&self, line: usize) -> Option<&str> {
        self.text[line..].lines().next()?.split_whitespace().nth(2)
    }
}

fn open_folder(path: &Path) -> std::io::Result<File> {
    File::open(path.join("."))
}

/// Anyone can put a pipe in `/tmp`, which would never end.
fn read_text(path: &Path) -> Option<String> {
    if !path.is_file() {
        return None;
    }
    Some(String::from_utf8_lossy(&fs::read(path).ok()?).into_owned())
}
