//! One traced process or thread: its stops, registers and memory.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::process::Child;
use std::thread;

use nix::sys::ptrace::{self, Options};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use rustix::process::{WaitOptions, wait};

pub use self::architecture::{AUDIT_ARCH, Registers};

/// Divides every page size, so an aligned read of this much stays within one mapping.
const CHUNK: u64 = 512;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Process(Pid);

pub enum Stop {
    /// With this wait status.
    Ended(i32),
    Spawned,
    Exec,
    /// One of those that the filter names.
    CallBegins,
    CallEnds,
    /// It is new, or job control stopped it. Ctrl-Z stops the watcher too, which holds it up.
    Paused,
    Signal(i32),
}

pub struct Memory(File);

impl Process {
    pub fn of(child: &Child) -> Self {
        Self(Pid::from_raw(child.id() as i32))
    }

    /// Fails once this thread has no child left.
    pub fn wait_for_any() -> io::Result<(Self, Stop)> {
        let options = WaitOptions::from_bits_retain((libc::__WALL | libc::__WNOTHREAD) as u32);
        let event = rustix::io::retry_on_intr(|| wait(options))?;
        let (pid, status) = event.ok_or(io::ErrorKind::WouldBlock)?;
        let process = Self(Pid::from_raw(pid.as_raw_pid()));
        Ok((process, Stop::of(status.as_raw())))
    }

    /// If the watcher dies, so do they.
    pub fn follow_children(self) -> io::Result<()> {
        let options = Options::PTRACE_O_EXITKILL
            | Options::PTRACE_O_TRACECLONE
            | Options::PTRACE_O_TRACEFORK
            | Options::PTRACE_O_TRACEVFORK
            | Options::PTRACE_O_TRACEEXEC
            | Options::PTRACE_O_TRACESECCOMP
            | Options::PTRACE_O_TRACESYSGOOD;
        Ok(ptrace::setoptions(self.0, options)?)
    }

    /// The child that it spawned, or the thread that called exec.
    pub fn event_subject(self) -> io::Result<Self> {
        Ok(Self(Pid::from_raw(ptrace::getevent(self.0)? as i32)))
    }

    /// Delivers `signal`, unless that is 0.
    #[expect(unsafe_code, reason = "nix cannot pass real-time signals on")]
    pub fn resume(self, signal: i32) {
        // SAFETY: this request takes no pointer.
        unsafe { libc::ptrace(libc::PTRACE_CONT, self.0, 0_usize, signal as usize) };
    }

    pub fn resume_until_call_ends(self) {
        ptrace::syscall(self.0, None).ok();
    }

    pub fn kill(self) {
        kill(self.0, Signal::SIGKILL).ok();
    }

    pub fn registers(self) -> io::Result<Registers> {
        architecture::registers_of(self.0)
    }

    pub fn set_registers(self, registers: Registers) -> io::Result<()> {
        Ok(ptrace::setregs(self.0, registers.0)?)
    }

    pub fn memory(self) -> io::Result<Memory> {
        let file = File::options()
            .read(true)
            .write(true)
            .open(self.file("mem"));
        file.map(Memory)
    }

    /// The path of an open file, or with `AT_FDCWD` the working folder.
    pub fn path_of(self, descriptor: i32) -> io::Result<PathBuf> {
        match descriptor {
            libc::AT_FDCWD => fs::read_link(self.file("cwd")),
            _ => fs::read_link(self.file(&format!("fd/{descriptor}"))),
        }
    }

    /// Has a program that is at its first instruction print `output` and succeed.
    pub fn skip_program(self, output: Vec<u8>) -> io::Result<()> {
        if !output.is_empty() {
            let mut stream = File::options().append(true).open(self.file("fd/1"))?;
            // Its reader is traced too, so this thread must not wait for it.
            thread::Builder::new().spawn(move || stream.write_all(&output))?;
        }
        let address = self.registers()?.next_instruction();
        self.memory()?.write(address, architecture::EXIT_WITH_0)
    }

    fn file(self, name: &str) -> String {
        format!("/proc/{}/{name}", self.0)
    }
}

impl Stop {
    fn of(status: i32) -> Self {
        const SYSTEM_CALL_TRAP: i32 = libc::SIGTRAP | 0x80;

        if !libc::WIFSTOPPED(status) {
            return Self::Ended(status);
        }
        match (status >> 16, libc::WSTOPSIG(status)) {
            (libc::PTRACE_EVENT_EXEC, _) => Self::Exec,
            (libc::PTRACE_EVENT_SECCOMP, _) => Self::CallBegins,
            (1.., _) => Self::Spawned,
            (_, SYSTEM_CALL_TRAP) => Self::CallEnds,
            (_, libc::SIGSTOP | libc::SIGTSTP | libc::SIGTTIN | libc::SIGTTOU) => Self::Paused,
            (_, signal) => Self::Signal(signal),
        }
    }
}

impl Memory {
    pub fn word(&self, address: u64) -> io::Result<u64> {
        let mut bytes = [0; 8];
        self.0.read_exact_at(&mut bytes, address)?;
        Ok(u64::from_le_bytes(bytes))
    }

    /// Up to its NUL.
    pub fn text(&self, mut address: u64) -> io::Result<OsString> {
        let mut text = Vec::new();
        loop {
            let mut buffer = [0; CHUNK as usize];
            let chunk = &mut buffer[(address % CHUNK) as usize..];
            self.0.read_exact_at(chunk, address)?;
            let length = chunk.iter().position(|byte| *byte == 0);
            text.extend(&chunk[..length.unwrap_or(chunk.len())]);
            if length.is_some() {
                return Ok(OsString::from_vec(text));
            }
            address += chunk.len() as u64;
        }
    }

    pub fn write(&self, address: u64, bytes: &[u8]) -> io::Result<()> {
        self.0.write_all_at(bytes, address)
    }
}

#[cfg(target_arch = "x86_64")]
mod architecture {
    use super::{Pid, io, ptrace};

    pub const AUDIT_ARCH: u32 = 0xc000_003e;
    /// `mov eax, SYS_exit_group; xor edi, edi; syscall`
    pub const EXIT_WITH_0: &[u8] = &[0xb8, 231, 0, 0, 0, 0x31, 0xff, 0x0f, 0x05];
    const CODE_SEGMENT_OF_64_BITS: u64 = 0x33;

    pub struct Registers(pub(super) libc::user_regs_struct);

    /// Fails for a 32-bit process.
    pub fn registers_of(pid: Pid) -> io::Result<Registers> {
        let registers = ptrace::getregs(pid)?;
        if registers.cs != CODE_SEGMENT_OF_64_BITS {
            return Err(io::ErrorKind::Unsupported.into());
        }
        Ok(Registers(registers))
    }

    impl Registers {
        pub fn call_number(&self) -> i64 {
            self.0.orig_rax as i64
        }

        pub fn call_arguments(&self) -> [u64; 5] {
            [self.0.rdi, self.0.rsi, self.0.rdx, self.0.r10, self.0.r8]
        }

        pub fn call_result(&mut self) -> &mut u64 {
            &mut self.0.rax
        }

        pub fn stack_pointer(&mut self) -> &mut u64 {
            &mut self.0.rsp
        }

        pub fn next_instruction(&self) -> u64 {
            self.0.rip
        }
    }
}

#[cfg(target_arch = "aarch64")]
mod architecture {
    use super::{Pid, io, ptrace};

    pub const AUDIT_ARCH: u32 = 0xc000_00b7;
    /// `mov x8, SYS_exit_group; mov x0, 0; svc 0`
    pub const EXIT_WITH_0: &[u8] = &[0xc8, 0x0b, 0x80, 0xd2, 0, 0, 0x80, 0xd2, 1, 0, 0, 0xd4];

    pub struct Registers(pub(super) libc::user_regs_struct);

    pub fn registers_of(pid: Pid) -> io::Result<Registers> {
        Ok(Registers(ptrace::getregs(pid)?))
    }

    impl Registers {
        pub fn call_number(&self) -> i64 {
            self.0.regs[8] as i64
        }

        pub fn call_arguments(&self) -> [u64; 5] {
            std::array::from_fn(|index| self.0.regs[index])
        }

        pub fn call_result(&mut self) -> &mut u64 {
            &mut self.0.regs[0]
        }

        pub fn stack_pointer(&mut self) -> &mut u64 {
            &mut self.0.sp
        }

        pub fn next_instruction(&self) -> u64 {
            self.0.pc
        }
    }
}
