//! Looks into a report without a browser.

use std::io;

use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::read::GzDecoder;

/// The JSON that a page unpacks when it opens.
pub fn report_data(page: &str) -> String {
    let (_, rest) = page
        .split_once(r#"<script id="data" type="text/plain">"#)
        .unwrap();
    let (text, _) = rest.split_once('<').unwrap();
    let compressed = BASE64_STANDARD.decode(text).unwrap();
    io::read_to_string(GzDecoder::new(&compressed[..])).unwrap()
}
