//! A line that reads or writes through the kernel each time that it runs, where a buffer would do so
//! once in hundreds of times.

use std::ops::Range;

use dynoscope_schemas::Address;

use crate::analysis::advice::activity::Activities;
use crate::analysis::advice::library_work::LibraryWork;
use crate::analysis::advice::words::rounded;
use crate::analysis::advice::{Adviser, Finding, Language};
use crate::core::counts::total;
use crate::isa::Operation;

/// A small read or write, in the time of instructions. One to a file or a pipe takes more.
const TIME_OF_SYSTEM_CALL: f64 = 1_500.0;
/// Of the time that samples show.
const SAVED_SHARE: f64 = 0.85;
const FEWEST_SYSTEM_CALLS: f64 = 2_000.0;
/// System calls for each call of the line. With fewer a buffer is at work, and with more the library runs
/// the loop and chooses the sizes.
const UNBUFFERED_RATIOS: Range<f64> = 0.5..64.0;
/// A constant argument in this range is the size of a large block, and no address.
const LARGE_SIZES: Range<i64> = 2_048..0x40_0000;

pub fn find(adviser: Adviser) {
    for work in adviser.library_work_by_site() {
        let having = |wanted| {
            work.iter()
                .filter(move |part| part.activities.intersects(wanted))
        };
        let flushes = having(Activities::FLUSHING).next().is_some();
        let cost =
            total(having(Activities::INPUT_OUTPUT | Activities::FLUSHING).map(|part| part.cost));
        let Some(first) = having(Activities::INPUT_OUTPUT).next() else {
            continue;
        };
        let calls = adviser
            .call_site(first.site)
            .and_then(|site| site.executions);
        let made: f64 = having(Activities::INPUT_OUTPUT)
            .map(|part| part.system_calls)
            .sum();

        let found = Finding::new("many_small_system_calls", first.site, cost);
        let callee = &first.function;
        // Samples do not show how much each call moves, but a flush shows that a buffer was not full.
        let found = if !adviser.has_counts() && flushes {
            let detail = format!(
                "`{callee}` flushes a buffer, which takes {}.",
                adviser.share(cost)
            );
            found.saving(cost as f64 * SAVED_SHARE).detail(detail)
        } else if is_unbuffered(made, calls) && !moves_large_block(first.site, &adviser) {
            let (calls, system_calls) =
                (adviser.many(calls, "calls"), rounded(made.round() as i64));
            let detail = format!("{calls} to `{callee}` make {system_calls} system calls.");
            found.hidden_time(made * TIME_OF_SYSTEM_CALL).detail(detail)
        } else {
            continue;
        };
        adviser.add(found.remedy(remedy(first, flushes, &adviser)));
    }
}

fn is_unbuffered(system_calls: f64, calls: Option<i64>) -> bool {
    system_calls >= FEWEST_SYSTEM_CALLS
        && calls.is_some_and(|calls| UNBUFFERED_RATIOS.contains(&(system_calls / calls as f64)))
}

fn moves_large_block(call: Address, adviser: &Adviser) -> bool {
    adviser.code_before(call).iter().any(|instruction| {
        let Operation::Sum { terms, .. } = adviser.binary().effect(instruction).operation else {
            return false;
        };
        let is_number = adviser.binary().mnemonic(instruction).starts_with("mov");
        is_number && terms.is_constant() && LARGE_SIZES.contains(&terms.displacement)
    })
}

fn remedy(work: &LibraryWork, flushes: bool, adviser: &Adviser) -> &'static str {
    match adviser.toolchain(work.site).language {
        Language::Rust if work.function.contains("print") => {
            "Standard output is written at the end of each line. Use `writeln!` on a `BufWriter::new(stdout().lock())`."
        }
        Language::Rust if flushes => "Flush once after the loop, and not in each iteration.",
        Language::Rust => "Wrap the file or socket in a `BufWriter` or a `BufReader`.",
        Language::Go => "Wrap the file or socket in a `bufio.Writer` or a `bufio.Reader`.",
        Language::Cpp if flushes && work.function.contains("istream") => {
            "Reading `std::cin` flushes `std::cout`. Call `std::cin.tie(nullptr)` first."
        }
        Language::Cpp if flushes => {
            "Write '\\n' and not `std::endl`, and flush once after the loop."
        }
        _ if flushes => "Call `fflush` once after the loop, and not in each iteration.",
        _ => {
            "Gather the data in a buffer, as `fwrite` and `fread` do. For `stderr`, which has none, call `setvbuf`."
        }
    }
}
