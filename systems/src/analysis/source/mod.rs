//! Source lines and inline chains, from DWARF.

mod dwarf;

use std::ops::Deref;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use bevy_ecs::prelude::*;
use bevy_ecs::world::CommandQueue;
use dynoscope_schemas::{Address, Blocks, Function, FunctionId};
use rayon::prelude::*;

use self::dwarf::{Resolver, Sections};
use crate::binary::{Binary, FunctionEntities};
use crate::cfg;
use crate::code::Code;
use crate::core::parallel::{self, Meanwhile};
use crate::core::{Diagnostic, Diagnostics, Engine, Stage};

/// Resolves every decoded function, and the first line of all others.
pub fn plugin(engine: &mut Engine) {
    engine
        .require(cfg::plugin)
        .insert_resource(Sources::default())
        .insert_resource(Meanwhile::default());
    engine.add_systems(Stage::Attach, resolve_meanwhile);
    // Unless spawning instructions has taken it along.
    engine.add_late_systems(Stage::Infer, |world: &mut World| {
        parallel::with_meanwhile(world, |_| ())
    });
}

/// One level of an inline chain.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SourceFrame {
    scope: Arc<Scope>,
    pub line: Option<u32>,
}

/// What the frames of one function in one file share.
#[derive(Debug, PartialEq, Eq)]
pub struct Scope {
    pub function: Option<Box<str>>,
    pub file: Arc<str>,
}

impl Deref for SourceFrame {
    type Target = Scope;

    fn deref(&self) -> &Scope {
        &self.scope
    }
}

pub struct LineRange {
    pub address: Address,
    pub size: u64,
    /// The innermost first; never empty.
    pub frames: Box<[SourceFrame]>,
}

/// The source of one function.
#[derive(Default)]
pub struct Lines {
    /// Where it begins.
    pub origin: Option<SourceFrame>,
    /// In address order; empty unless the function was asked for in full.
    pub ranges: Vec<LineRange>,
}

impl Lines {
    pub fn at(&self, address: Address) -> Option<&LineRange> {
        let range = &self.ranges[self
            .ranges
            .partition_point(|range| range.address <= address)
            .checked_sub(1)?];
        (address - range.address < range.size).then_some(range)
    }

    /// The line that a person would look at: the innermost, unless that is in a library's header or a one-line wrapper.
    pub fn site(&self, address: Address) -> Option<&SourceFrame> {
        const LIBRARIES: [&str; 5] = [
            "/usr/include/",
            "/usr/lib/",
            "/rustc/",
            "/include/c++/",
            "/rustlib/",
        ];
        let frames = &self.at(address)?.frames;
        let is_wrapper = |depth: usize| {
            let (own, callers) = (&frames[depth], &frames[depth + 1..]);
            let same_call = self.ranges.iter().filter(|range| {
                range.frames.len() > callers.len() && range.frames.ends_with(callers)
            });
            let mut lines =
                same_call.map(|range| &range.frames[range.frames.len() - callers.len() - 1]);
            own.line.is_none()
                || LIBRARIES.iter().any(|path| own.file.contains(path))
                || lines.all(|it| it.line.is_none() || it.line == own.line)
        };
        frames.get(
            (0..frames.len() - 1)
                .find(|depth| !is_wrapper(*depth))
                .unwrap_or(frames.len() - 1),
        )
    }
}

/// The source of the functions that were resolved. Empty without debug information.
#[derive(Resource, Default)]
pub struct Sources(Vec<(FunctionId, Lines)>);

impl Sources {
    pub fn of(&self, function: FunctionId) -> Option<&Lines> {
        self.0
            .binary_search_by_key(&function, |(id, _)| *id)
            .ok()
            .map(|at| &self.0[at].1)
    }

    pub fn all(&self) -> &[(FunctionId, Lines)] {
        &self.0
    }

    /// Resolves the given functions in parallel: in full where the flag is set, else only where they begin.
    pub fn resolve(
        binary: &Binary,
        wanted: &[(FunctionId, bool)],
        diagnostics: &Diagnostics,
    ) -> Self {
        if !binary.debug_image().has_dwarf() || wanted.is_empty() {
            return Self::default();
        }
        let complain = |cause: &dyn std::fmt::Display| {
            let message = format!(
                "{}: its debug information cannot be read ({cause}), so there are no source lines",
                binary.debug_image().path.display()
            );
            diagnostics.add(Diagnostic::warning("bad_debug_info", message));
            Self::default()
        };
        let sections = match Sections::load(binary.debug_image()) {
            Ok(sections) => sections,
            Err(error) => return complain(&error),
        };
        // Neighbouring functions share a compilation unit, which each core parses for itself.
        let (chunks, next): (Vec<_>, _) = (wanted.chunks(256).collect(), AtomicUsize::new(0));
        let work = |_| {
            let (mut resolver, mut found) = (Resolver::new(&sections)?, Vec::new());
            while let Some(chunk) = chunks.get(next.fetch_add(1, Ordering::Relaxed)) {
                found.extend(chunk.iter().filter_map(|(id, in_full)| {
                    Some((
                        *id,
                        lines_of(binary, binary.function(*id), *in_full, &mut resolver)?,
                    ))
                }));
            }
            Ok(found)
        };
        match (0..rayon::current_num_threads().min(chunks.len()))
            .into_par_iter()
            .map(work)
            .collect::<gimli::Result<Vec<_>>>()
        {
            Ok(parts) => {
                let mut all: Vec<_> = parts.into_iter().flatten().collect();
                all.sort_by_key(|(id, _)| *id);
                Self(all)
            }
            Err(error) => complain(&error),
        }
    }
}

fn resolve_meanwhile(
    binary: Res<Binary>,
    entities: Res<FunctionEntities>,
    decoded: Query<(), With<Blocks>>,
    diagnostics: Res<Diagnostics>,
    mut meanwhile: ResMut<Meanwhile>,
) {
    let wanted: Vec<_> = binary
        .functions()
        .iter()
        .map(|function| (function.id, decoded.contains(entities.get(function.id))))
        .collect();
    let (binary, diagnostics) = (binary.clone(), diagnostics.clone());
    meanwhile.0 = Some(Box::new(move || {
        let (sources, mut changes) = (
            Sources::resolve(&binary, &wanted, &diagnostics),
            CommandQueue::default(),
        );
        binary.debug_image().release_all();
        changes.push(|world: &mut World| world.insert_resource(sources));
        changes
    }));
}

fn lines_of(
    binary: &Binary,
    function: &Function,
    in_full: bool,
    resolver: &mut Resolver,
) -> Option<Lines> {
    if !resolver.covers(function.address..function.end()) {
        return None;
    }
    let mut lines = Lines {
        origin: resolver.frames(function.address).last().cloned(),
        ranges: Vec::new(),
    };
    let code = if in_full {
        Code::decode(binary, function.id)
    } else {
        Code::default()
    };
    for instruction in code.iter() {
        let frames = resolver.frames(instruction.address());
        let size = u64::from(instruction.size());
        match lines.ranges.last_mut() {
            Some(last)
                if last.address + last.size == instruction.address() && *last.frames == *frames =>
            {
                last.size += size
            }
            _ if frames.is_empty() => {}
            _ => lines.ranges.push(LineRange {
                address: instruction.address(),
                size,
                frames: frames.into(),
            }),
        }
    }
    lines.ranges.sort_by_key(|range| range.address);
    lines.ranges.shrink_to_fit();
    Some(lines)
}
