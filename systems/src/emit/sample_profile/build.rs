//! Charges instructions, calls and entries to the lines of the source.

use std::collections::BTreeMap;
use std::sync::Arc;

use dynoscope_schemas::{Address, FunctionKind};
use rustc_hash::FxHashMap;

use super::dialect::{Discriminators, SampleFormat, gcc_version};
use super::executed::{CountedInstruction, Executed};
use super::model::{Body, LineKey, SampleProfile};
use super::names::Names;
use crate::analysis::calls::{Call, CallKind};
use crate::analysis::source::inline_tree::{InlineTree, Place};
use crate::binary::Binary;
use crate::core::counts::{add_to, total};

pub fn build(
    binary: &Binary,
    format: SampleFormat,
    executed: &Executed,
    trees: &[InlineTree],
) -> SampleProfile {
    let versions = trees.iter().filter_map(|tree| gcc_version(&tree.producer));
    let gcc_version = versions.max();
    let names = Names::new(binary, format, gcc_version, trees);
    let mut builder = ProfileBuilder {
        binary,
        executed,
        copies: FxHashMap::default(),
        profile: SampleProfile {
            format,
            coverage: 0.0,
            gcc_version,
            functions: BTreeMap::new(),
            bodies: Vec::new(),
            files: names.files_of_namesakes(),
        },
        names,
        callers: Vec::new(),
        functions: Vec::new(),
        charged: vec![None; executed.instructions.len()],
    };
    for tree in trees {
        builder.add_tree(tree);
    }
    builder.add_up_copies();
    for (address, entries) in &executed.entries {
        builder.add_entries(*address, *entries);
    }
    for call in &executed.calls {
        builder.add_call(call);
    }
    builder.finish()
}

struct ProfileBuilder<'a> {
    binary: &'a Binary,
    executed: &'a Executed,
    names: Names<'a>,
    /// The count of each copy of a line so far.
    copies: FxHashMap<LineCopy, i64>,
    profile: SampleProfile,
    /// For each of the profile's bodies, the one that it is inlined in, which comes before it.
    callers: Vec<Option<usize>>,
    functions: Vec<CompiledFunction>,
    /// Where each instruction went.
    charged: Vec<Option<ChargedInstruction>>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct ChargedLine {
    body: usize,
    key: LineKey,
}

#[derive(Clone, Copy)]
struct ChargedInstruction {
    line: ChargedLine,
    /// A position in [`ProfileBuilder::functions`].
    function: usize,
}

/// Instructions that stand for the same executions of a line.
#[derive(PartialEq, Eq, Hash)]
struct LineCopy {
    line: ChargedLine,
    /// The clone that they are in, for gcc. llvm-profgen does not tell clones apart.
    function: Option<usize>,
    number: u16,
}

/// A function of the binary.
struct CompiledFunction {
    name: Arc<str>,
    /// `None` for a part of a coroutine, since resuming it is no call of the coroutine.
    entered_body: Option<usize>,
}

/// An inline tree that is being added.
struct OpenTree<'a> {
    tree: &'a InlineTree,
    discriminators: Discriminators,
    /// The body of each scope that has been charged.
    bodies: Vec<Option<usize>>,
    /// The function of each outermost scope that has been charged.
    functions: Vec<Option<usize>>,
}

impl OpenTree<'_> {
    fn key_of(&self, place: Place) -> LineKey {
        let first_line = self.tree.scopes[place.scope].declaration.line.unwrap_or(0);
        LineKey {
            offset: place.line.wrapping_sub(first_line) as u16,
            discriminator: self.discriminators.decode(place.discriminator).base,
        }
    }
}

impl ProfileBuilder<'_> {
    fn add_tree(&mut self, tree: &InlineTree) {
        // Line tables alone do not say where functions are declared, so every line would be wrong.
        let mut declarations = tree.scopes.iter().map(|scope| &scope.declaration);
        if declarations.all(|declaration| declaration.line.is_none()) {
            return;
        }
        let mut open = OpenTree {
            tree,
            discriminators: Discriminators::of(self.binary, &tree.producer, self.profile.format),
            bodies: vec![None; tree.scopes.len()],
            functions: vec![None; tree.scopes.len()],
        };
        for &(position, place) in &tree.places {
            if self.charged[position].is_none() {
                self.add_instruction(position, place, &mut open);
            }
        }
    }

    fn add_instruction(&mut self, position: usize, place: Place, open: &mut OpenTree) {
        let CountedInstruction {
            size, executions, ..
        } = self.executed.instructions[position];
        let line = ChargedLine {
            body: self.body_of(place.scope, open),
            key: open.key_of(place),
        };
        let function = self.function_of(place.scope, open);
        self.charged[position] = Some(ChargedInstruction { line, function });

        let discriminator = open.discriminators.decode(place.discriminator);
        let copy = LineCopy {
            line,
            function: (self.profile.format == SampleFormat::Gcc).then_some(function),
            number: discriminator.copy,
        };
        let count = self.copies.entry(copy).or_default();
        *count = (*count).max(executions.saturating_mul(discriminator.factor));
        let total = &mut self.profile.bodies[line.body].total;
        add_to(total, executions.saturating_mul(size.into()));
    }

    fn function_of(&mut self, scope: usize, open: &mut OpenTree) -> usize {
        let outermost = open.tree.chain(scope).last().unwrap_or(scope);
        if let Some(function) = open.functions[outermost] {
            return function;
        }
        let name = self.names.of_scope(&open.tree.scopes[outermost]);
        let body = self.body_of(outermost, open);
        self.functions.push(CompiledFunction {
            entered_body: self.names.coroutine_of(&name).is_none().then_some(body),
            name,
        });
        *open.functions[outermost].insert(self.functions.len() - 1)
    }

    fn body_of(&mut self, scope: usize, open: &mut OpenTree) -> usize {
        if let Some(body) = open.bodies[scope] {
            return body;
        }
        let described = &open.tree.scopes[scope];
        let name = self.names.of_scope(described);
        // When the profile is read a coroutine is still whole, so no part of it is inlined yet.
        let (name, call) = match self.names.coroutine_of(&name) {
            Some(coroutine) => (coroutine, None),
            None => (name, described.call),
        };
        let call = call.map(|call| ChargedLine {
            body: self.body_of(call.scope, open),
            key: open.key_of(call),
        });

        let unused = self.profile.bodies.len();
        let body = match call {
            None => *self.profile.functions.entry(name).or_insert(unused),
            Some(call) => {
                let inlined = &mut self.profile.bodies[call.body].inlined;
                *inlined.entry((call.key, name)).or_insert(unused)
            }
        };
        if body == unused {
            self.profile.bodies.push(Body::default());
            self.callers.push(call.map(|call| call.body));
        }
        open.bodies[scope] = Some(body);
        body
    }

    fn add_up_copies(&mut self) {
        for (copy, count) in self.copies.drain() {
            let lines = &mut self.profile.bodies[copy.line.body].lines;
            add_to(&mut lines.entry(copy.line.key).or_default().count, count);
        }
    }

    fn add_entries(&mut self, address: Address, entries: i64) {
        let function = self.function_charged_for(address);
        if let Some(body) = function.and_then(|function| function.entered_body) {
            add_to(&mut self.profile.bodies[body].entries, entries);
        }
    }

    fn add_call(&mut self, call: &Call) {
        // gcc would take any target on a line for one of that line's indirect call.
        let is_indirect = matches!(call.kind, CallKind::Indirect | CallKind::IndirectTail);
        if self.profile.format == SampleFormat::Gcc && !is_indirect {
            return;
        }
        if let Some(ChargedInstruction { line: site, .. }) = self.charged_at(call.address)
            && let Some(callee) = call.callee.here()
            && let Some(name) = self.callee_name(callee)
            && let Some(line) = self.profile.bodies[site.body].lines.get_mut(&site.key)
        {
            add_to(line.callees.entry(name).or_default(), call.executions);
        }
    }

    /// `None` for anything but the entry of an ordinary function.
    fn callee_name(&self, address: Address) -> Option<Arc<str>> {
        let callee = self.binary.function_at(address)?;
        if callee.address != address || callee.kind != FunctionKind::Function {
            return None;
        }
        match self.function_charged_for(address) {
            Some(function) => Some(function.name.clone()),
            None if self.binary.symbols_of(callee).is_empty() => None,
            None => Some(self.names.spell(&self.binary.name(callee.id))),
        }
    }

    fn charged_at(&self, address: Address) -> Option<ChargedInstruction> {
        self.charged[self.executed.position_of(address)?]
    }

    fn function_charged_for(&self, address: Address) -> Option<&CompiledFunction> {
        Some(&self.functions[self.charged_at(address)?.function])
    }

    fn finish(mut self) -> SampleProfile {
        self.profile.coverage = self.coverage();
        let bodies = &mut self.profile.bodies;
        for (body, caller) in self.callers.into_iter().enumerate().rev() {
            if let Some(caller) = caller {
                let inlined_total = bodies[body].total;
                add_to(&mut bodies[caller].total, inlined_total);
            } else if self.profile.format == SampleFormat::Llvm {
                // Several calls that share a line ran more often than any one of them.
                for line in bodies[body].lines.values_mut() {
                    line.count = line.count.max(total(line.callees.values().copied()));
                }
            }
        }
        self.profile
    }

    fn coverage(&self) -> f64 {
        let mut covered = 0.0;
        let mut all = 0.0;
        for (instruction, charged) in self.executed.instructions.iter().zip(&self.charged) {
            all += instruction.executions as f64;
            if charged.is_some() {
                covered += instruction.executions as f64;
            }
        }
        covered / all
    }
}
