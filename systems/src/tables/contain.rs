//! Arrow's and Parquet's readers panic on some damaged files. That is bad input, not a bug to report.

use std::cell::Cell;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Once;

thread_local!(static IS_CONTAINING: Cell<bool> = const { Cell::new(false) });

/// Runs `work`, and turns a panic in it into an error, silently.
pub fn contain<T>(work: impl FnOnce() -> Result<T, String>) -> Result<T, String> {
    static HOOK: Once = Once::new();
    HOOK.call_once(|| {
        let previous = panic::take_hook();
        panic::set_hook(Box::new(move |info| {
            if !IS_CONTAINING.get() {
                previous(info);
            }
        }));
    });
    let was_containing = IS_CONTAINING.replace(true);
    let outcome = panic::catch_unwind(AssertUnwindSafe(work));
    IS_CONTAINING.set(was_containing);
    outcome.unwrap_or_else(|_| Err("its contents are inconsistent".to_owned()))
}
