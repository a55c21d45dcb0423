//! BOLT's YAML profile: edges and calls between numbered blocks.

mod document;
mod merge;
mod places;
mod records;
mod write;

pub use document::{Document, parse};
pub use records::read;

pub const FORMAT: &str = "yaml";

pub fn recognizes(text: &[u8]) -> bool {
    text.starts_with(b"---") || text.starts_with(b"header:")
}
