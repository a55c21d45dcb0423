//! Reads an Arrow IPC stream that may be damaged.

use arrow_ipc::reader::StreamReader;

use crate::core::limits;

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
    let mut allowance = limits::expansion(bytes.len());
    let mut rest = bytes;
    loop {
        let metadata_length = take_message_prefix(&mut rest)?;
        if metadata_length == 0 {
            return Ok(bytes.len() - rest.len());
        }

        let metadata = rest.split_off(..metadata_length).ok_or(CUT_OFF)?;
        let message = arrow_ipc::root_as_message(metadata).map_err(|_| "a message is malformed")?;
        let body = rest
            .split_off(..message.bodyLength() as usize)
            .ok_or(CUT_OFF)?;
        let dictionary = message.header_as_dictionary_batch();
        let batch = message
            .header_as_record_batch()
            .or_else(|| dictionary?.data());
        let Some(batch) = batch else {
            continue;
        };

        let size = expanded_size(batch, body);
        allowance = allowance
            .checked_sub(size)
            .ok_or("it expands past the limit")?;
        let bits = size.max(bytes.len() as u64).saturating_mul(u8::BITS.into());
        if batch.length() as u64 > bits {
            return Err("a batch claims more rows than it has bits");
        }
    }
}

/// Each buffer of a compressed batch starts with its expanded size, or -1 if it is stored as it is.
fn expanded_size(batch: arrow_ipc::RecordBatch, body: &[u8]) -> u64 {
    let mut total = body.len() as u64;
    if batch.compression().is_none() {
        return total;
    }
    for buffer in batch.buffers().into_iter().flatten() {
        let contents = body.get(buffer.offset() as usize..).unwrap_or_default();
        if buffer.length() > 0
            && let Some(size) = contents.first_chunk()
        {
            total = total.saturating_add(i64::from_le_bytes(*size).max(0) as u64);
        }
    }
    total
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
