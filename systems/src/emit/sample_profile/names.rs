//! The name by which a compiler looks a function up in its profile.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use dynoscope_schemas::{Address, FunctionKind};
use rustc_hash::FxHashMap;

use super::dialect::{FIRST_GCC_WITH_VERSION_3, SampleFormat};
use crate::analysis::source::inline_tree::{InlineTree, Origin, Scope};
use crate::binary::Binary;

/// clang splits a coroutine into these after it has read the profile.
const COROUTINE_PARTS: [&str; 4] = [".resume", ".destroy", ".cleanup", ".noalloc"];
/// gcc makes these clones after it has read the profile. Earlier ones, such as `f._omp_fn.0`, are
/// functions of their own.
const LATE_GCC_CLONES: [&str; 6] = [
    "cold",
    "constprop",
    "isra",
    "localalias",
    "lto_priv",
    "part",
];

pub struct Names<'a> {
    binary: &'a Binary,
    format: SampleFormat,
    gcc_version: Option<u32>,
    /// The symbols of functions without a linkage name, by their origin. `None` where several share
    /// one, as the variants of a destructor do.
    symbols: FxHashMap<Origin, Option<Arc<str>>>,
    /// For a compiler that can tell them apart, the files that have a function of each name.
    files: BTreeMap<Arc<str>, BTreeSet<Arc<str>>>,
}

impl<'a> Names<'a> {
    pub fn new(
        binary: &'a Binary,
        format: SampleFormat,
        gcc_version: Option<u32>,
        trees: &[InlineTree],
    ) -> Self {
        let mut names = Self {
            binary,
            format,
            gcc_version,
            symbols: FxHashMap::default(),
            files: BTreeMap::new(),
        };
        let scopes = trees.iter().flat_map(|tree| &tree.scopes);
        for scope in scopes.clone() {
            if let Some(symbol) = names.missing_linkage_name(scope) {
                let known = names.symbols.entry(scope.declaration.origin);
                known
                    .or_insert(Some(symbol.clone()))
                    .take_if(|known| *known != symbol);
            }
        }
        if format == SampleFormat::Gcc && gcc_version >= Some(FIRST_GCC_WITH_VERSION_3) {
            for scope in scopes.filter(|scope| scope.call.is_none()) {
                let files = names.files.entry(names.in_its_file(scope)).or_default();
                files.extend(scope.declaration.file_name.clone());
            }
            names.files.retain(|_, files| files.len() > 1);
        }
        names
    }

    pub fn of_scope(&self, scope: &Scope) -> Arc<str> {
        let name = self.in_its_file(scope);
        let mut files = self.files.get(&name).into_iter().flatten();
        let own_file = scope.declaration.file_name.as_ref();
        match files.position(|file| Some(file) == own_file) {
            Some(number) => numbered(&name, number),
            None => name,
        }
    }

    /// The file of each name that stands for one of several namesakes.
    pub fn files_of_namesakes(&self) -> BTreeMap<Arc<str>, Arc<str>> {
        let mut by_name = BTreeMap::new();
        for (name, files) in &self.files {
            for (number, file) in files.iter().enumerate() {
                by_name.insert(numbered(name, number), file.clone());
            }
        }
        by_name
    }

    /// The coroutine that `name` is a part of.
    pub fn coroutine_of(&self, name: &str) -> Option<Arc<str>> {
        let mut whole = COROUTINE_PARTS
            .iter()
            .filter_map(|part| name.strip_suffix(part));
        whole
            .next()
            .filter(|_| self.format == SampleFormat::Llvm)
            .map(Arc::from)
    }

    pub fn spell(&self, name: &str) -> Arc<str> {
        match self.format {
            SampleFormat::Llvm => spell_for_llvm(name),
            SampleFormat::Gcc => spell_for_gcc(name, self.gcc_version),
        }
    }

    /// gcc tries a function's symbol before its plain name, and then keeps to the one that it
    /// found. So inlined copies need the same name as the function itself.
    fn in_its_file(&self, scope: &Scope) -> Arc<str> {
        let declaration = &scope.declaration;
        let symbol = self
            .missing_linkage_name(scope)
            .or_else(|| self.symbols.get(&declaration.origin)?.clone());
        symbol.unwrap_or_else(|| self.spell(&declaration.name))
    }

    /// g++ describes a function of internal linkage by its plain name alone, which methods of
    /// different classes and overloads share.
    fn missing_linkage_name(&self, scope: &Scope) -> Option<Arc<str>> {
        if scope.declaration.has_linkage_name || scope.call.is_some() {
            return None;
        }
        let symbols = self.symbols_at(scope.address)?;
        let plain_name = scope.declaration.name.split('<').next().unwrap_or_default();
        // The linker or the compiler may have folded other functions into it. Of a constructor's
        // aliases, C2 has the body.
        let mangled = symbols.iter().filter(|symbol| symbol.starts_with("_Z"));
        let best = mangled.max_by_key(|symbol| (symbol.contains(plain_name), *symbol))?;
        Some(self.spell(best))
    }

    fn symbols_at(&self, address: Address) -> Option<Vec<String>> {
        let mut function = self.binary.function_at(address)?;
        if function.kind == FunctionKind::ColdPart {
            function = self.binary.function(function.owner);
        }
        let symbols = self.binary.symbols_of(function).iter();
        let texts = symbols.map(|symbol| self.binary.symbols().text(symbol).into_owned());
        Some(texts.collect())
    }
}

/// gcc 16 adds up equal names whatever their files. It drops this suffix only later, and then
/// chooses by the file.
fn numbered(name: &str, number: usize) -> Arc<str> {
    format!("{name}.lto_priv.{number}").into()
}

fn spell_for_llvm(name: &str) -> Arc<str> {
    let stem = name.split(".llvm.").next().unwrap_or_default();
    // LLVM's text has no escapes. No linkage name needs one, so nothing is lost.
    let can_start = |first: char| !first.is_ascii_digit() && !"#![".contains(first);
    let breaks_text = |letter: char| letter.is_whitespace() || letter.is_control();
    if stem.contains(breaks_text) || !stem.starts_with(can_start) {
        return format!("_{}", stem.replace(breaks_text, "_")).into();
    }
    stem.into()
}

fn spell_for_gcc(name: &str, version: Option<u32>) -> Arc<str> {
    let keeps_early_clones = version >= Some(FIRST_GCC_WITH_VERSION_3);
    let mut parts = name.split('.');
    let mut stem = vec![parts.next().unwrap_or_default()];
    if keeps_early_clones {
        stem.extend(parts.take_while(|part| !LATE_GCC_CLONES.contains(part)));
    }
    // The empty name is reserved.
    if stem == [""] {
        return "_".into();
    }
    stem.join(".").into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_name_can_start_a_line_of_its_own() {
        assert_eq!(&*spell_for_llvm("f\n 1: 99"), "_f__1:_99");
        assert_eq!(&*spell_for_llvm("7up"), "_7up");
        assert_eq!(&*spell_for_llvm("_Z1fv.__uniq.12"), "_Z1fv.__uniq.12");
    }

    #[test]
    fn gcc_16_tells_early_clones_from_late_ones() {
        let spelled = |name, version| spell_for_gcc(name, Some(version)).to_string();
        assert_eq!(spelled("f._omp_fn.0.constprop.1", 16), "f._omp_fn.0");
        assert_eq!(spelled("f.part.0.cold", 16), "f");
        assert_eq!(spelled("f._omp_fn.0", 12), "f");
    }
}
