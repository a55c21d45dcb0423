//! A compiler's profile, before it is written in either format.

use std::collections::BTreeMap;
use std::sync::Arc;

use bevy_ecs::prelude::*;

use super::SampleFormat;
use crate::core::counts::add_to;

#[derive(Resource, Clone)]
pub struct SampleProfile {
    pub(super) format: SampleFormat,
    /// The share of the executed instructions that it holds, 0 to 1.
    pub(super) coverage: f64,
    /// The newest gcc that compiled any of them, which decides the version of its format.
    pub gcc_version: Option<u32>,
    /// Positions in `bodies`, by name. Functions of one name are added up.
    pub(super) functions: BTreeMap<Arc<str>, usize>,
    pub(super) bodies: Vec<Body>,
    /// The source file of each name that needs one to be found.
    pub(super) files: BTreeMap<Arc<str>, Arc<str>>,
}

/// A function, or its inlined copy at one place.
#[derive(Clone, Default)]
pub struct Body {
    /// Executions times bytes, over its instructions and those of its inlined calls.
    pub total: i64,
    /// How often it was called; 0 for an inlined copy.
    pub entries: i64,
    /// A line with the count 0 is cold to the compiler, and one that is missing is unknown.
    pub lines: BTreeMap<LineKey, Line>,
    /// Positions in [`SampleProfile::bodies`], by the line of the call and the callee's name.
    pub inlined: BTreeMap<(LineKey, Arc<str>), usize>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct LineKey {
    /// From the function's declaration. It wraps.
    pub offset: u16,
    pub discriminator: u16,
}

#[derive(Clone, Default)]
pub struct Line {
    /// That of its most executed instruction, added up over the copies that can be told apart.
    pub count: i64,
    pub callees: BTreeMap<Arc<str>, i64>,
}

impl SampleProfile {
    /// One profile for several binaries, which may share objects.
    pub fn sum<'a>(first: &Self, others: impl Iterator<Item = &'a Self>) -> Self {
        let mut sum = first.clone();
        for other in others {
            sum.files.extend(other.files.clone());
            for (name, body) in &other.functions {
                let target = *sum
                    .functions
                    .entry(name.clone())
                    .or_insert(sum.bodies.len());
                sum.add_body(target, other, *body);
            }
        }
        sum
    }

    /// `target` may be the position after the last body.
    fn add_body(&mut self, target: usize, other: &Self, body: usize) {
        if target == self.bodies.len() {
            self.bodies.push(Body::default());
        }
        let added = &other.bodies[body];
        let sum = &mut self.bodies[target];
        add_to(&mut sum.total, added.total);
        add_to(&mut sum.entries, added.entries);
        for (key, line) in &added.lines {
            let sum = sum.lines.entry(*key).or_default();
            add_to(&mut sum.count, line.count);
            for (callee, count) in &line.callees {
                add_to(sum.callees.entry(callee.clone()).or_default(), *count);
            }
        }
        for (call, inlined) in &added.inlined {
            let unused = self.bodies.len();
            let calls = &mut self.bodies[target].inlined;
            let inlined_target = *calls.entry(call.clone()).or_insert(unused);
            self.add_body(inlined_target, other, *inlined);
        }
    }
}
