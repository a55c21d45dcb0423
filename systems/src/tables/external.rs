//! Plugins that are other programs. `docs/plugin-protocol.md` defines what they speak.

use std::io::{self, BufRead, BufReader, Read};
use std::os::unix::process::CommandExt;
use std::process::{Child, ChildStdin, Command, Stdio};
use std::sync::mpsc::{self, Receiver};
use std::time::{Duration, Instant};

use arrow_array::RecordBatch;
use arrow_ipc::reader::StreamReader;
use arrow_ipc::writer::StreamWriter;
use arrow_schema::{DataType, Field, SchemaRef};
use rustix::process::{Pid, Signal, kill_process_group};
use serde::Deserialize;

use super::contain::contain;
use super::sink::{repeated, stamp};
use super::{Output, TABLE_KEY};
use crate::core::{Error, Result, limits};

const PROTOCOL: u32 = 1;
/// A program that is no plugin usually waits for input, and should not cost the whole timeout.
const GREETING_TIMEOUT: Duration = Duration::from_secs(15);
const OUTPUT_SIZE: u64 = 4 << 30;

#[derive(Deserialize)]
struct Greeting {
    protocol: u32,
    tables: Vec<String>,
}

/// Runs one plugin, and adds its tables to the output: all of them, or none if it fails.
///
/// `binary_id` goes into the tables that lack that column.
pub fn run(
    command: &str,
    timeout: Duration,
    output: &Output,
    binary_id: Option<&str>,
) -> Result<()> {
    let attempt = || {
        let words = shlex::split(command)
            .filter(|words| !words.is_empty())
            .ok_or("it is empty or has an open quote")?;
        let mut process = Command::new(&words[0]);
        process
            .args(&words[1..])
            .env("DYNOSCOPE_PLUGIN_PROTOCOL", PROTOCOL.to_string());
        // In a group of its own, so that whatever it starts can be stopped with it.
        let process = process
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .process_group(0);
        let mut child = process
            .spawn()
            .map_err(|error| format!("cannot start {}: {error}", words[0]))?;
        let reply = converse(&mut child, timeout, output);
        if reply.is_err() {
            // It may have gone already.
            let _ = (
                kill_process_group(Pid::from_child(&child), Signal::KILL),
                child.wait(),
            );
        }
        let reply = reply?;
        contain(|| {
            output
                .add_all(read_tables(&reply, output.run_id(), binary_id)?)
                .map_err(|error| error.to_string())
        })
    };
    attempt().map_err(|cause: String| Error::new(format_args!("plugin `{command}`: {cause}")))
}

fn converse(child: &mut Child, timeout: Duration, output: &Output) -> Result<Vec<u8>, String> {
    let start = Instant::now();
    let (Some(stdin), Some(stdout)) = (child.stdin.take(), child.stdout.take()) else {
        return Err("it has no pipes".into());
    };
    let messages = listen(stdout);
    let too_slow = |limit: Duration, what: &str| {
        format!(
            "it did not {what} within {} s, and was stopped; --plugin-timeout allows longer",
            limit.as_secs_f64()
        )
    };
    let mut require_success = || loop {
        match child.try_wait().map_err(|error| error.to_string())? {
            Some(status) if status.success() => return Ok(()),
            Some(status) => {
                return Err(format!("it failed ({status}); its own messages are above"));
            }
            None if start.elapsed() > timeout => return Err(too_slow(timeout, "exit")),
            None => std::thread::sleep(Duration::from_millis(2)),
        }
    };
    let wait = GREETING_TIMEOUT.max(timeout / 10).min(timeout);
    let line = messages
        .recv_timeout(wait)
        .map_err(|_| too_slow(wait, "name its tables"))?;
    if line.is_empty() {
        require_success()?;
    }
    let example = r#"{"protocol": 1, "tables": ["functions"]}"#;
    let greeting: Greeting = serde_json::from_slice(&line).map_err(|_| {
        format!(
            "its first line is `{}`, but must be like {example}",
            line[..line.len().min(60)].trim_ascii().escape_ascii()
        )
    })?;
    if greeting.protocol != PROTOCOL {
        return Err(format!(
            "it speaks protocol {}, and this dynoscope speaks {PROTOCOL}",
            greeting.protocol
        ));
    }
    let table = |name: &String| {
        output.batches(name).ok_or_else(|| {
            format!(
                "it asks for table `{name}`; there are {}",
                output.names().join(", ")
            )
        })
    };
    let wanted = greeting
        .tables
        .iter()
        .map(table)
        .collect::<Result<Vec<_>, _>>()?;
    // A plugin may stop reading early, so a broken pipe is no error.
    std::thread::spawn(move || send(stdin, &wanted));
    let reply = messages
        .recv_timeout(timeout.saturating_sub(start.elapsed()))
        .map_err(|_| too_slow(timeout, "finish"))?;
    if reply.len() as u64 >= OUTPUT_SIZE {
        return Err(format!(
            "it wrote more than the limit of {OUTPUT_SIZE} bytes"
        ));
    }
    require_success().map(|()| reply)
}

/// Delivers the first line, then all the rest.
fn listen(stdout: impl Read + Send + 'static) -> Receiver<Vec<u8>> {
    let (sender, receiver) = mpsc::channel();
    std::thread::spawn(move || {
        let (mut reader, mut line, mut rest) = (BufReader::new(stdout), Vec::new(), Vec::new());
        // A failed read leaves a short message, which the other side reports.
        let _ = reader.by_ref().take(1 << 16).read_until(b'\n', &mut line);
        sender.send(line)?;
        // Rubbish shows in its first bytes, however much of it there is.
        let limit = if reader
            .fill_buf()
            .is_ok_and(|start| start.first() == Some(&0xff))
        {
            OUTPUT_SIZE
        } else {
            1 << 20
        };
        let _ = reader.take(limit).read_to_end(&mut rest);
        sender.send(rest)
    });
    receiver
}

fn send(
    stdin: ChildStdin,
    tables: &[(SchemaRef, Vec<RecordBatch>)],
) -> Result<(), arrow_schema::ArrowError> {
    let mut out = io::BufWriter::new(stdin);
    for (schema, batches) in tables {
        let mut writer = StreamWriter::try_new(&mut out, schema)?;
        batches.iter().try_for_each(|batch| writer.write(batch))?;
        writer.finish()?;
    }
    Ok(())
}

fn read_tables(
    mut reply: &[u8],
    run_id: &str,
    binary_id: Option<&str>,
) -> Result<Vec<(String, SchemaRef, Vec<RecordBatch>)>, String> {
    let mut tables = Vec::new();
    while !reply.is_empty() {
        let (schema, batches) = read_stream(&mut reply, true).map_err(|cause| {
            format!("its output is no Arrow IPC stream ({cause}); print messages to standard error")
        })?;
        let name = schema.metadata().get(TABLE_KEY).ok_or(format!(
            "a table that it returned has no name; set the schema's metadata key {TABLE_KEY}"
        ))?;
        let ids = [("run_id", Some(run_id)), ("binary_id", binary_id)];
        let missing: Vec<_> = ids
            .into_iter()
            .filter(|(column, _)| schema.index_of(column).is_err())
            .filter_map(|(column, id)| Some((column, id?)))
            .collect();
        let id_fields = missing
            .iter()
            .map(|(column, _)| Field::new(*column, DataType::Utf8, false));
        let stamped = stamp(
            name,
            id_fields
                .chain(schema.fields().iter().map(|field| (**field).clone()))
                .collect(),
        )
        .map_err(|error| error.to_string())?;
        let with_ids = |batch: &RecordBatch| {
            let columns = missing
                .iter()
                .map(|(_, id)| repeated(id, batch.num_rows()))
                .chain(batch.columns().iter().cloned());
            RecordBatch::try_new(stamped.clone(), columns.collect())
                .map_err(|error| error.to_string())
        };
        let batches = batches
            .iter()
            .filter(|batch| batch.num_rows() > 0)
            .map(with_ids)
            .collect::<Result<_, _>>()?;
        tables.push((name.clone(), stamped, batches));
        if tables.len() > limits::PLUGIN_TABLES {
            return Err(format!(
                "it returned more than {} tables",
                limits::PLUGIN_TABLES
            ));
        }
    }
    Ok(tables)
}

/// Takes one IPC stream off the front. Its lengths are checked first, since Arrow's reader allocates what they say.
pub(super) fn read_stream(
    bytes: &mut &[u8],
    wants_rows: bool,
) -> Result<(SchemaRef, Vec<RecordBatch>), String> {
    const CUT: &str = "it is cut off";
    let mut rest = *bytes;
    loop {
        let header = rest
            .split_off(..8)
            .ok_or(CUT)?
            .strip_prefix(&[0xff; 4])
            .ok_or("a message lacks its marker")?;
        let length = u32::from_le_bytes(header.try_into().map_err(|_| CUT)?) as usize;
        if length == 0 {
            break;
        }
        let message = arrow_ipc::root_as_message(rest.split_off(..length).ok_or(CUT)?)
            .map_err(|_| "a message is malformed")?;
        if message
            .header_as_record_batch()
            .is_some_and(|batch| batch.length() as usize > bytes.len().saturating_mul(8))
        {
            return Err("a batch claims more rows than it has bits".into());
        }
        rest.split_off(..message.bodyLength() as usize).ok_or(CUT)?;
    }
    let stream = &bytes[..bytes.len() - rest.len()];
    *bytes = rest;
    let reader = StreamReader::try_new(stream, None).map_err(|error| error.to_string())?;
    let (schema, batches) = (
        reader.schema(),
        if wants_rows {
            reader.collect()
        } else {
            Ok(Vec::new())
        },
    );
    Ok((schema, batches.map_err(|error| error.to_string())?))
}
