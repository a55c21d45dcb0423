//! Names for addresses and labels.

use dynoscope_schemas::Address;
use dynoscope_systems::binary::Binary;

const OUTSIDE: &str = "[outside the binary]";

/// The demangled name of the function that holds an address.
pub fn function_name(binary: &Binary, address: Option<Address>) -> String {
    match address.and_then(|address| binary.function_at(address)) {
        Some(function) => binary.demangled(function.id).into_owned(),
        None => OUTSIDE.to_owned(),
    }
}

/// A function's name, with the offset if the address is past its start.
pub fn place_name(binary: &Binary, address: Option<Address>) -> String {
    let Some(address) = address else {
        return OUTSIDE.to_owned();
    };
    let Some(function) = binary.function_at(address) else {
        return address.to_string();
    };
    let name = binary.demangled(function.id);
    match address - function.address {
        0 => name.into_owned(),
        offset => format!("{name}+{offset:#x}"),
    }
}

/// A label of the tables, such as `jump_table`, as words.
pub fn words(label: &str) -> String {
    label.replace('_', " ")
}
