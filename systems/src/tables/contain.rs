//! Turns a panic in Arrow's or Parquet's reader into an error.
//!
//! Those readers panic on some damaged files. That is bad input, not a bug to report.

use std::cell::Cell;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Once;

thread_local!(static IS_CONTAINING: Cell<bool> = const { Cell::new(false) });

/// Runs `work`, and returns a panic in it as an error, without printing the panic's message.
pub fn contain_panic<T>(work: impl FnOnce() -> Result<T, String>) -> Result<T, String> {
    static HOOK: Once = Once::new();
    HOOK.call_once(silence_contained_panics);

    let was_containing = IS_CONTAINING.replace(true);
    let outcome = panic::catch_unwind(AssertUnwindSafe(work));
    IS_CONTAINING.set(was_containing);

    outcome.unwrap_or_else(|_| Err("its contents are inconsistent".to_owned()))
}

fn silence_contained_panics() {
    let previous_hook = panic::take_hook();
    panic::set_hook(Box::new(move |info| {
        if !IS_CONTAINING.get() {
            previous_hook(info);
        }
    }));
}
