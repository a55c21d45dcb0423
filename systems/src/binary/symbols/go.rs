//! The functions of a stripped Go program.

use std::sync::Arc;

use super::table::{ElfSymbolTable, Symbol};
use crate::binary::go_table::{GoTable, TablePlace};
use crate::binary::image::Image;

pub fn read(image: &Arc<Image>) -> Option<(ElfSymbolTable, Vec<Symbol>)> {
    let table = GoTable::at(image, &TablePlace::find(image)?)?;
    let mut symbols = Vec::new();
    for index in 0..table.count {
        let function = table.function(index)?;
        if !function.extent.is_empty() && !function.name.is_empty() {
            let length = function.name.len();
            symbols.push(Symbol::function(
                function.extent,
                function.name_offset,
                length,
            ));
        }
    }
    Some((
        ElfSymbolTable::of_strings(image, table.names_in_file),
        symbols,
    ))
}
