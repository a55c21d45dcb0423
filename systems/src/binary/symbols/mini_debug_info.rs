//! MiniDebugInfo: a compressed ELF file in `.gnu_debugdata`, with the symbols that were stripped.

use std::io::{self, Read};
use std::sync::Arc;

use lzma_rust2::XzReader;
use object::elf;

use super::data_in_code::is_mapping_symbol;
use super::table::{ElfSymbolTable, Symbol};
use crate::binary::image::Image;
use crate::core::file::{Bytes, Input};
use crate::core::limits;

/// A damaged section only leaves the functions without names, as no section does.
pub fn read(image: &Image) -> Option<(ElfSymbolTable, Vec<Symbol>)> {
    let compressed = image.data(image.section(".gnu_debugdata")?);
    let embedded = Input {
        path: image.path.clone(),
        contents: Some(Bytes::Held(decompress(compressed).ok()?.into())),
    };
    let embedded = Arc::new(Image::open(&embedded).ok()?);

    let table = ElfSymbolTable::find(&embedded, elf::SHT_SYMTAB)?;
    let mut symbols = table.read_sorted().ok()?;
    symbols.retain(|symbol| !is_mapping_symbol(table.name(symbol)));
    Some((table, symbols))
}

fn decompress(compressed: &[u8]) -> io::Result<Vec<u8>> {
    let allows_several_streams = true;
    let mut expanded = Vec::new();
    XzReader::new(compressed, allows_several_streams)
        .take(limits::expansion(compressed.len()))
        .read_to_end(&mut expanded)?;
    Ok(expanded)
}
