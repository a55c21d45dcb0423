//! Names an event of a recording that has no event descriptions.

pub const TYPE_HARDWARE: u32 = 0;
const TYPE_SOFTWARE: u32 = 1;
pub const TYPE_CACHE: u32 = 3;

pub fn default_name(event_type: u32, config: u64) -> String {
    let names: &[&str] = match event_type {
        TYPE_HARDWARE => &[
            "cycles",
            "instructions",
            "cache-references",
            "cache-misses",
            "branches",
            "branch-misses",
        ],
        TYPE_SOFTWARE => &[
            "cpu-clock",
            "task-clock",
            "page-faults",
            "context-switches",
            "cpu-migrations",
            "minor-faults",
            "major-faults",
        ],
        _ => &[],
    };
    // On a hybrid CPU the upper half of `config` is the core type.
    let event_number = config as u32;
    match names.get(event_number as usize) {
        Some(name) => name.to_string(),
        None => format!("type{event_type}-{config:#x}"),
    }
}
