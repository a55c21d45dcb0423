//! Simulated cache misses, by instruction.

use std::collections::BTreeMap;

use bevy_ecs::prelude::*;
use dynoscope_schemas::tables::CacheMissRow;
use dynoscope_schemas::{Address, View};

use super::source::SourceLines;
use crate::binary::{Binary, FunctionEntities};
use crate::core::Engine;
use crate::profile::model::paths::Misses;
use crate::resolve::records::Inputs;
use crate::tables::Tables;

pub fn plugin(engine: &mut Engine) {
    engine
        .add_table::<CacheMissRow>(write_misses)
        .add_view(View::new(
            "cache_misses_by_function",
            &["cache_misses", "functions"],
            include_str!("by_function.sql"),
        ))
        .add_view(View::new(
            "cache_misses_by_line",
            &["cache_misses"],
            include_str!("by_line.sql"),
        ));
}

fn write_misses(
    binary: Res<Binary>,
    inputs: Res<Inputs>,
    entities: Res<FunctionEntities>,
    lines: Query<&SourceLines>,
    tables: Res<Tables>,
) {
    let mut by_address: BTreeMap<Address, Misses> = BTreeMap::new();
    for (location, misses) in &inputs.bound.profile.paths.misses {
        if inputs.bound.owner(location.space) == Some(inputs.binary) {
            by_address
                .entry(Address(location.offset))
                .or_default()
                .add(*misses);
        }
    }
    tables.write(by_address.into_iter().filter_map(|(address, misses)| {
        let function = binary.function_at(address)?.owner;
        let site = lines
            .get(entities.get(function))
            .ok()
            .and_then(|lines| lines.site(address));
        Some(CacheMissRow {
            address,
            function_address: binary.function(function).address,
            file: site.map(|frame| frame.file()),
            line: site.and_then(|frame| frame.line()).map(i64::from),
            l1_misses: misses.first_level,
            cache_misses: misses.last_level,
        })
    }));
}
