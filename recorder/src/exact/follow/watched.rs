//! The system calls that the tracer must see.

use std::ops::Range;

use crate::exact::Options;

const ALWAYS_WATCHED: [i64; 13] = [
    libc::SYS_rt_sigreturn,
    libc::SYS_mmap,
    libc::SYS_munmap,
    libc::SYS_mprotect,
    libc::SYS_pkey_mprotect,
    libc::SYS_mremap,
    libc::SYS_shmdt,
    libc::SYS_arch_prctl,
    libc::SYS_prctl,
    libc::SYS_seccomp,
    libc::SYS_ptrace,
    libc::SYS_clone,
    libc::SYS_clone3,
];

/// A call whose end is awaited.
#[derive(Clone)]
pub struct WatchedCall {
    pub effect: Effect,
    pub has_begun: bool,
}

#[derive(Clone)]
pub enum Effect {
    ReturnsFromHandler,
    ChangesCode(Vec<Range<u64>>),
    /// At this address.
    WritesGsBase(u64),
    WritesRandomBytes(u64),
}

pub fn watched_calls(options: Options, watches_reads: bool) -> impl Iterator<Item = i64> {
    let for_randomness = [libc::SYS_getrandom, libc::SYS_open, libc::SYS_openat];
    ALWAYS_WATCHED
        .into_iter()
        .chain(
            for_randomness
                .into_iter()
                .filter(move |_| options.fixes_randomness),
        )
        .chain(watches_reads.then_some(libc::SYS_read))
}
