//! Names that are short enough for a list, and keep the function's own.

use rustc_hash::FxHashMap;

use crate::render::{ShortNames, shortest_name};

/// A longer name is shortened even if it then looks like another.
const LONGEST_NAME: usize = 120;

/// The short form of each name.
pub fn shorten_all(names: &[impl AsRef<str>]) -> Vec<String> {
    let distinct = ShortNames::of(names.iter().map(AsRef::as_ref));
    let shorten = |name: &str| match distinct.get(name) {
        short if short.len() <= LONGEST_NAME => short.to_owned(),
        _ => shortest_name(name),
    };
    names.iter().map(|name| shorten(name.as_ref())).collect()
}

/// Gives each name a number when it is first met.
#[derive(Default)]
pub struct NameIndex<'a> {
    all: Vec<&'a str>,
    numbers: FxHashMap<&'a str, usize>,
}

impl<'a> NameIndex<'a> {
    /// In the order of their numbers.
    pub fn whole_and_short(&self) -> Vec<(String, String)> {
        let whole = self.all.iter().map(ToString::to_string);
        whole.zip(shorten_all(&self.all)).collect()
    }

    pub fn number_of(&mut self, name: &'a str) -> usize {
        *self.numbers.entry(name).or_insert_with(|| {
            self.all.push(name);
            self.all.len() - 1
        })
    }
}
