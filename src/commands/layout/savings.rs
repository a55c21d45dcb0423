//! Ranks the functions by what layout saves in them.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use dynoscope_schemas::FunctionId;
use dynoscope_systems::analysis::layout::{FunctionGain, LayoutGain};

pub struct Savings<'a> {
    /// The most taken branches saved first.
    pub listed: Vec<FunctionSaving<'a>>,
    /// How many more functions save any.
    pub unlisted: usize,
    pub branches_saved: i64,
    /// Those of them in functions that llvm-bolt leaves as they are.
    pub branches_beyond_bolt: i64,
}

pub struct FunctionSaving<'a> {
    pub gain: &'a FunctionGain,
    pub branches_saved: i64,
    pub bolt_obstacle: Option<&'a str>,
}

impl<'a> Savings<'a> {
    /// `skipped` says why llvm-bolt leaves a function alone. With a `top` of 0, all are listed.
    pub fn of(gain: &'a LayoutGain, skipped: &'a BTreeMap<FunctionId, String>, top: usize) -> Self {
        let mut savings = Self {
            listed: Vec::new(),
            unlisted: 0,
            branches_saved: 0,
            branches_beyond_bolt: 0,
        };
        for gain in &gain.functions {
            savings.add(FunctionSaving {
                gain,
                branches_saved: gain.branches_taken.saved(),
                bolt_obstacle: skipped.get(&gain.id).map(String::as_str),
            });
        }

        let listed = &mut savings.listed;
        listed.sort_by_key(|function| Reverse(function.branches_saved));
        if top > 0 {
            savings.unlisted = listed.len().saturating_sub(top);
            listed.truncate(top);
        }
        savings
    }

    fn add(&mut self, function: FunctionSaving<'a>) {
        let saved = function.branches_saved;
        self.branches_saved = self.branches_saved.saturating_add(saved);
        if function.bolt_obstacle.is_some() {
            self.branches_beyond_bolt = self.branches_beyond_bolt.saturating_add(saved);
        }
        if saved > 0 {
            self.listed.push(function);
        }
    }
}
