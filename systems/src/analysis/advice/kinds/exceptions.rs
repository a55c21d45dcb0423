//! A line that throws so often that unwinding is a notable part of the run.

use crate::analysis::advice::activity::Activities;
use crate::analysis::advice::{Adviser, Finding, Language};
use crate::core::counts::total;

const SAVED_SHARE: f64 = 0.95;
/// A throw takes thousands of instructions, so fewer of them make a pattern.
const FEWEST_THROWS: i64 = 100;

pub fn find(adviser: Adviser) {
    for work in adviser.library_work_by_site() {
        let throwing = work
            .iter()
            .filter(|part| part.activities.contains(Activities::THROWING));
        let cost = total(throwing.clone().map(|part| part.cost));
        let Some(first) = throwing
            .into_iter()
            .next()
            .filter(|_| adviser.matters(cost))
        else {
            continue;
        };
        let calls = adviser
            .call_site(first.site)
            .and_then(|site| site.executions);
        if !adviser.is_at_least(calls, FEWEST_THROWS) {
            continue;
        }

        let share = adviser.share(cost);
        let throws_itself =
            first.function.starts_with("__cxa_") || first.function.contains("panic");
        let detail = if throws_itself {
            format!(
                "The line makes {}, and unwinding them takes {share}.",
                adviser.many(calls, "throws")
            )
        } else {
            format!(
                "`{}` throws here, and unwinding takes {share}.",
                first.function
            )
        };
        let remedy = match adviser.toolchain(first.site).language {
            Language::Rust => {
                "Return a `Result` or an `Option` for this outcome, and keep panics for bugs."
            }
            Language::Go => "Return an error for this outcome, and keep panics for bugs.",
            _ if throws_itself => {
                "Report this outcome by the return value, as with `std::optional` or `std::expected`, \
                 and throw only for rare errors."
            }
            _ => {
                "Check first, or call a form that does not throw, such as `find` for `at` \
                 and `std::from_chars` for `std::stoi`."
            }
        };
        let found = Finding::new("exceptions_as_control_flow", first.site, cost);
        adviser.add(
            found
                .saving(cost as f64 * SAVED_SHARE)
                .detail(detail)
                .remedy(remedy),
        );
    }
}
