//! Starts a plugin's process and exchanges bytes with it, within limits of time and size.

use std::io::{BufRead, BufReader, BufWriter, Read};
use std::os::unix::process::CommandExt;
use std::process::{Child, ChildStdin, ChildStdout, Command, Stdio};
use std::sync::mpsc::{self, Receiver, SendError, Sender};
use std::thread;
use std::time::{Duration, Instant};

use arrow_array::RecordBatch;
use arrow_ipc::writer::StreamWriter;
use arrow_schema::{ArrowError, SchemaRef};
use rustix::process::{Pid, Signal, kill_process_group};

use super::PROTOCOL;
use crate::tables::ipc::CONTINUATION_MARKER;

/// A program that is no plugin usually waits for input, and should not cost the whole timeout.
const GREETING_TIMEOUT: Duration = Duration::from_secs(15);

const EXIT_POLL_INTERVAL: Duration = Duration::from_millis(2);

const MAX_GREETING_BYTES: u64 = 1 << 16;

const MAX_REPLY_BYTES: u64 = 4 << 30;

/// A reply that is no Arrow stream shows that in its first byte, so only this much of it is read.
const MAX_INVALID_REPLY_BYTES: u64 = 1 << 20;

/// Passed as a process group's id, this makes a new group that the child leads.
const NEW_PROCESS_GROUP: i32 = 0;

const NO_PIPES: &str = "it has no pipes";

/// A table that the plugin asked for.
pub struct RequestedTable {
    pub schema: SchemaRef,
    pub batches: Vec<RecordBatch>,
}

pub struct PluginProcess {
    child: Child,
    /// Delivers the first line of the plugin's output, and then all the rest.
    messages: Receiver<Vec<u8>>,
    started: Instant,
    timeout: Duration,
}

impl PluginProcess {
    pub fn spawn(command: &str, timeout: Duration) -> Result<Self, String> {
        let words = shlex::split(command).unwrap_or_default();
        let Some((program, arguments)) = words.split_first() else {
            return Err("it is empty or has an open quote".to_owned());
        };

        // The plugin gets a process group, so that whatever it starts can be stopped with it.
        let mut child = Command::new(program)
            .args(arguments)
            .env("DYNOSCOPE_PLUGIN_PROTOCOL", PROTOCOL.to_string())
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .process_group(NEW_PROCESS_GROUP)
            .spawn()
            .map_err(|error| format!("cannot start {program}: {error}"))?;

        let stdout = child.stdout.take().ok_or(NO_PIPES)?;
        let (sender, messages) = mpsc::channel();
        thread::spawn(move || forward_output(stdout, &sender));
        Ok(Self {
            child,
            messages,
            started: Instant::now(),
            timeout,
        })
    }

    pub fn first_line(&mut self) -> Result<Vec<u8>, String> {
        let limit = GREETING_TIMEOUT.max(self.timeout / 10).min(self.timeout);
        let Ok(line) = self.messages.recv_timeout(limit) else {
            return Err(too_slow("name its tables", limit));
        };

        // If the plugin printed nothing, its exit status explains more than the empty line does.
        if line.is_empty() {
            self.wait_for_success()?;
        }
        Ok(line)
    }

    /// Starts to write the tables to the plugin, and closes its input after the last.
    pub fn send(&mut self, tables: Vec<RequestedTable>) -> Result<(), String> {
        let stdin = self.child.stdin.take().ok_or(NO_PIPES)?;
        // A plugin may stop reading early, so a broken pipe is no error and the result is not read.
        thread::spawn(move || write_tables(stdin, &tables));
        Ok(())
    }

    /// Waits for the plugin to succeed, and returns what it wrote after its first line.
    pub fn reply(&mut self) -> Result<Vec<u8>, String> {
        let remaining = self.timeout.saturating_sub(self.started.elapsed());
        let Ok(reply) = self.messages.recv_timeout(remaining) else {
            return Err(too_slow("finish", self.timeout));
        };
        if reply.len() as u64 >= MAX_REPLY_BYTES {
            return Err(format!(
                "it wrote more than the limit of {MAX_REPLY_BYTES} bytes"
            ));
        }

        self.wait_for_success()?;
        Ok(reply)
    }

    /// Stops the plugin and whatever it started. Errors are ignored, since it may have gone
    /// already.
    pub fn kill(&mut self) {
        kill_process_group(Pid::from_child(&self.child), Signal::KILL).ok();
        self.child.wait().ok();
    }

    fn wait_for_success(&mut self) -> Result<(), String> {
        let status = loop {
            if let Some(status) = self.child.try_wait().map_err(|error| error.to_string())? {
                break status;
            }
            if self.started.elapsed() > self.timeout {
                return Err(too_slow("exit", self.timeout));
            }
            thread::sleep(EXIT_POLL_INTERVAL);
        };

        if !status.success() {
            return Err(format!("it failed ({status}); its own messages are above"));
        }
        Ok(())
    }
}

fn too_slow(action: &str, limit: Duration) -> String {
    format!(
        "it did not {action} within {} s, and was stopped; --plugin-timeout allows longer",
        limit.as_secs_f64()
    )
}

/// Sends the first line, and then all the rest.
///
/// Read errors are ignored: a failed read leaves a short message, which the receiver reports.
fn forward_output(stdout: ChildStdout, sender: &Sender<Vec<u8>>) -> Result<(), SendError<Vec<u8>>> {
    let mut reader = BufReader::new(stdout);
    let mut line = Vec::new();
    let mut line_reader = reader.by_ref().take(MAX_GREETING_BYTES);
    line_reader.read_until(b'\n', &mut line).ok();
    sender.send(line)?;

    let looks_like_arrow = reader
        .fill_buf()
        .is_ok_and(|start| start.first() == CONTINUATION_MARKER.first());
    let limit = if looks_like_arrow {
        MAX_REPLY_BYTES
    } else {
        MAX_INVALID_REPLY_BYTES
    };
    let mut reply = Vec::new();
    reader.take(limit).read_to_end(&mut reply).ok();
    sender.send(reply)
}

fn write_tables(stdin: ChildStdin, tables: &[RequestedTable]) -> Result<(), ArrowError> {
    let mut out = BufWriter::new(stdin);
    for table in tables {
        let mut writer = StreamWriter::try_new(&mut out, &table.schema)?;
        for batch in &table.batches {
            writer.write(batch)?;
        }
        writer.finish()?;
    }
    Ok(())
}
