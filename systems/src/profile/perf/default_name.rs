//! Names an event of a recording that has no event descriptions.

use dynoscope_recorder::sample::event_name;

pub const TYPE_HARDWARE: u32 = 0;
pub const TYPE_CACHE: u32 = 3;

pub fn default_name(event_type: u32, config: u64) -> String {
    // On a hybrid CPU the upper half of `config` is the core type.
    match event_name(event_type, u64::from(config as u32)) {
        Some(name) => name.to_owned(),
        None => format!("type{event_type}-{config:#x}"),
    }
}
