//! Reads an Arrow IPC stream that may be damaged.

use arrow_ipc::reader::StreamReader;

/// Each message of a stream starts with these bytes, and then the length of its metadata.
pub const CONTINUATION_MARKER: [u8; 4] = [0xff; 4];

const CUT_OFF: &str = "it is cut off";

/// Takes one stream off the front of `bytes`, and returns a reader of it.
///
/// The stream's lengths are checked first, since Arrow's reader allocates what they say.
pub fn take_stream<'a>(bytes: &mut &'a [u8]) -> Result<StreamReader<&'a [u8]>, String> {
    let (stream, rest) = bytes.split_at(stream_length(bytes)?);
    *bytes = rest;

    let projection = None;
    StreamReader::try_new(stream, projection).map_err(|error| error.to_string())
}

/// Walks the messages of the first stream in `bytes`, up to the empty one that ends it.
fn stream_length(bytes: &[u8]) -> Result<usize, &'static str> {
    let max_rows = bytes.len().saturating_mul(u8::BITS as usize);
    let mut rest = bytes;
    loop {
        let metadata_length = take_message_prefix(&mut rest)?;
        if metadata_length == 0 {
            return Ok(bytes.len() - rest.len());
        }

        let metadata = rest.split_off(..metadata_length).ok_or(CUT_OFF)?;
        let message = arrow_ipc::root_as_message(metadata).map_err(|_| "a message is malformed")?;
        if let Some(batch) = message.header_as_record_batch()
            && batch.length() as usize > max_rows
        {
            return Err("a batch claims more rows than it has bits");
        }
        rest.split_off(..message.bodyLength() as usize)
            .ok_or(CUT_OFF)?;
    }
}

/// Takes a message's marker and length off the front of `bytes`, and returns the length.
fn take_message_prefix(bytes: &mut &[u8]) -> Result<usize, &'static str> {
    let (marker, rest) = bytes.split_first_chunk().ok_or(CUT_OFF)?;
    let (length, rest) = rest.split_first_chunk().ok_or(CUT_OFF)?;
    if *marker != CONTINUATION_MARKER {
        return Err("a message lacks its marker");
    }
    *bytes = rest;
    Ok(u32::from_le_bytes(*length) as usize)
}
