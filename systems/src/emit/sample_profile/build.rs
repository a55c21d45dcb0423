//! Charges instructions, calls and entries to the lines of the source.

use std::collections::BTreeMap;
use std::sync::Arc;

use dynoscope_schemas::{Address, FunctionKind};

use super::dialect::{Discriminators, SampleFormat, gcc_version};
use super::executed::{CountedInstruction, Executed};
use super::model::{Body, LineKey, SampleProfile};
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
    let mut builder = ProfileBuilder {
        binary,
        executed,
        profile: SampleProfile {
            format,
            coverage: 0.0,
            gcc_version: versions.max(),
            functions: BTreeMap::new(),
            bodies: Vec::new(),
        },
        headers: Vec::new(),
        charged: vec![None; executed.instructions.len()],
    };
    for tree in trees {
        builder.add_tree(tree);
    }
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
    profile: SampleProfile,
    /// One for each of the profile's bodies.
    headers: Vec<BodyHeader>,
    /// Where each instruction went.
    charged: Vec<Option<ChargedLine>>,
}

struct BodyHeader {
    name: Arc<str>,
    /// The body that it is inlined in, which comes before it.
    caller: Option<usize>,
    /// The outermost body around it.
    function: usize,
}

#[derive(Clone, Copy)]
struct ChargedLine {
    body: usize,
    key: LineKey,
}

/// An inline tree that is being added.
struct OpenTree<'a> {
    tree: &'a InlineTree,
    discriminators: Discriminators,
    /// The body of each scope that has been charged.
    bodies: Vec<Option<usize>>,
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
        let charged = ChargedLine {
            body: self.body_of(place.scope, open),
            key: open.key_of(place),
        };
        self.charged[position] = Some(charged);

        let factor = open.discriminators.decode(place.discriminator).factor;
        let body = &mut self.profile.bodies[charged.body];
        add_to(&mut body.total, executions.saturating_mul(size.into()));
        let line = body.lines.entry(charged.key).or_default();
        line.count = line.count.max(executions.saturating_mul(factor));
    }

    fn body_of(&mut self, scope: usize, open: &mut OpenTree) -> usize {
        if let Some(body) = open.bodies[scope] {
            return body;
        }
        let described = &open.tree.scopes[scope];
        let name = self.profile.format.spell(&described.declaration.name);
        let call = described.call.map(|call| ChargedLine {
            body: self.body_of(call.scope, open),
            key: open.key_of(call),
        });

        let unused = self.profile.bodies.len();
        let body = match call {
            None => *self.profile.functions.entry(name.clone()).or_insert(unused),
            Some(call) => {
                let inlined = &mut self.profile.bodies[call.body].inlined;
                *inlined.entry((call.key, name.clone())).or_insert(unused)
            }
        };
        if body == unused {
            let caller = call.map(|call| call.body);
            self.profile.bodies.push(Body::default());
            self.headers.push(BodyHeader {
                name,
                caller,
                function: caller.map_or(body, |caller| self.headers[caller].function),
            });
        }
        open.bodies[scope] = Some(body);
        body
    }

    fn add_entries(&mut self, address: Address, entries: i64) {
        if let Some(function) = self.function_charged_for(address) {
            add_to(&mut self.profile.bodies[function].entries, entries);
        }
    }

    fn add_call(&mut self, call: &Call) {
        // gcc would take any target on a line for one of that line's indirect call.
        let is_indirect = matches!(call.kind, CallKind::Indirect | CallKind::IndirectTail);
        if self.profile.format == SampleFormat::Gcc && !is_indirect {
            return;
        }
        if let Some(site) = self.line_charged_for(call.address)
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
            Some(function) => Some(self.headers[function].name.clone()),
            None if self.binary.symbols_of(callee).is_empty() => None,
            None => Some(
                self.profile
                    .format
                    .spell(&self.binary.name(callee.id).into()),
            ),
        }
    }

    fn line_charged_for(&self, address: Address) -> Option<ChargedLine> {
        self.charged[self.executed.position_of(address)?]
    }

    fn function_charged_for(&self, address: Address) -> Option<usize> {
        Some(self.headers[self.line_charged_for(address)?.body].function)
    }

    fn finish(mut self) -> SampleProfile {
        self.profile.coverage = self.coverage();
        let bodies = &mut self.profile.bodies;
        for (body, header) in self.headers.iter().enumerate().rev() {
            if let Some(caller) = header.caller {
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
