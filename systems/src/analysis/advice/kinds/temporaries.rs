//! Memory that is allocated, grown or copied again and again.
//!
//! Allocating is no fault if the memory is kept, nor copying if it is the job. So an allocation
//! counts only if the same function frees about as much, or a container grows by steps. A copy counts
//! only if it duplicates an object or shifts an array.

use std::collections::{BTreeMap, BTreeSet};

use dynoscope_schemas::{Address, FunctionId};

use crate::analysis::advice::activity::{self, Activities};
use crate::analysis::advice::library_work::LibraryWork;
use crate::analysis::advice::words::plain_name;
use crate::analysis::advice::{Adviser, Finding, Language};
use crate::core::counts::total;

/// Some of the work comes back in other form, as when a reused buffer is cleared.
const SAVED_SHARE: f64 = 0.8;
/// Freeing costs at least this share of allocating, if all of it is freed.
const FREED_SHARE: f64 = 0.25;

/// A few large copies can cost as much as many small allocations.
const FEWEST_COPIES: i64 = 100;

/// What these allocate is a node that stays in them.
const NODE_CONTAINERS: [&str; 5] = ["::map::", "::set::", "::unordered_", "::list::", "_Rb_tree"];

const MEMORY: Activities = Activities::ALLOCATING
    .union(Activities::FREEING)
    .union(Activities::COPYING)
    .union(Activities::GROWING)
    .union(Activities::CLONING);

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Waste {
    Growing,
    Shifting,
    Cloning,
    Allocating,
    /// These two are judged with an allocation of the same function.
    Copying,
    Freeing,
}

pub fn find(adviser: Adviser) {
    let wasted = adviser.library_work().iter();
    let wasted: Vec<_> = wasted
        .filter_map(|work| Some((waste_of(work, &adviser)?, work)))
        .collect();
    let doer = |work| adviser.function_at(call_to_blame(work, &adviser));
    let freeing = wasted.iter().filter(|(waste, _)| *waste == Waste::Freeing);
    let freeing: BTreeSet<FunctionId> = freeing.filter_map(|(_, work)| doer(work)).collect();

    let mut by_function: BTreeMap<FunctionId, Vec<(Waste, &LibraryWork)>> = BTreeMap::new();
    for (waste, work) in wasted {
        let Some(mut function) = doer(work) else {
            continue;
        };
        // A function may return a container that its caller drops. What it makes with `new` is kept.
        let is_container = work.function.contains("::");
        if is_container && !freeing.contains(&function) {
            function = work.callers[0]
                .and_then(|call| adviser.function_at(call))
                .unwrap_or(function);
        }
        by_function.entry(function).or_default().push((waste, work));
    }
    for (function, work) in by_function {
        if adviser.matters(total(work.iter().map(|(_, work)| work.cost))) {
            judge(function, &work, &adviser);
        }
    }
}

fn waste_of(work: &LibraryWork, adviser: &Adviser) -> Option<Waste> {
    let others = Activities::THROWING | Activities::INPUT_OUTPUT | Activities::FLUSHING;
    let has = |activity| work.activities.contains(activity);
    if !work.activities.intersects(MEMORY) || work.activities.intersects(others) {
        return None;
    }
    if work.function.ends_with("realloc") && !has(Activities::CLONING) {
        return runs_on_each_turn(work, adviser).then_some(Waste::Growing);
    }
    let adds_node = NODE_CONTAINERS
        .iter()
        .any(|name| work.function.contains(name));
    let kinds = [
        (has(Activities::CLONING), Waste::Cloning),
        (has(Activities::GROWING), Waste::Growing),
        (
            has(Activities::SHIFTING) && has(Activities::COPYING),
            Waste::Shifting,
        ),
        (has(Activities::ALLOCATING) && !adds_node, Waste::Allocating),
        (has(Activities::FREEING), Waste::Freeing),
        (has(Activities::COPYING), Waste::Copying),
    ];
    kinds
        .into_iter()
        .find_map(|(fits, waste)| fits.then_some(waste))
}

/// Code that calls `realloc` itself mostly doubles its room already, and so calls it now and then.
fn runs_on_each_turn(work: &LibraryWork, adviser: &Adviser) -> bool {
    let site = adviser.call_site(call_to_blame(work, adviser));
    let counts = site.and_then(|site| site.executions.zip(site.turns));
    counts.is_some_and(|(calls, turns)| calls > turns / 2)
}

/// The call in a wrapper such as `xmalloc`, or in a copy constructor, is the same for everyone.
fn call_to_blame(work: &LibraryWork, adviser: &Adviser) -> Address {
    let name = adviser
        .function_at(work.site)
        .map(|function| adviser.binary().demangled(function));
    let is_wrapper = name.is_some_and(|name| {
        let plain = plain_name(&name).to_lowercase();
        plain.ends_with("alloc") || plain.ends_with("free") || copies_members(&name)
    });
    work.callers[0].filter(|_| is_wrapper).unwrap_or(work.site)
}

fn copies_members(function: &str) -> bool {
    activity::of_function(function).contains(Activities::CLONING)
        || function.ends_with("Clone>::clone")
}

/// One line makes several calls, and the first stands for them all. It comes with their whole cost.
type WasteByLine<'a> = BTreeMap<(Waste, Address), (&'a LibraryWork, i64)>;

fn waste_by_line<'a>(work: &[(Waste, &'a LibraryWork)], adviser: &Adviser) -> WasteByLine<'a> {
    let mut by_line = WasteByLine::new();
    let mut first_sites = BTreeMap::new();
    for (waste, part) in work {
        let site = call_to_blame(part, adviser);
        let line = adviser
            .own_line(site)
            .map(|frame| (frame.file(), frame.line()));
        let key = (*waste, *first_sites.entry((*waste, line)).or_insert(site));
        let (_, cost) = by_line.entry(key).or_insert((part, 0));
        *cost = cost.saturating_add(part.cost);
    }
    by_line
}

fn judge(function: FunctionId, work: &[(Waste, &LibraryWork)], adviser: &Adviser) {
    let by_line = waste_by_line(work, adviser);
    let cost_where = |is_wanted: &dyn Fn(&(Waste, &LibraryWork)) -> bool| {
        total(
            work.iter()
                .filter(|part| is_wanted(part))
                .map(|(_, part)| part.cost),
        )
    };
    let allocating = cost_where(&|(waste, part)| {
        *waste != Waste::Growing && part.activities.contains(Activities::ALLOCATING)
    });
    let freeing = cost_where(&|(waste, _)| *waste == Waste::Freeing);
    let frees_again = freeing as f64 >= FREED_SHARE * allocating as f64;
    let new_memory = cost_where(&|(waste, _)| matches!(waste, Waste::Allocating | Waste::Cloning));

    for (&(waste, site), &(part, cost)) in &by_line {
        let share_of_freeing = (freeing as f64 * cost as f64 / new_memory.max(1) as f64) as i64;
        let copying = copying_on_line_of(site, &by_line, adviser);
        let (waste, cost) = match waste {
            Waste::Growing | Waste::Shifting => (waste, cost),
            Waste::Allocating if frees_again && copying > cost + share_of_freeing => {
                (Waste::Cloning, total([cost, share_of_freeing, copying]))
            }
            Waste::Allocating | Waste::Cloning if frees_again => {
                (waste, total([cost, share_of_freeing]))
            }
            _ => continue,
        };
        let calls = adviser.call_site(site).and_then(|site| site.executions);
        let is_repeated = match waste {
            Waste::Cloning => adviser.is_at_least(calls, FEWEST_COPIES),
            _ => adviser.is_frequent(calls),
        };
        if adviser.matters(cost) && is_repeated {
            let found = describe(waste, site, part, function, cost, adviser);
            adviser.add(found.saving(cost as f64 * SAVED_SHARE));
        }
    }
}

/// C fills a duplicate on the line that allocates it, or just below.
fn copying_on_line_of(allocation: Address, by_line: &WasteByLine, adviser: &Adviser) -> i64 {
    const LINES_BELOW: u32 = 2;

    let is_near = |copy: Address| {
        let (allocation, copy) = (adviser.own_line(allocation)?, adviser.own_line(copy)?);
        let distance = copy.line()?.checked_sub(allocation.line()?)?;
        Some(copy.file() == allocation.file() && distance <= LINES_BELOW)
    };
    let copies = by_line
        .iter()
        .filter(|((waste, site), _)| *waste == Waste::Copying && is_near(*site) == Some(true));
    total(copies.map(|(_, (_, cost))| *cost))
}

fn describe(
    waste: Waste,
    site: Address,
    work: &LibraryWork,
    freer: FunctionId,
    cost: i64,
    adviser: &Adviser,
) -> Finding {
    let (callee, freer) = (&work.function, adviser.name(freer));
    let calls = adviser.call_site(site).and_then(|site| site.executions);
    let times = adviser.many(calls, "times");
    let share = adviser.share(cost);
    let (kind, detail) = match waste {
        Waste::Growing => (
            "allocation_in_loop",
            format!("`{callee}` has to grow its memory here, which takes {share}."),
        ),
        Waste::Shifting => (
            "repeated_copy",
            format!("`{callee}` moves the elements behind it {times}, which takes {share}."),
        ),
        Waste::Cloning => (
            "repeated_copy",
            format!("The line copies an object {times}, through `{callee}`, which takes {share}."),
        ),
        _ => (
            "allocation_in_loop",
            format!(
                "`{callee}` is called {times}, and `{freer}` frees about as much as it allocates. That takes {share}."
            ),
        ),
    };
    let language = adviser.toolchain(site).language;
    let finding = Finding::new(kind, site, cost)
        .detail(detail)
        .remedy(remedy(waste, language));
    let mut frames = adviser
        .frames(site)
        .iter()
        .filter(|frame| frame.line().is_some());
    match frames
        .find(|frame| adviser.is_own(frame) && !frame.function().is_some_and(copies_members))
    {
        Some(line) => finding.on_line(line),
        None => finding,
    }
}

fn remedy(waste: Waste, language: Language) -> &'static str {
    match (waste, language) {
        (Waste::Growing, Language::Cpp) => {
            "Call `reserve` before filling it, or declare it outside the loop and `clear` it in each iteration."
        }
        (Waste::Growing, Language::Rust) => {
            "Create it `with_capacity`, or declare it outside the loop and `clear` it in each iteration."
        }
        (Waste::Growing, Language::Go) => {
            "Give `make` a capacity, or keep the slice outside the loop and reuse it as `s[:0]`."
        }
        (Waste::Growing, _) => {
            "Double the capacity when it runs out, or allocate the final size at once."
        }
        (Waste::Shifting, Language::Rust) => {
            "Use a `VecDeque`, `swap_remove` if order does not matter, or one `retain` for all removals."
        }
        (Waste::Shifting, _) => {
            "Use a `std::deque`, swap with the last if order does not matter, or one `std::erase_if` for all removals."
        }
        (Waste::Cloning, Language::Cpp) => {
            "Pass or bind it by `const &` or as a view, or `std::move` it if the original is done with."
        }
        (Waste::Cloning, Language::Rust) => {
            "Borrow it with `&` or as a slice, or move it if the original is done with."
        }
        (Waste::Cloning, _) => {
            "Work on the original through a pointer, and copy only what must change."
        }
        (_, Language::Cpp | Language::Rust) => {
            "If it is needed for only one iteration, borrow in its place, keep it on the stack, \
             or declare it outside the loop and `clear` it."
        }
        _ => {
            "If it is needed for only one iteration, allocate it once and reuse it, or keep it on the stack."
        }
    }
}
