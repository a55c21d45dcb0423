//! Reads which module of a crate names which other.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use syn::visit::{self, Visit};
use syn::{ItemMod, UseTree, Visibility};

/// The names that lead from a crate's root to a module or an item.
pub type ItemPath = Vec<String>;

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Import {
    /// The module that holds the `use` or the path.
    pub from: ItemPath,
    pub to: ItemPath,
}

/// The imports of the crate whose `lib.rs` is in `folder`. Its unit tests are left out.
pub fn of_crate(folder: &Path) -> BTreeSet<Import> {
    let read_module = |module: &ItemPath| {
        let stem = folder.join(module.join("/"));
        let candidates = [
            stem.join("lib.rs"),
            stem.join("mod.rs"),
            stem.with_extension("rs"),
        ];
        let file = candidates.iter().find(|file| file.is_file()).unwrap();
        fs::read_to_string(file).unwrap()
    };
    of_modules(&read_module)
}

/// The imports of a crate, given the text of each of its files.
pub fn of_modules(read_module: &dyn Fn(&ItemPath) -> String) -> BTreeSet<Import> {
    let mut finder = ImportFinder {
        read_module,
        module: Vec::new(),
        imports: BTreeSet::new(),
    };
    finder.visit_current_file();
    finder.imports
}

struct ImportFinder<'a> {
    read_module: &'a dyn Fn(&ItemPath) -> String,
    module: ItemPath,
    imports: BTreeSet<Import>,
}

impl ImportFinder<'_> {
    fn visit_current_file(&mut self) {
        let text = (self.read_module)(&self.module);
        self.visit_file(&syn::parse_file(&text).unwrap());
    }

    fn add_use_tree(&mut self, mut prefix: ItemPath, tree: &UseTree) {
        match tree {
            UseTree::Path(path) => {
                prefix.push(path.ident.to_string());
                self.add_use_tree(prefix, &path.tree);
            }
            UseTree::Group(group) => {
                for item in &group.items {
                    self.add_use_tree(prefix.clone(), item);
                }
            }
            UseTree::Name(name) => {
                prefix.push(name.ident.to_string());
                self.add_path(&prefix);
            }
            UseTree::Rename(rename) => {
                prefix.push(rename.ident.to_string());
                self.add_path(&prefix);
            }
            UseTree::Glob(_) => self.add_path(&prefix),
        }
    }

    /// Only a path that starts with `crate` or `super` can leave the current module.
    fn add_path(&mut self, segments: &[String]) {
        if !matches!(segments[0].as_str(), "crate" | "super") {
            return;
        }
        let mut to = self.module.clone();
        for segment in segments {
            match segment.as_str() {
                "crate" => to.clear(),
                "super" => _ = to.pop(),
                "self" => {}
                _ => to.push(segment.clone()),
            }
        }
        let from = self.module.clone();
        self.imports.insert(Import { from, to });
    }
}

impl Visit<'_> for ImportFinder<'_> {
    fn visit_item_mod(&mut self, module: &ItemMod) {
        if module.ident == "tests" {
            return;
        }
        self.module.push(module.ident.to_string());
        if module.content.is_some() {
            visit::visit_item_mod(self, module);
        } else {
            self.visit_current_file();
        }
        self.module.pop();
    }

    fn visit_use_tree(&mut self, tree: &UseTree) {
        self.add_use_tree(Vec::new(), tree);
    }

    fn visit_path(&mut self, path: &syn::Path) {
        let names = path.segments.iter().map(|part| part.ident.to_string());
        self.add_path(&names.collect::<ItemPath>());
        visit::visit_path(self, path);
    }

    /// `pub(super)` imports nothing.
    fn visit_visibility(&mut self, _: &Visibility) {}
}
