//! Where instructions lie in the tree of inlined calls, in the terms of a compiler's profile:
//! linkage names, lines that count from a function's declaration, and discriminators.

use std::sync::Arc;
use std::{io, iter};

use dynoscope_schemas::Address;

use super::dwarf::{self, EntryId, Reading, Row, Sharing, UnitCode};
use crate::binary::{Binary, name_to_str};

/// The part of the tree that one compilation unit describes.
#[derive(Default)]
pub struct InlineTree {
    pub producer: String,
    /// Each comes after its caller.
    pub scopes: Vec<Scope>,
    /// The innermost place of each instruction, by its position among those that were asked for.
    pub places: Vec<(usize, Place)>,
}

impl InlineTree {
    /// A scope, and then each that it is inlined in.
    pub fn chain(&self, scope: usize) -> impl Iterator<Item = usize> {
        iter::successors(Some(scope), |scope| Some(self.scopes[*scope].call?.scope))
    }
}

/// A function, or one inlined copy of it.
pub struct Scope {
    pub declaration: Declaration,
    /// One of its instructions.
    pub address: Address,
    /// `None` for a function that stands by itself.
    pub call: Option<Place>,
}

/// A source function, as a compiler knows it.
#[derive(Clone)]
pub struct Declaration {
    /// The linkage name, or else the plain one. A clone such as `f.part.0` has that of `f`.
    pub name: Arc<str>,
    pub has_linkage_name: bool,
    /// The last part of its file's path.
    pub file_name: Option<Arc<str>>,
    pub line: Option<u64>,
    pub origin: Origin,
}

/// The entry that a function shares with its clones and inlined copies.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Origin {
    split_unit: Option<u64>,
    entry: EntryId,
}

/// A line of a scope.
#[derive(Clone, Copy)]
pub struct Place {
    /// A position in [`InlineTree::scopes`].
    pub scope: usize,
    /// 0 for code that belongs to no line.
    pub line: u64,
    pub column: u64,
    /// Tells the blocks of one line apart, in an encoding of the compiler's own.
    pub discriminator: u64,
}

impl Place {
    fn new(scope: usize, row: Row) -> Self {
        Self {
            scope,
            line: row.line.into(),
            column: row.column.into(),
            discriminator: row.discriminator.into(),
        }
    }
}

/// The trees that hold any of the sorted `addresses`. Where the linker folded functions, several
/// hold the same one.
pub fn read(binary: &Binary, addresses: &[Address]) -> io::Result<Reading<InlineTree>> {
    let wanted: Vec<_> = addresses.iter().map(|at| *at..*at + 1).collect();
    dwarf::read_units(binary, &wanted, Sharing::Every, |code, positions| {
        tree_of(code, addresses, positions)
    })
}

fn tree_of(code: &UnitCode, addresses: &[Address], positions: &[usize]) -> InlineTree {
    let held: Vec<Address> = positions.iter().map(|at| addresses[*at]).collect();
    let placement = code.place(&held);
    let mut tree = InlineTree {
        producer: code.entries.producer().unwrap_or_default(),
        ..InlineTree::default()
    };

    // By scope of the placement. One without a name is left out, with all that it holds.
    let mut kept: Vec<Option<usize>> = Vec::with_capacity(placement.scopes.len());
    for scope in &placement.scopes {
        let named = named_scope(code, scope, &kept);
        kept.push(named.is_some().then_some(tree.scopes.len()));
        tree.scopes.extend(named);
    }
    for (index, position) in positions.iter().enumerate() {
        if let Some(scope) = placement.innermost[index].and_then(|scope| kept[scope])
            && let Some(row) = placement.rows[index]
        {
            tree.places.push((*position, Place::new(scope, row)));
        }
    }
    tree
}

fn named_scope(code: &UnitCode, scope: &dwarf::Scope, kept: &[Option<usize>]) -> Option<Scope> {
    let call = match scope.call {
        Some((caller, site)) => Some(Place::new(kept[caller]?, site)),
        None => None,
    };
    let declared = code.entries.declaration(scope.entry);
    let file_name = |file: dwarf::FileName| Some(file.path.file_name()?.to_string_lossy().into());
    let declaration = Declaration {
        name: name_to_str(declared.name?).into(),
        has_linkage_name: declared.has_linkage_name,
        file_name: declared.file().and_then(file_name),
        line: declared.line,
        origin: Origin {
            split_unit: code.entries.split_id(),
            entry: declared.origin,
        },
    };
    Some(Scope {
        declaration,
        address: scope.address,
        call,
    })
}
