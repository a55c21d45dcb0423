//! The commands and flags that apply a layout.

use std::path::Path;

use bevy_ecs::world::World;
use dynoscope_systems::binary::Binary;
use dynoscope_systems::emit::order_file::OrderFormat;
use dynoscope_systems::resolve::records::Inputs;
use serde::Serialize;

use crate::commands::apply_with_bolt::bolt_commands;

#[derive(Serialize)]
pub struct Advice {
    /// They order the blocks. With relocations in the binary, they also split and order functions.
    pub bolt_commands: Vec<String>,
    pub bolt_moves_functions: bool,
    pub order_file: Option<String>,
    /// What makes a linker follow the order file; empty if that is not for one.
    pub linker_flags: Vec<String>,
}

impl Advice {
    pub fn new(world: &World, order_file: Option<(OrderFormat, &Path)>) -> Self {
        let binary = world.resource::<Binary>();
        let mut function_order = vec!["--reorder-functions=cdsort".to_owned()];
        let mut linker_flags = Vec::new();
        match order_file {
            Some((format @ OrderFormat::Bolt, path)) => {
                function_order = format.flags(&path.to_string_lossy());
            }
            Some((format, path)) => linker_flags = format.flags(&path.to_string_lossy()),
            None => {}
        }

        let mut arguments = vec!["--reorder-blocks=ext-tsp".to_owned()];
        if binary.keeps_relocations() {
            arguments.extend(["--split-functions", "--split-all-cold"].map(str::to_owned));
            arguments.extend(function_order);
        }
        let profile = &world.resource::<Inputs>().bound.profile;
        Self {
            bolt_commands: bolt_commands(binary, profile, &arguments),
            bolt_moves_functions: binary.keeps_relocations(),
            order_file: order_file.map(|(_, path)| path.to_string_lossy().into_owned()),
            linker_flags,
        }
    }
}
