//! The arguments and environment of a program that is about to run its first instruction.
//!
//! Its stack then holds the number of arguments, their addresses, those of the variables, and the
//! auxiliary vector. Each list ends with 0. An edit builds the same again, further down.

use std::ffi::{OsStr, OsString};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use dynoscope_recorder::trace::{Memory, Task};

use super::process::{Registers, path_of};

const WORD: u64 = 8;
const STACK_ALIGNMENT: u64 = 16;

pub struct Program {
    /// The file that was asked for. For a script, that is not the interpreter.
    pub path: PathBuf,
    pub folder: PathBuf,
    /// For a script, the interpreter and its option come before the script's path.
    pub arguments: Vec<OsString>,
    /// Each is `NAME=VALUE`.
    variables: Vec<OsString>,
    auxiliary: Vec<u64>,
}

impl Program {
    pub(super) fn read(process: Task) -> io::Result<Self> {
        let memory = Memory::of(process)?;
        let mut stack = StackReader {
            memory: &memory,
            address: *Registers::of(process)?.stack_pointer() + WORD,
        };
        let arguments = stack.list_of_texts()?;
        let variables = stack.list_of_texts()?;

        let mut path = PathBuf::new();
        let mut auxiliary = Vec::new();
        loop {
            let [kind, value] = [stack.word()?, stack.word()?];
            auxiliary.extend([kind, value]);
            match kind {
                libc::AT_NULL => break,
                libc::AT_EXECFN => path = memory.text(value)?.into(),
                _ => {}
            }
        }
        Ok(Self {
            path,
            folder: path_of(process, libc::AT_FDCWD)?,
            arguments,
            variables,
            auxiliary,
        })
    }

    pub(super) fn write(&self, process: Task) -> io::Result<()> {
        let memory = Memory::of(process)?;
        let mut registers = Registers::of(process)?;

        let mut top = *registers.stack_pointer();
        let mut words = vec![self.arguments.len() as u64];
        for list in [&self.arguments, &self.variables] {
            for text in list {
                top -= text.len() as u64 + 1;
                memory.write(top, &[text.as_bytes(), b"\0"].concat())?;
                words.push(top);
            }
            words.push(0);
        }
        words.extend(&self.auxiliary);

        let bytes: Vec<u8> = words.iter().flat_map(|word| word.to_le_bytes()).collect();
        top = (top - bytes.len() as u64) / STACK_ALIGNMENT * STACK_ALIGNMENT;
        memory.write(top, &bytes)?;
        *registers.stack_pointer() = top;
        registers.store(process)
    }

    pub fn name(&self) -> &[u8] {
        self.path.file_name().unwrap_or_default().as_bytes()
    }

    pub fn variable(&self, name: &str) -> Option<&OsStr> {
        let mut variables = self.variables();
        variables.find_map(|(found, value)| (found == name).then_some(value))
    }

    pub fn set_variable(&mut self, name: &str, value: &str) {
        let prefix = format!("{name}=");
        self.variables
            .retain(|variable| !variable.as_bytes().starts_with(prefix.as_bytes()));
        self.variables.push((prefix + value).into());
    }

    /// Prepares another program, to be found and run as this one would run it.
    pub fn command(&self, program: &Path) -> Command {
        let mut command = Command::new(program);
        command
            .current_dir(&self.folder)
            .env_clear()
            .envs(self.variables())
            .stdin(Stdio::null());
        command
    }

    fn variables(&self) -> impl Iterator<Item = (&OsStr, &OsStr)> {
        self.variables.iter().filter_map(|variable| {
            let mut parts = variable.as_bytes().splitn(2, |byte| *byte == b'=');
            let name = OsStr::from_bytes(parts.next()?);
            Some((name, OsStr::from_bytes(parts.next()?)))
        })
    }
}

struct StackReader<'a> {
    memory: &'a Memory,
    address: u64,
}

impl StackReader<'_> {
    fn word(&mut self) -> io::Result<u64> {
        self.address += WORD;
        self.memory.word(self.address - WORD)
    }

    fn list_of_texts(&mut self) -> io::Result<Vec<OsString>> {
        let mut list = Vec::new();
        while let address @ 1.. = self.word()? {
            list.push(self.memory.text(address)?);
        }
        Ok(list)
    }
}
