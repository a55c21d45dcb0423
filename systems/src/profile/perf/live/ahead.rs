//! Opens binaries while the program still runs, on a CPU that would otherwise be idle.

use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use rayon::{ThreadPool, ThreadPoolBuilder};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::binary::{Binary, DebugSearch};
use crate::core::diagnostics::lock;
use crate::core::file::Input;

const LOWEST_PRIORITY: i32 = 19;
/// A build runs many programs, and their symbols must not fill the memory meanwhile.
const MOST_FILES: usize = 32;

pub struct BinariesAhead {
    /// Its one thread takes the parallel work of opening too.
    pool: Option<ThreadPool>,
    asked: FxHashSet<u32>,
    shared: Arc<Shared>,
}

#[derive(Default)]
struct Shared {
    sysroot: Option<PathBuf>,
    /// By space.
    opened: Mutex<FxHashMap<u32, Binary>>,
    is_over: AtomicBool,
}

impl BinariesAhead {
    pub fn new(sysroot: Option<PathBuf>) -> Self {
        let yield_to_all = |_| _ = rustix::process::nice(LOWEST_PRIORITY);
        let pool = ThreadPoolBuilder::new()
            .num_threads(1)
            .start_handler(yield_to_all);
        Self {
            pool: pool.build().ok(),
            asked: FxHashSet::default(),
            shared: Arc::new(Shared {
                sysroot,
                ..Shared::default()
            }),
        }
    }

    pub fn ask_for(&mut self, space: u32, input: &Input) {
        let Some(pool) = self.pool.as_ref().filter(|_| self.asked.len() < MOST_FILES) else {
            return;
        };
        if !self.asked.insert(space) {
            return;
        }
        let (shared, input) = (self.shared.clone(), input.clone());
        pool.spawn_fifo(move || {
            if !shared.is_over.load(Ordering::Relaxed)
                && let Some(binary) = shared.open(&input)
            {
                binary.prepare();
                lock(&shared.opened).insert(space, binary);
            }
        });
    }

    /// It never waits for the other thread, which a busy machine would starve.
    pub fn take(&self, space: u32, input: &Input) -> Option<Binary> {
        self.shared.is_over.store(true, Ordering::Relaxed);
        let opened = lock(&self.shared.opened).remove(&space);
        opened.or_else(|| self.shared.open(input))
    }
}

impl Shared {
    fn open(&self, input: &Input) -> Option<Binary> {
        // A file that has been cut short cannot be read at all.
        input.contents.as_ref()?.require_unchanged().ok()?;
        let search = DebugSearch {
            file: None,
            sysroot: self.sysroot.as_deref(),
        };
        Binary::open(input, search).ok()
    }
}
