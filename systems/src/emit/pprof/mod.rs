//! Writes call paths in pprof's format, which is a protocol buffer under gzip.

mod messages;
mod start_lines;

use std::io::{BufWriter, Write};

use dynoscope_schemas::Evidence;
use flate2::Compression;
use flate2::write::GzEncoder;
use prost::Message;
use rustc_hash::FxHashMap;

use self::messages::{Function, Line, Location, Mapping, Profile, Sample, ValueType};
use self::start_lines::StartLines;
use super::PendingFile;
use crate::analysis::call_graph::PathFunction;
use crate::analysis::call_tree::{CallNode, CallTree, SiteSource};
use crate::profile::CostUnit;

const GO_SAMPLE_TYPES: [(&str, &str); 2] = [("samples", "count"), ("cpu", "nanoseconds")];

pub fn contents(tree: &CallTree, unit: CostUnit) -> PendingFile<'_> {
    Box::new(move |out| {
        let mut out = BufWriter::new(GzEncoder::new(out, Compression::default()));
        // Messages in a row read as one, so the samples need not all be in memory.
        let code = describe_code(tree, &unit);
        out.write_all(&code.encode_to_vec())?;
        for node in tree.nodes().iter().filter(|node| node.self_cost > 0) {
            out.write_all(&sample_of(node, tree, code.sample_types.len()).encode_to_vec())?;
        }
        out.into_inner()?.finish().map(drop)
    })
}

fn sample_of(node: &CallNode, tree: &CallTree, sample_types: usize) -> Profile {
    let sample = Sample {
        location_ids: tree
            .path_up(node)
            .map(|node| u64::from(node.site) + 1)
            .collect(),
        values: vec![node.self_cost; sample_types],
    };
    Profile {
        samples: vec![sample],
        ..Profile::default()
    }
}

fn describe_code(tree: &CallTree, unit: &CostUnit) -> Profile {
    let mut builder = ProfileBuilder::default();
    builder.text("");
    let start_lines = StartLines::of(tree);
    let sample_type = match unit {
        CostUnit::Nanoseconds => ("cpu", "nanoseconds"),
        _ => (unit.label(), "count"),
    };
    // Go's compiler takes no other types. pprof shows the last.
    if start_lines.has_go_code && !GO_SAMPLE_TYPES.contains(&sample_type) {
        builder.add_sample_type(GO_SAMPLE_TYPES[0]);
    }
    builder.add_sample_type(sample_type);
    if tree.evidence() == Evidence::Estimated {
        let comment = builder.text("Call paths are estimated.");
        builder.profile.comments.push(comment);
    }

    for (site, start_lines) in tree.sites.iter().zip(&start_lines.by_site) {
        builder.add_location(site, start_lines, tree);
    }
    builder.profile
}

#[derive(Default)]
struct ProfileBuilder {
    profile: Profile,
    texts: FxHashMap<String, u64>,
    /// By the texts of the name and the file, and the start line.
    function_ids: FxHashMap<[u64; 3], u64>,
    /// By the text of the binary's id.
    mapping_ids: FxHashMap<u64, u64>,
}

impl ProfileBuilder {
    fn add_sample_type(&mut self, (kind, unit): (&str, &str)) {
        let sample_type = ValueType {
            kind: self.text(kind),
            unit: self.text(unit),
        };
        self.profile.sample_types.push(sample_type);
    }

    fn add_location(&mut self, site: &SiteSource, start_lines: &[u64], tree: &CallTree) {
        let mut frames = site.frames().iter().rev();
        let mut start_lines = start_lines.iter().rev();
        let mut lines = Vec::new();
        for name in tree.names_at(site) {
            let frame = frames.next();
            let file = frame.map_or("", |frame| frame.file());
            let start_line = start_lines.next().copied().unwrap_or(0);
            lines.push(Line {
                function_id: self.function_id(name, file, start_line),
                line: frame.and_then(|frame| frame.line()).unwrap_or(0).into(),
            });
        }
        lines.reverse();

        let location = Location {
            id: self.profile.locations.len() as u64 + 1,
            mapping_id: self.mapping_id(&tree.functions[site.site.function]),
            address: site.site.address.map_or(0, |address| address.0),
            lines,
        };
        self.profile.locations.push(location);
    }

    fn function_id(&mut self, name: &str, file: &str, start_line: u64) -> u64 {
        let name = self.text(name);
        let file_name = self.text(file);
        *self
            .function_ids
            .entry([name, file_name, start_line])
            .or_insert_with(|| {
                let id = self.profile.functions.len() as u64 + 1;
                self.profile.functions.push(Function {
                    id,
                    name,
                    file_name,
                    start_line,
                });
                id
            })
    }

    /// 0 for code that no binary holds.
    fn mapping_id(&mut self, function: &PathFunction) -> u64 {
        let Some((binary, _)) = &function.code else {
            return 0;
        };
        let build_id = self.text(&function.binary_id);
        let file_name = self.text(&binary.path().to_string_lossy());
        *self.mapping_ids.entry(build_id).or_insert_with(|| {
            let id = self.profile.mappings.len() as u64 + 1;
            self.profile.mappings.push(Mapping {
                id,
                file_name,
                build_id,
                has_functions: true,
            });
            id
        })
    }

    fn text(&mut self, text: &str) -> u64 {
        if let Some(index) = self.texts.get(text) {
            return *index;
        }
        let index = self.profile.strings.len() as u64;
        self.profile.strings.push(text.to_owned());
        self.texts.insert(text.to_owned(), index);
        index
    }
}
