//! An output folder as the report reads it, with a number for each function that is listed.

use std::cmp::Reverse;

use anyhow::Result;
use bevy_ecs::world::World;
use dynoscope_schemas::{Address, FunctionId, FunctionKind};
use dynoscope_systems::analysis::call_graph::InclusiveCosts;
use dynoscope_systems::analysis::call_tree::{CallNode, CallTree};
use dynoscope_systems::analysis::functions::{self, FunctionActivity, FunctionTally};
use dynoscope_systems::analysis::inputs::folder::OutputFolder;
use dynoscope_systems::analysis::own_lines::LineCosts;
use dynoscope_systems::binary::Binary;
use dynoscope_systems::recall::{self, Recall};
use rustc_hash::FxHashMap;

use crate::render::quality::ProfileQuality;

pub struct Run<'a> {
    pub folder: &'a OutputFolder<'a>,
    pub whole: World,
    pub quality: ProfileQuality,
    pub binaries: Vec<Recall<'a>>,
    pub tally: FunctionTally,
    /// The costliest first. The page refers to one by its position here.
    pub functions: Vec<RunFunction>,
    numbers: FxHashMap<(usize, FunctionId), usize>,
}

pub struct RunFunction {
    pub binary: usize,
    pub activity: FunctionActivity,
    pub inclusive_cost: Option<i64>,
}

impl<'a> Run<'a> {
    pub fn recall(folder: &'a OutputFolder<'a>) -> Result<Self> {
        let mut whole = recall::whole_run(folder)?;
        // A folder of the first release has neither. The page says so where they would be.
        if folder.has_table("stacks") {
            let mut tree = recall::call_tree(folder)?;
            recall::add_thread_costs(folder, &mut tree)?;
            whole.insert_resource(tree);
        }
        if folder.has_table("source_lines") {
            whole.insert_resource(recall::line_costs(folder)?);
        }

        let mut run = Self {
            folder,
            quality: ProfileQuality::of(&whole),
            whole,
            binaries: Vec::new(),
            tally: FunctionTally::default(),
            functions: Vec::new(),
            numbers: FxHashMap::default(),
        };
        for index in 0..folder.binaries.len() {
            run.add_binary(Recall::of_binary(folder, index)?)?;
        }
        run.functions
            .sort_by_key(|listed| Reverse((listed.activity.self_cost, listed.inclusive_cost)));
        for (number, listed) in run.functions.iter().enumerate() {
            run.numbers.insert((listed.binary, listed.id()), number);
        }
        Ok(run)
    }

    pub fn tree(&self) -> Option<&CallTree> {
        self.whole.get_resource()
    }

    pub fn line_costs(&self) -> Option<&LineCosts> {
        self.whole.get_resource()
    }

    pub fn binary(&self, index: usize) -> &Binary {
        self.binaries[index].binary()
    }

    /// `None` if the binary was not analysed.
    pub fn binary_index(&self, binary_id: &str) -> Option<usize> {
        self.folder
            .binaries
            .iter()
            .position(|binary| binary.id == binary_id)
    }

    /// The number of the function that holds an address, if it is listed.
    pub fn function_at(&self, binary: usize, address: Address) -> Option<usize> {
        let part = self.binary(binary).function_at(address)?;
        self.numbers.get(&(binary, part.owner)).copied()
    }

    /// The number of a node's function, if it is listed.
    pub fn function_of(&self, tree: &CallTree, node: &CallNode) -> Option<usize> {
        self.function_at(
            self.binary_index(tree.binary_id(node))?,
            tree.address(node)?,
        )
    }

    /// Lists the functions that ran or called or, without a profile, all.
    fn add_binary(&mut self, mut recall: Recall<'a>) -> Result<()> {
        recall.add_totals()?;
        recall.add_functions()?;
        if recall.has_table("layout_gains") && self.quality.has_profile() {
            recall.add_layout_gain()?;
        }
        let tally = FunctionTally::of(&mut recall.world);
        self.tally.run += tally.run;
        self.tally.total += tally.total;

        let inclusive = recall.world.resource::<InclusiveCosts>().clone();
        let is_whole =
            |activity: &FunctionActivity| activity.function.kind != FunctionKind::ColdPart;
        for activity in functions::counts_where(&mut recall.world, is_whole) {
            let inclusive_cost = inclusive.of_function(0, activity.function.id, activity.self_cost);
            if activity.hits.has_run() || inclusive_cost > Some(0) || !self.quality.has_profile() {
                self.functions.push(RunFunction {
                    binary: self.binaries.len(),
                    activity,
                    inclusive_cost,
                });
            }
        }
        self.binaries.push(recall);
        Ok(())
    }
}

impl RunFunction {
    pub fn id(&self) -> FunctionId {
        self.activity.function.id
    }
}
