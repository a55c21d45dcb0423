//! Packs data into an element of the page, which `page/data.js` unpacks.

use std::io::Write;

use anyhow::Result;
use base64::prelude::{BASE64_STANDARD, Engine};
use dynoscope_schemas::Address;
use flate2::Compression;
use flate2::write::GzEncoder;
use serde::{Serialize, Serializer};

/// JSON, compressed with gzip. In Base64, no name can end the element that holds it.
pub fn element(id: &str, data: &impl Serialize) -> Result<String> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::default());
    encoder.write_all(&serde_json::to_vec(data)?)?;
    let text = BASE64_STANDARD.encode(encoder.finish()?);
    Ok(format!(
        "<script id=\"{id}\" type=\"text/plain\">{text}</script>\n"
    ))
}

/// An address that is written as hexadecimal text, since JavaScript's numbers cannot hold them all.
#[derive(Clone, Copy)]
pub struct Hex(pub Address);

impl Serialize for Hex {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(&format_args!("{:x}", self.0.0))
    }
}
