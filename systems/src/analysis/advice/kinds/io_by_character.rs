//! A stream that is read or written a character at a time, through a function that locks it each time.

use crate::analysis::advice::activity::Activities;
use crate::analysis::advice::{Adviser, Finding};
use crate::core::counts::total;

const SAVED_SHARE: f64 = 0.7;

pub fn find(adviser: Adviser) {
    for work in adviser.library_work_by_site() {
        // The system calls that fill or empty the buffer stay.
        let locking = work
            .iter()
            .filter(|part| part.activities == Activities::BY_CHARACTER);
        let cost = total(locking.map(|part| part.cost));
        let (site, callee) = (work[0].site, work[0].function.trim_start_matches("_IO_"));
        let unlocked = match callee {
            "fgetc" | "getc" | "getchar" => "getc_unlocked",
            "fputc" | "putc" | "putchar" => "putc_unlocked",
            _ => continue,
        };
        let calls = adviser.call_site(site).and_then(|site| site.executions);
        if adviser.matters(cost) && adviser.is_frequent(calls) {
            let (calls, share) = (adviser.many(calls, "calls"), adviser.share(cost));
            let found = Finding::new("io_by_character", site, cost)
                .saving(cost as f64 * SAVED_SHARE)
                .detail(format!(
                    "The line makes {calls} to `{callee}`, which take {share}."
                ))
                .remedy(format!(
                    "Call `{unlocked}`, which is inlined, if no other thread uses the stream."
                ));
            adviser.add(found);
        }
    }
}
