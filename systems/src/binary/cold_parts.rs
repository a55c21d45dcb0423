//! Links each cold part, such as `f.cold`, to the function that it was split from.

use dynoscope_schemas::{Function, FunctionId, FunctionKind, Instruction};

use super::discover::{DiscoveredFunctions, NameSource};
use super::image::Image;
use super::symbols::{Symbol, SymbolKind, Symbols};
use crate::isa;

/// How many functions of one name are considered as the parent of a cold part.
const MAX_PARENT_CANDIDATES: usize = 256;

/// Links sort by their parent, and then by the address of the part.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct ColdPartLink {
    pub parent: FunctionId,
    pub part: FunctionId,
}

/// Marks each cold part with its parent, and returns the links, sorted.
pub fn link(
    image: &Image,
    symbols: &Symbols,
    discovered: &mut DiscoveredFunctions,
) -> Vec<ColdPartLink> {
    let mut links = Vec::new();
    for (part, name) in discovered.functions.iter().zip(&discovered.names) {
        let NameSource::Symbol(index) = *name else {
            continue;
        };
        let part = FunctionWithSymbol {
            function: part,
            symbol: &symbols.all()[index as usize],
        };
        if let Some(parent) = find_parent(image, symbols, &discovered.functions, part)
            && !is_outlined(image, symbols, part, &discovered.functions[parent.index()])
        {
            links.push(ColdPartLink {
                parent,
                part: part.function.id,
            });
        }
    }

    // A cold part cannot be the parent of another.
    let sorted_parts: Vec<FunctionId> = links.iter().map(|link| link.part).collect();
    links.retain(|link| sorted_parts.binary_search(&link.parent).is_err());
    links.sort_unstable();

    for link in &links {
        let part = &mut discovered.functions[link.part.index()];
        part.kind = FunctionKind::ColdPart;
        part.owner = link.parent;
    }
    links
}

#[derive(Clone, Copy)]
struct FunctionWithSymbol<'a> {
    function: &'a Function,
    symbol: &'a Symbol,
}

/// The candidate with the lowest rank is the parent. Earlier fields matter more: source files can
/// share a name or have no symbols, so a jump between the two is the best evidence.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct ParentRank {
    lacks_jump: bool,
    is_in_other_file: bool,
    is_local: bool,
}

fn find_parent(
    image: &Image,
    symbols: &Symbols,
    functions: &[Function],
    part: FunctionWithSymbol,
) -> Option<FunctionId> {
    let name = parent_name(symbols.name(part.symbol))?;
    let mut candidates = Vec::new();
    for symbol in symbols.named(name) {
        if let Some(function) = function_starting_at(functions, symbol)
            && function.id != part.function.id
        {
            candidates.push(FunctionWithSymbol { function, symbol });
        }
    }

    // A sole candidate is the parent, and no code need be decoded to rank it.
    if let [parent] = candidates[..] {
        return Some(parent.function.id);
    }
    let parent = candidates
        .into_iter()
        .take(MAX_PARENT_CANDIDATES)
        .min_by_key(|candidate| rank_parent(image, *candidate, part))?;
    Some(parent.function.id)
}

/// Returns `f` for `f.cold` and `f.cold.1`, for BOLT's `f.warm`, and for the `f.eh` and
/// `f.__part.1` of clang's basic-block sections.
fn parent_name(name: &[u8]) -> Option<&[u8]> {
    const SUFFIXES: [&[u8]; 4] = [b".cold", b".warm", b".eh", b".__part"];

    let digit_count = name
        .iter()
        .rev()
        .take_while(|byte| byte.is_ascii_digit())
        .count();
    let unnumbered = if digit_count > 0 {
        name[..name.len() - digit_count].strip_suffix(b".")?
    } else {
        name
    };
    SUFFIXES
        .iter()
        .find_map(|suffix| unnumbered.strip_suffix(*suffix))
}

/// LLVM's hot-cold splitting also names its functions `f.cold.1`, but those are called.
fn is_outlined(
    image: &Image,
    symbols: &Symbols,
    part: FunctionWithSymbol,
    parent: &Function,
) -> bool {
    let name = symbols.name(part.symbol);
    let is_numbered = name.last().is_some_and(u8::is_ascii_digit);
    if !is_numbered || part.symbol.kind != SymbolKind::Function {
        return false;
    }
    let calls_part = |instruction: &Instruction| {
        instruction.flow().is_call() && instruction.target() == Some(part.function.address)
    };
    sweep(image, parent).iter().any(calls_part)
}

fn sweep(image: &Image, function: &Function) -> Vec<Instruction> {
    let mut code = Vec::new();
    let bytes = image.bytes_in(function.address..function.end());
    isa::of(image.architecture).sweep(bytes, function.address, &mut code);
    code
}

fn function_starting_at<'a>(functions: &'a [Function], symbol: &Symbol) -> Option<&'a Function> {
    let index = functions
        .binary_search_by_key(&symbol.address, |function| function.address)
        .ok()?;
    Some(&functions[index])
}

fn rank_parent(
    image: &Image,
    candidate: FunctionWithSymbol,
    part: FunctionWithSymbol,
) -> ParentRank {
    let has_jump = jumps_into(image, candidate.function, part.function)
        || jumps_into(image, part.function, candidate.function);
    ParentRank {
        lacks_jump: !has_jump,
        is_in_other_file: !part.symbol.is_in_same_file_as(candidate.symbol),
        is_local: candidate.symbol.is_local,
    }
}

fn jumps_into(image: &Image, from: &Function, to: &Function) -> bool {
    sweep(image, from)
        .iter()
        .filter(|instruction| !instruction.flow().is_call())
        .filter_map(|instruction| instruction.target())
        .any(|target| to.contains(target))
}
