//! Divides all the code of a binary into functions: by symbols, then by unwind tables, then by what is called.

use std::ops::Range;

use dynoscope_schemas::{Address, Architecture, Flow, Function, FunctionId, FunctionKind, Traits};

use super::relocations::Relocations;
use super::unwind::Frames;
use super::{Image, Symbol, SymbolKind, Symbols, plt};
use crate::core::limits;
use crate::isa;

pub enum Name {
    /// An index into the symbols in address order.
    Symbol(u32),
    Made(Box<str>),
    None,
}

/// Disjoint functions in address order, with their names.
#[derive(Default)]
pub struct Layout {
    pub functions: Vec<Function>,
    pub names: Vec<Name>,
    pub plt_ranges: Vec<Range<Address>>,
}

struct Candidate {
    start: Address,
    /// 0 if it reaches to the next one.
    size: u64,
    name: Name,
}

pub fn functions(
    image: &Image,
    symbols: &Symbols,
    relocations: &Relocations,
    frames: &Frames,
) -> Layout {
    let mut layout = Layout::default();
    for (range, section) in image.code_ranges() {
        if let Some(section) = section.filter(|section| plt::is_plt(section)) {
            let stubs = plt::stubs(image, symbols, relocations, section, range.clone()).into_iter();
            let stubs = stubs.map(|(start, name)| Candidate {
                start,
                size: 0,
                name: Name::Made(name.into()),
            });
            layout.extend(disjoint(stubs.collect(), range.end), |_| {
                FunctionKind::PltStub
            });
            layout.plt_ranges.push(range);
            continue;
        }
        let mut found = from_symbols(symbols, &range);
        let from_frames = |within: &Range<Address>| {
            let inside = frames
                .starting_in(image, within.clone())
                .filter(|frame| !frame.range.is_empty());
            let size = |frame: &Range<Address>| frame.end.min(within.end) - frame.start;
            inside
                .map(|it| Candidate {
                    start: it.range.start,
                    size: size(&it.range),
                    name: Name::None,
                })
                .collect::<Vec<_>>()
        };
        if symbols.is_dynamic_only {
            found.extend(from_frames(&range));
        }
        found = disjoint(found, range.end);
        let framed: Vec<Candidate> = gaps_with_code(image, symbols, &found, &range)
            .iter()
            .flat_map(from_frames)
            .collect();
        found.extend(framed);
        found = disjoint(found, range.end);
        let unclaimed = from_gaps(
            image,
            relocations,
            &gaps_with_code(image, symbols, &found, &range),
        );
        found.extend(unclaimed);
        let kind = |candidate: &Candidate| {
            if is_veneer(image, symbols, candidate) {
                FunctionKind::Veneer
            } else {
                FunctionKind::Function
            }
        };
        layout.extend(disjoint(found, range.end), kind);
    }
    layout
}

impl Layout {
    fn extend(&mut self, candidates: Vec<Candidate>, kind: impl Fn(&Candidate) -> FunctionKind) {
        for mut candidate in candidates {
            let kind = kind(&candidate);
            for offset in (0..candidate.size).step_by(limits::FUNCTION_SIZE as usize) {
                let size = (candidate.size - offset).min(limits::FUNCTION_SIZE) as u32;
                let id = FunctionId(self.functions.len() as u32);
                self.functions
                    .push(Function::new(id, candidate.start + offset, size, kind));
                self.names
                    .push(std::mem::replace(&mut candidate.name, Name::None));
            }
        }
    }
}

fn from_symbols(symbols: &Symbols, range: &Range<Address>) -> Vec<Candidate> {
    let mut index = symbols
        .all()
        .partition_point(|symbol| symbol.address < range.start);
    let mut found: Vec<Candidate> = Vec::new();
    let mut is_in_unsized_function = false;
    for aliases in symbols
        .within(range.clone())
        .chunk_by(|a, b| a.address == b.address)
    {
        let (first, start, kind) = (index, aliases[0].address, aliases[0].kind);
        index += aliases.len();
        let is_inner_label =
            kind == SymbolKind::Label && aliases[0].is_local && is_in_unsized_function;
        if kind == SymbolKind::Data
            || is_inner_label
            || !symbols.data_in(start..start + 1).is_empty()
        {
            continue;
        }
        let rank = |symbol: &Symbol| {
            let name = symbols.name(symbol);
            let underscores = name.iter().take_while(|byte| **byte == b'_').count();
            (
                symbol.kind,
                symbol.is_local,
                underscores,
                name.ends_with(b".localalias"),
            )
        };
        let best = (0..aliases.len())
            .min_by_key(|at| (aliases.len() > 1).then(|| rank(&aliases[*at])))
            .unwrap_or(0);
        let size = aliases
            .iter()
            .filter(|symbol| symbol.kind == kind)
            .map(|symbol| symbol.size)
            .max()
            .unwrap_or(0);
        is_in_unsized_function = kind == SymbolKind::Function && size == 0;
        found.push(Candidate {
            start,
            size: size.min(range.end - start),
            name: Name::Symbol((first + best) as u32),
        });
    }
    found
}

/// Gives every candidate its final size. One that lies wholly inside another is only a secondary entry.
fn disjoint(mut candidates: Vec<Candidate>, end: Address) -> Vec<Candidate> {
    candidates.sort_by_key(|candidate| candidate.start);
    candidates.dedup_by(|later, earlier| {
        if later.start == earlier.start && earlier.size == 0 {
            earlier.size = later.size;
        }
        later.start == earlier.start
            || (later.start - earlier.start).saturating_add(later.size.max(1)) <= earlier.size
    });
    let mut limit = end;
    for candidate in candidates.iter_mut().rev() {
        let room = limit - candidate.start;
        candidate.size = if candidate.size == 0 {
            room
        } else {
            candidate.size.min(room)
        };
        limit = candidate.start;
    }
    candidates
}

/// What lies between the candidates, from the first instruction that is no padding.
fn gaps_with_code(
    image: &Image,
    symbols: &Symbols,
    found: &[Candidate],
    range: &Range<Address>,
) -> Vec<Range<Address>> {
    let starts = std::iter::once(range.start).chain(
        found
            .iter()
            .map(|candidate| candidate.start + candidate.size),
    );
    let ends = found
        .iter()
        .map(|candidate| candidate.start)
        .chain([range.end]);
    // Reading every function's few bytes of alignment would page in the whole binary.
    let is_alignment = |gap: &Range<Address>| {
        gap.end - gap.start < 16
            && gap.end.0.is_multiple_of(16)
            && gap.start != range.start
            && gap.end != range.end
    };
    let gaps = starts
        .zip(ends)
        .map(|(start, end)| start..end)
        .filter(|gap| !gap.is_empty() && !is_alignment(gap));
    gaps.filter_map(|gap| Some(skip_padding(image, symbols, gap.clone())?..gap.end))
        .collect()
}

fn skip_padding(image: &Image, symbols: &Symbols, mut gap: Range<Address>) -> Option<Address> {
    let is_x86 = image.architecture == Architecture::X86_64;
    while !gap.is_empty() {
        let bytes = image.bytes_in(gap.clone());
        let instruction = isa::of(image.architecture).decode(bytes, gap.start)?;
        gap.start = match symbols.data_in(gap.start..gap.start + 1) {
            [data, ..] => data.end,
            _ if is_x86 && bytes[0] == 0 => gap.start + 1,
            _ if instruction.has(Traits::NOP) || instruction.flow() == Flow::Trap => {
                instruction.end()
            }
            _ => return Some(gap.start),
        };
    }
    None
}

/// Splits code that nothing describes at the entry point, the constructors, and the targets of its own calls.
fn from_gaps(image: &Image, relocations: &Relocations, gaps: &[Range<Address>]) -> Vec<Candidate> {
    let mut code = Vec::new();
    gaps.iter().for_each(|gap| {
        isa::of(image.architecture).sweep(image.bytes_in(gap.clone()), gap.start, &mut code)
    });
    let calls = code
        .iter()
        .filter(|instruction| instruction.flow() == Flow::Call);
    let mut starts: Vec<Address> = calls
        .filter_map(|call| call.target().filter(|to| *to != call.end()))
        .collect();
    starts.push(image.entry);
    for array in [".init_array", ".fini_array"]
        .iter()
        .filter_map(|name| image.section(name))
        .filter(|_| !gaps.is_empty())
    {
        let slots = (0..array.in_file.len() as u64 / 8).map(|index| array.address + index * 8);
        starts.extend(slots.filter_map(|slot| relocations.slot(image, slot)?.address()));
    }
    starts.retain(|start| {
        code.binary_search_by_key(start, |instruction| instruction.address())
            .is_ok()
    });
    starts.extend(gaps.iter().map(|gap| gap.start));
    starts.sort_unstable();
    starts.dedup();
    let candidate = |(index, &start): (usize, &Address)| {
        let gap_end = gaps[gaps.partition_point(|gap| gap.start <= start) - 1].end;
        let end = starts
            .get(index + 1)
            .map_or(gap_end, |next| gap_end.min(*next));
        Candidate {
            start,
            size: end - start,
            name: Name::None,
        }
    };
    starts.iter().enumerate().map(candidate).collect()
}

fn is_veneer(image: &Image, symbols: &Symbols, candidate: &Candidate) -> bool {
    if image.architecture != Architecture::Aarch64 {
        return false;
    }
    let name = match candidate.name {
        Name::Symbol(index) => symbols.name(&symbols.all()[index as usize]),
        _ => b"",
    };
    let word = |index: u64| image.read(candidate.start + index * 4, 4).unwrap_or(0);
    // adrp x16; add x16, x16; br x16
    let has_shape = || {
        word(0) & 0x9f00_001f == 0x9000_0010
            && word(1) & 0xffc0_03ff == 0x9100_0210
            && word(2) == 0xd61f_0200
    };
    (name.starts_with(b"__") && name.ends_with(b"_veneer"))
        || (name.starts_with(b"__AArch64") && memchr::memmem::find(name, b"Thunk_").is_some())
        || (candidate.size <= 16 && has_shape())
}
