//! Joins `f.cold` to `f`.

use dynoscope_schemas::{Function, FunctionId, FunctionKind};

use super::discover::{Layout, Name};
use super::{Image, Symbol, Symbols};
use crate::isa;

/// Marks each cold part with its parent, and returns the pairs of parent and part, sorted.
pub fn link(
    image: &Image,
    symbols: &Symbols,
    layout: &mut Layout,
) -> Vec<(FunctionId, FunctionId)> {
    let functions = &layout.functions;
    let parent_of = |(part, name): (&Function, &Name)| {
        let Name::Symbol(index) = name else {
            return None;
        };
        let own = &symbols.all()[*index as usize];
        let function_of = |symbol: &Symbol| {
            functions
                .binary_search_by_key(&symbol.address, |function| function.address)
                .ok()
                .map(|at| &functions[at])
        };
        let namesakes = symbols.named(parent_name(symbols.name(own))?);
        let mut candidates: Vec<_> = namesakes
            .filter_map(|symbol| Some((symbol, function_of(symbol)?)))
            .collect();
        candidates.retain(|(_, function)| function.id != part.id);
        let is_contested = candidates.len() > 1;
        // Files can share a name, or have no symbols, so a jump between the two is the best evidence.
        let rank = |(symbol, function): &&(&Symbol, &Function)| {
            let is_same_file = own.file != 0 && symbol.file == own.file;
            let is_linked = is_contested
                && (jumps_into(image, function, part) || jumps_into(image, part, function));
            (!is_linked, !is_same_file, symbol.is_local)
        };
        candidates
            .iter()
            .take(256)
            .min_by_key(rank)
            .map(|(_, parent)| (parent.id, part.id))
    };
    let mut pairs: Vec<_> = functions
        .iter()
        .zip(&layout.names)
        .filter_map(parent_of)
        .collect();
    let parts: Vec<FunctionId> = pairs.iter().map(|(_, part)| *part).collect();
    pairs.retain(|(parent, _)| parts.binary_search(parent).is_err());
    pairs.sort_unstable();
    for &(parent, part) in &pairs {
        let part = &mut layout.functions[part.index()];
        (part.kind, part.owner) = (FunctionKind::ColdPart, parent);
    }
    pairs
}

/// `f` for `f.cold`, `f.cold.1` and BOLT's `f.warm`.
fn parent_name(name: &[u8]) -> Option<&[u8]> {
    let digits = name
        .iter()
        .rev()
        .take_while(|byte| byte.is_ascii_digit())
        .count();
    let name = if digits > 0 {
        name[..name.len() - digits].strip_suffix(b".")?
    } else {
        name
    };
    name.strip_suffix(b".cold")
        .or_else(|| name.strip_suffix(b".warm"))
}

fn jumps_into(image: &Image, from: &Function, to: &Function) -> bool {
    let mut code = Vec::new();
    isa::of(image.architecture).sweep(
        image.bytes_in(from.address..from.end()),
        from.address,
        &mut code,
    );
    code.iter().any(|jump| {
        !jump.flow().is_call() && jump.target().is_some_and(|target| to.contains(target))
    })
}
