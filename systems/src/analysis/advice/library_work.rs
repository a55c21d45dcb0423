//! Adds up, from the call tree, what kinds of work libraries do for each of the user's own calls.

use std::sync::Arc;

use bevy_ecs::prelude::*;
use dynoscope_schemas::{Address, Blocks, Flow, Function, FunctionId, Hits, ProfileKind};
use rayon::prelude::*;
use rustc_hash::FxHashMap;

use super::activity::{self, Activities};
use super::words::plain_name;
use crate::analysis::call_tree::{CallNode, CallTree, Payers};
use crate::binary::{Binary, Slot, demangle, name_to_str};
use crate::core::counts::{add_to, total};
use crate::count::{DecodedCode, Quality};

/// Work of one kind, done for one own call when that was reached in one way.
pub struct LibraryWork {
    pub activities: Activities,
    /// The own call.
    pub site: Address,
    /// The own calls that led there, the nearest first, as far as they are in the same binary.
    pub callers: [Option<Address>; 2],
    /// The library function that the line calls or inlines.
    pub function: Arc<str>,
    pub cost: i64,
    /// 0 unless the profile is exact.
    pub system_calls: f64,
}

/// How many each function of a binary made itself.
#[derive(Resource, Default)]
pub(super) struct SystemCalls(FxHashMap<FunctionId, i64>);

pub(super) fn count_system_calls(
    functions: Query<(&Function, &Hits), With<Blocks>>,
    decoded: DecodedCode,
    quality: Res<Quality>,
    mut commands: Commands,
) {
    if quality.kind != Some(ProfileKind::Exact) {
        return commands.init_resource::<SystemCalls>();
    }
    let made_by = |id: FunctionId| {
        let code = decoded.code_of(id);
        code.iter().find(|one| one.flow() == Flow::SystemCall)?;
        let counted = decoded.counted(id);
        let calls = counted
            .iter()
            .filter(|(one, _)| one.flow() == Flow::SystemCall);
        Some((
            id,
            total(calls.filter_map(|(_, executions)| executions.get())),
        ))
    };
    let ran = functions.iter().filter(|(_, hits)| hits.has_run());
    let ran: Vec<FunctionId> = ran.map(|(function, _)| function.id).collect();
    commands.insert_resource(SystemCalls(
        ran.into_par_iter().filter_map(made_by).collect(),
    ));
}

/// What is known of a node from the path above it.
#[derive(Clone, Copy, Default)]
struct Above {
    /// The nearest own node, which may be this one.
    own: Option<u32>,
    /// The node that `own` called, unless this is `own`.
    called: Option<u32>,
    activities: Activities,
}

struct Walk<'a> {
    tree: &'a CallTree,
    payers: &'a Payers,
    /// By site, once it is known.
    of_sites: Vec<Option<Activities>>,
    of_names: FxHashMap<&'a str, Activities>,
    above: Vec<Above>,
}

/// By binary. `self_costs` has that of each function of the tree.
pub(super) fn find(
    tree: &CallTree,
    payers: &Payers,
    self_costs: &[i64],
    system_calls: &[SystemCalls],
) -> Vec<Vec<LibraryWork>> {
    // The tree has costs, so a function's system calls are shared among its paths as its cost is.
    let calls_per_cost = |function: usize| {
        let (binary, code) = (
            tree.functions[function].analyzed?,
            &tree.functions[function].code,
        );
        let made = system_calls[binary].0.get(&code.as_ref()?.1.id)?;
        Some(*made as f64 / self_costs[function] as f64)
    };

    let mut walk = Walk {
        tree,
        payers,
        of_sites: vec![None; tree.sites.len()],
        of_names: FxHashMap::default(),
        above: Vec::with_capacity(tree.nodes().len()),
    };
    let mut sums: FxHashMap<_, (Above, i64, f64)> = FxHashMap::default();
    for node in tree.nodes() {
        let above = walk.visit(node);
        let is_library_work = above.called.is_some() && !above.activities.is_empty();
        if let Some(own) = above.own.filter(|_| is_library_work && node.self_cost > 0) {
            let key = (walk.own_sites(own), above.activities);
            let (_, cost, calls) = sums.entry(key).or_insert((above, 0, 0.0));
            add_to(cost, node.self_cost);
            let function = tree.sites[node.site as usize].site.function;
            *calls += calls_per_cost(function).unwrap_or(0.0) * node.self_cost as f64;
        }
    }

    let mut by_binary: Vec<Vec<LibraryWork>> = system_calls.iter().map(|_| Vec::new()).collect();
    for ((sites, activities), (above, cost, system_calls)) in sums {
        let [Some((binary, site)), callers @ ..] = sites else {
            continue;
        };
        by_binary[binary].push(LibraryWork {
            activities,
            site,
            callers: callers.map(|caller| Some(caller.filter(|(other, _)| *other == binary)?.1)),
            function: walk.library_function(above).unwrap_or_default().into(),
            cost,
            system_calls,
        });
    }
    for work in &mut by_binary {
        work.sort_by_key(|work| (work.site, work.callers, work.activities));
    }
    by_binary
}

impl<'a> Walk<'a> {
    fn visit(&mut self, node: &'a CallNode) -> Above {
        let position = self.above.len() as u32;
        let parent = node.parent.map(|parent| self.above[parent as usize]);
        let mut above = parent.unwrap_or_default();
        if self.payers.sites[position as usize] == Some(node.site) {
            above = Above {
                own: Some(position),
                ..Above::default()
            };
        } else if above.own.is_some() {
            if above.called.is_none() {
                above.called = Some(position);
                above.activities = self.of_site(self.parent_of(node));
            }
            if !above.activities.intersects(Activities::LEAVES) {
                above.activities |= self.of_site(node);
            }
        }
        self.above.push(above);
        above
    }

    fn parent_of(&self, node: &'a CallNode) -> &'a CallNode {
        node.parent
            .map_or(node, |parent| &self.tree.nodes()[parent as usize])
    }

    /// Of a site's library functions, and of the one that it calls by name.
    fn of_site(&mut self, node: &'a CallNode) -> Activities {
        if let Some(known) = self.of_sites[node.site as usize] {
            return known;
        }
        let mut activities = Activities::empty();
        for name in self.library_names(node) {
            activities |= *self
                .of_names
                .entry(name)
                .or_insert_with(|| activity::of_function(name));
        }
        // A stripped library has no name for the routine behind `memcpy`.
        if node.inclusive_cost > node.self_cost
            && let Some(symbol) = self.imported_callee(node)
        {
            activities |= activity::of_function(&symbol) & Activities::COPYING;
        }
        self.of_sites[node.site as usize] = Some(activities);
        activities
    }

    /// The outermost first. Of an own site, those that are inlined into its line.
    fn library_names(&self, node: &'a CallNode) -> Vec<&'a str> {
        let frames = self.tree.frames(node);
        let own_frame = self.payers.own_frames[node.site as usize].as_ref();
        let inlined = frames.iter().take_while(|frame| Some(*frame) != own_frame);
        let mut names: Vec<&str> = inlined.filter_map(|frame| frame.function()).collect();
        if own_frame.is_none() {
            names.push(self.tree.function_name(node));
        }
        names.reverse();
        names
    }

    fn imported_callee(&self, node: &CallNode) -> Option<String> {
        let (binary, _) = self.tree.function_of(node).code.as_ref()?;
        imported_callee(binary, self.tree.address(node)?)
    }

    /// The binary and the address of an own node, and of the own nodes above it.
    fn own_sites(&self, own: u32) -> [Option<(usize, Address)>; 3] {
        let nodes = self.tree.nodes();
        let mut next = Some(own);
        std::array::from_fn(|_| {
            let node = &nodes[next? as usize];
            next = node
                .parent
                .and_then(|parent| self.above[parent as usize].own);
            self.tree
                .function_of(node)
                .analyzed
                .zip(self.tree.address(node))
        })
    }

    fn library_function(&self, above: Above) -> Option<String> {
        let nodes = self.tree.nodes();
        let own = &nodes[above.own? as usize];
        let inlined = self.library_names(own).first().map(|name| plain_name(name));
        let imported = || self.imported_callee(own).map(|name| plain_name(&name));
        let called = || {
            Some(plain_name(
                self.tree.function_name(&nodes[above.called? as usize]),
            ))
        };
        inlined.or_else(imported).or_else(called)
    }
}

/// The demangled symbol that a call reaches through the PLT or the GOT.
fn imported_callee(binary: &Binary, address: Address) -> Option<String> {
    let call = binary.decode_at(address)?;
    if let Some(stub) = call.target().filter(|target| binary.is_plt(*target)) {
        return Some(binary.demangled(binary.function_at(stub)?.id).into_owned());
    }
    let slot = call
        .reference()
        .filter(|slot| call.flow().is_call() && binary.is_got(*slot));
    let Slot::Symbol(symbol, _) = binary.slot(slot?)? else {
        return None;
    };
    let symbol = name_to_str(symbol);
    Some(demangle(&symbol).unwrap_or_else(|| symbol.into_owned()))
}
