//! The CPUs that events are opened on.

use std::path::Path;
use std::{fs, io};

pub struct Cpu {
    pub number: usize,
    /// 0 unless the machine has several types of core.
    pub core_type: u32,
}

pub fn online() -> io::Result<Vec<Cpu>> {
    let units = fs::read_dir("/sys/bus/event_source/devices")?.flatten();
    let mut core_types: Vec<_> = units.filter_map(|unit| core_type(&unit.path())).collect();
    if core_types.len() < 2 {
        core_types.clear();
    }

    let numbers = parse_list(&fs::read_to_string("/sys/devices/system/cpu/online")?);
    let cpu = |number| {
        let found = core_types.iter().find(|(_, cpus)| cpus.contains(&number));
        Cpu {
            number,
            core_type: found.map_or(0, |(core_type, _)| *core_type),
        }
    };
    let numbers = numbers.ok_or(io::ErrorKind::InvalidData)?;
    Ok(numbers.into_iter().map(cpu).collect())
}

/// Only the unit of a type of core lists its CPUs.
fn core_type(unit: &Path) -> Option<(u32, Vec<usize>)> {
    let cpus = parse_list(&fs::read_to_string(unit.join("cpus")).ok()?)?;
    let number = fs::read_to_string(unit.join("type")).ok()?;
    Some((number.trim().parse().ok()?, cpus))
}

/// Such as `0-3,8`.
fn parse_list(text: &str) -> Option<Vec<usize>> {
    let mut numbers = Vec::new();
    for range in text.trim().split(',') {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        numbers.extend(first.parse::<usize>().ok()?..=last.parse().ok()?);
    }
    Some(numbers)
}
