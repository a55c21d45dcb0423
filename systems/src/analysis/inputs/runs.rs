//! The `runs` table.

use bevy_ecs::prelude::*;
use dynoscope_schemas::tables::RunRow;
use serde_json::json;

use crate::resolve::records::RunInputs;
use crate::tables::Tables;

pub fn write_run(inputs: Res<RunInputs>, tables: Res<Tables>) {
    let profile = &inputs.bound.profile;
    // A sum of recordings has no one command or time.
    let occasion = match &profile.occasions[..] {
        [only] => Some(only),
        _ => None,
    };
    tables.write([RunRow {
        labels: json!(profile.labels).to_string(),
        command: occasion.and_then(|occasion| occasion.command.as_deref()),
        started: occasion.map(|occasion| occasion.started.as_str()),
        recorder: occasion.map(|occasion| occasion.recorder.as_str()),
        cpu: occasion.and_then(|occasion| occasion.cpu.as_deref()),
        elapsed: occasion.and_then(|occasion| occasion.elapsed),
        user_time: occasion.and_then(|occasion| occasion.user_time),
        system_time: occasion.and_then(|occasion| occasion.system_time),
        waiting_time: occasion.and_then(|occasion| occasion.waiting_time),
    }]);
}
