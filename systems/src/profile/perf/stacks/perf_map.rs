//! The names that a runtime gives its generated code, in `/tmp/perf-PID.map`.

use std::collections::BTreeMap;
use std::sync::Arc;

/// By start, the end and the name of ranges that do not overlap.
#[derive(Default)]
pub struct PerfMap(BTreeMap<u64, (u64, Arc<str>)>);

impl PerfMap {
    /// Where entries overlap, the later one counts.
    pub fn parse(text: &str) -> Self {
        let mut map = Self::default();
        for (start, end, name) in text.lines().filter_map(parse_line) {
            map.split_at(start);
            map.split_at(end);
            map.0.extract_if(start..end, |_, _| true).for_each(drop);
            map.0.insert(start, (end, name.into()));
        }
        map
    }

    pub fn name_at(&self, address: u64) -> Option<Arc<str>> {
        let (_, (end, name)) = self.0.range(..=address).next_back()?;
        (address < *end).then(|| name.clone())
    }

    fn split_at(&mut self, address: u64) {
        if let Some((_, (end, name))) = self.0.range_mut(..address).next_back()
            && *end > address
        {
            let rest = (std::mem::replace(end, address), name.clone());
            self.0.insert(address, rest);
        }
    }
}

/// `START SIZE NAME`, with hexadecimal numbers.
fn parse_line(line: &str) -> Option<(u64, u64, &str)> {
    let parse = |digits: &str| u64::from_str_radix(digits.trim_start_matches("0x"), 16).ok();
    let (start, rest) = line.trim().split_once(char::is_whitespace)?;
    let (size, name) = rest.trim_start().split_once(char::is_whitespace)?;
    let start = parse(start)?;
    let end = start.saturating_add(parse(size)?);
    (start < end).then_some((start, end, name.trim_start()))
}

#[cfg(test)]
mod tests {
    use super::PerfMap;

    #[test]
    fn an_entry_keeps_what_later_ones_leave_of_it() {
        let map =
            PerfMap::parse("10 10 long\n12 2 inside\n1e 4 across\n30 2 old\n2f 8 new\n15 0 empty");
        let names = [0x11, 0x12, 0x14, 0x15, 0x1f, 0x22, 0x31].map(|address| map.name_at(address));
        let names = names.each_ref().map(|name| name.as_deref().unwrap_or("-"));
        assert_eq!(
            names,
            ["long", "inside", "long", "long", "across", "-", "new"]
        );
    }
}
