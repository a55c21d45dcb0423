//! Names that are short enough for a list, and keep the function's own.

use rayon::prelude::*;
use rustc_hash::FxHashMap;
use serde::Serialize;

use crate::render::{ShortNames, shortest_name};

#[derive(Serialize)]
pub struct PageName {
    name: String,
    /// What is shown.
    short: String,
    /// Without the types of its arguments, for searches. Left out if it is the short form.
    #[serde(skip_serializing_if = "Option::is_none")]
    bare: Option<String>,
}

/// The forms of names that are shown together.
pub fn page_names(names: &[impl AsRef<str> + Sync]) -> Vec<PageName> {
    let distinct = ShortNames::of(names.iter().map(AsRef::as_ref));
    let forms = names.par_iter().map(|name| {
        let name = name.as_ref();
        let bare = shortest_name(name);
        let short = distinct.get(name);
        PageName {
            name: name.to_owned(),
            short: short.to_owned(),
            bare: (short != bare).then_some(bare),
        }
    });
    forms.collect()
}

/// Gives each name a number when it is first met.
#[derive(Default)]
pub struct NameIndex<'a> {
    all: Vec<&'a str>,
    numbers: FxHashMap<&'a str, usize>,
}

impl<'a> NameIndex<'a> {
    /// In the order of their numbers.
    pub fn page_names(&self) -> Vec<PageName> {
        page_names(&self.all)
    }

    /// In the same order.
    pub fn shortest(&self) -> Vec<String> {
        self.all.iter().map(|name| shortest_name(name)).collect()
    }

    pub fn number_of(&mut self, name: &'a str) -> usize {
        *self.numbers.entry(name).or_insert_with(|| {
            self.all.push(name);
            self.all.len() - 1
        })
    }
}
