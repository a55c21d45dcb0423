//! How answers name a function and a place: by the same keys in JSON, and by one rule in text.

use std::borrow::Cow;

use dynoscope_schemas::Address;
use dynoscope_schemas::tables::FunctionRow;
use dynoscope_systems::binary::Binary;
use dynoscope_systems::core::Result;
use rayon::prelude::*;
use rustc_hash::FxHashMap;
use serde::Serialize;
use serde_json::Value;

use crate::render::ShortNames;
use crate::results::{AnalyzedBinary, FunctionExt, Functions, Results};

#[derive(Clone, Default, Serialize)]
pub struct FunctionKeys<'a> {
    /// Whole, however long.
    pub demangled: Option<Cow<'a, str>>,
    pub binary_id: Option<String>,
    /// `None` for code that has no row in `functions`, as inlined code and the kernel have none.
    pub function_address: Option<u64>,
}

#[derive(Clone, Copy, Default, Serialize)]
pub struct PlaceKeys<'a> {
    /// The whole path.
    pub file: Option<&'a str>,
    pub line: Option<i64>,
}

impl<'a> FunctionKeys<'a> {
    pub fn of(binary: &AnalyzedBinary, row: &FunctionRow) -> Self {
        Self {
            demangled: Some(row.plain_name().into_owned().into()),
            binary_id: Some(binary.id.to_string()),
            function_address: Some(row.address.0),
        }
    }

    /// The function that holds an address, which may be outside the binary.
    pub fn at(functions: &Functions, address: Option<Address>) -> Self {
        let row = address.and_then(|address| functions.at(address));
        row.map_or_else(Self::default, |row| Self::of(functions.binary, row))
    }

    /// As [`Self::at`], for BOLT's view, which has no tables.
    pub fn in_binary(binary: &Binary, address: Address) -> Self {
        let function = binary.function_at(address);
        Self {
            demangled: function.map(|function| binary.demangled(function.id).into_owned().into()),
            binary_id: Some(binary.id().to_string()),
            function_address: function.map(|function| function.address.0),
        }
    }

    /// For code of which only the name is known.
    pub fn named(name: &'a str) -> Self {
        Self {
            demangled: Some(name.into()),
            ..Self::default()
        }
    }

    pub fn into_owned(self) -> FunctionKeys<'static> {
        FunctionKeys {
            demangled: self.demangled.map(|name| name.into_owned().into()),
            binary_id: self.binary_id,
            function_address: self.function_address,
        }
    }

    pub fn name(&self) -> &str {
        self.demangled.as_deref().unwrap_or_default()
    }
}

/// Adds keys to an object. Those that it has already stay as they are.
pub fn with_keys(mut object: Value, keys: impl Serialize) -> Value {
    if let (Value::Object(object), Ok(Value::Object(keys))) =
        (&mut object, serde_json::to_value(keys))
    {
        for (key, value) in keys {
            object.entry(key).or_insert(value);
        }
    }
    object
}

/// Finds the functions of source lines, whose rows have only a name.
#[derive(Default)]
pub struct FunctionsByName {
    /// For each binary, by demangled name. `None` if several functions share it.
    addresses: FxHashMap<String, FxHashMap<String, Option<u64>>>,
}

impl FunctionsByName {
    pub fn read(results: &Results) -> Result<Self> {
        let mut addresses = FxHashMap::default();
        for functions in Functions::read_all(results)? {
            let named = functions
                .rows
                .par_iter()
                .filter(|row| row.has_run() || row.samples > Some(0));
            let named: Vec<_> = named.map(|row| (row.plain_name(), row.address)).collect();
            let mut by_name = FxHashMap::default();
            for (name, address) in named {
                let known = by_name.entry(name.into_owned());
                known
                    .and_modify(|shared| *shared = None)
                    .or_insert(Some(address.0));
            }
            addresses.insert(functions.binary.id.to_string(), by_name);
        }
        Ok(Self { addresses })
    }

    pub fn keys<'a>(&self, binary_id: &str, name: Option<&'a str>) -> FunctionKeys<'a> {
        let address = || *self.addresses.get(binary_id)?.get(name?)?;
        FunctionKeys {
            demangled: name.map(Cow::Borrowed),
            binary_id: Some(binary_id.to_owned()),
            function_address: address(),
        }
    }
}

/// The short names of the functions that hold some addresses, which are shown together.
pub struct CodeNames<'a> {
    functions: &'a Functions<'a>,
    /// By the address of the function.
    names: FxHashMap<Address, String>,
}

impl<'a> CodeNames<'a> {
    pub fn of(functions: &'a Functions, addresses: impl IntoIterator<Item = Address>) -> Self {
        let mut whole = FxHashMap::default();
        for row in addresses.into_iter().filter_map(|at| functions.at(at)) {
            whole.entry(row.address).or_insert_with(|| row.plain_name());
        }
        let short = ShortNames::of(whole.values().map(|name| &**name));
        let names = (whole.iter()).map(|(address, name)| (*address, short.get(name).to_owned()));
        Self {
            functions,
            names: names.collect(),
        }
    }

    pub fn function(&self, address: Option<Address>) -> String {
        let row = address.and_then(|address| self.functions.at(address));
        let short = row.and_then(|row| self.names.get(&row.address));
        short.map_or_else(|| self.functions.function_name(address), String::clone)
    }

    /// With the offset, if the address is past the function's start.
    pub fn place(&self, address: Option<Address>) -> String {
        (self.functions).place_named(address, |row| self.function(Some(row.address)))
    }
}
