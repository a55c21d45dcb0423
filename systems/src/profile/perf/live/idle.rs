//! Tells a thread that waits for work from one that waits for a lock, or for another to end.
//!
//! Both sleep in `futex`. Only a thread's innermost functions say which it is.

use crate::binary::bare_name;

/// The C library and language runtimes take at most this many frames to get to the system call.
const TELLING_FRAMES: usize = 5;

/// Java's `Thread.sleep` parks, as its pools do, and only a function further out tells.
const SLEEP: &str = "JVM_Sleep";
pub const FRAMES_TO_SLEEP: usize = 8;

const WAITS_FOR_WORK: [&str; 5] = [
    "cond_wait",
    "cond_timedwait",
    "cond_clockwait",
    "condvar",
    "park",
];
const WAITS_FOR_ANOTHER: [&str; 8] = [
    "mutex",
    "rwlock",
    "lll_lock",
    "lock_contended",
    "lock_slow",
    "join",
    "barrier_wait",
    "once",
];

/// `names` are demangled, the innermost first. A futex of no known kind is taken for a pool's own.
pub fn is_idle(names: &[Option<impl AsRef<str>>]) -> bool {
    let is_sleep = |name: &str| name.starts_with(SLEEP);
    if names.iter().flatten().any(|name| is_sleep(name.as_ref())) {
        return false;
    }
    for name in names.iter().take(TELLING_FRAMES).flatten() {
        // Parameters and generics name mutexes too, and so does the crate `parking_lot`.
        let name = bare_name(name.as_ref())
            .to_lowercase()
            .replace("parking_lot", "");
        let name = name.split('<').next().unwrap_or_default();
        if WAITS_FOR_ANOTHER.iter().any(|word| name.contains(word)) {
            return false;
        }
        if WAITS_FOR_WORK.iter().any(|word| name.contains(word)) {
            break;
        }
    }
    true
}
