//! One traced thread: its stops, its registers and its signals.

use std::io::IoSliceMut;
use std::path::PathBuf;
use std::ptr;
use std::{fs, io};

use libc::{siginfo_t, user_regs_struct};
use nix::errno::Errno;
use nix::sys::ptrace::{self, Options};
use nix::sys::signal::{Signal, kill};
use nix::sys::uio::{RemoteIoVec, process_vm_readv};
use nix::unistd::Pid;
use rustix::io::retry_on_intr;
use rustix::process::{self, WaitId, WaitIdOptions, WaitOptions};

/// Also threads, but only those that this thread traces.
const OWN_TRACEES: WaitOptions =
    WaitOptions::from_bits_retain((libc::__WALL | libc::__WNOTHREAD) as u32);

const FOLLOWING: Options = Options::PTRACE_O_EXITKILL
    .union(Options::PTRACE_O_TRACECLONE)
    .union(Options::PTRACE_O_TRACEFORK)
    .union(Options::PTRACE_O_TRACEVFORK)
    .union(Options::PTRACE_O_TRACEEXEC)
    .union(Options::PTRACE_O_TRACESYSGOOD);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Task(Pid);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stop {
    /// With this wait status.
    Ended(i32),
    /// It is about to end, and its registers can still be read.
    Exiting,
    Spawned,
    Exec,
    /// At a system call that a seccomp filter names.
    Filtered,
    /// At the start or the end of a system call.
    SystemCall,
    /// It is new, or was interrupted, or job control has continued it.
    Interrupted,
    JobStopped,
    Signal(i32),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Resume {
    Freely,
    UntilSystemCall,
    OneInstruction,
    /// It stays as job control left it, and reports when that changes.
    Listening,
    Untraced,
}

impl Task {
    pub fn new(id: u32) -> Self {
        Self(Pid::from_raw(id as i32))
    }

    pub fn id(self) -> u32 {
        self.0.as_raw() as u32
    }

    /// Fails once this thread traces nothing.
    pub fn wait_for_any() -> io::Result<(Self, Stop)> {
        Self::next_stop(OWN_TRACEES)?.ok_or_else(|| io::ErrorKind::WouldBlock.into())
    }

    pub fn poll_any() -> io::Result<Option<(Self, Stop)>> {
        Self::next_stop(OWN_TRACEES | WaitOptions::NOHANG)
    }

    fn next_stop(options: WaitOptions) -> io::Result<Option<(Self, Stop)>> {
        let event = retry_on_intr(|| process::wait(options))?;
        Ok(event.map(|(pid, status)| {
            let task = Self(Pid::from_raw(pid.as_raw_pid()));
            (task, Stop::of(status.as_raw()))
        }))
    }

    pub fn wait(self) -> io::Result<Stop> {
        let event = retry_on_intr(|| process::waitpid(self.rustix_pid(), OWN_TRACEES))?;
        let (_, status) = event.ok_or(io::ErrorKind::WouldBlock)?;
        Ok(Stop::of(status.as_raw()))
    }

    /// Waits for either, and leaves that to be waited for again.
    pub(super) fn stops_before_it_ends(self) -> bool {
        let options = WaitIdOptions::EXITED | WaitIdOptions::STOPPED | WaitIdOptions::NOWAIT;
        let peek = |pid| retry_on_intr(|| process::waitid(WaitId::Pid(pid), options)).ok()?;
        self.rustix_pid()
            .and_then(peek)
            .is_some_and(|status| status.trapped())
    }

    /// Traces it and all that it starts. If the calling thread ends, they are killed.
    pub(super) fn seize(self) -> io::Result<()> {
        Ok(ptrace::seize(self.0, FOLLOWING)?)
    }

    pub(super) fn set_options(self, more_options: Options) -> io::Result<()> {
        Ok(ptrace::setoptions(self.0, FOLLOWING | more_options)?)
    }

    /// Traces it alone. If the calling thread ends, it runs on.
    pub fn seize_briefly(self) -> io::Result<()> {
        Ok(ptrace::seize(self.0, Options::PTRACE_O_TRACESYSGOOD)?)
    }

    /// The child that it spawned, or the thread that called exec.
    pub fn event_subject(self) -> io::Result<Self> {
        Ok(Self::new(ptrace::getevent(self.0)? as u32))
    }

    /// Delivers `signal`, unless that is 0.
    #[expect(unsafe_code, reason = "nix cannot pass real-time signals on")]
    pub fn resume(self, how: Resume, signal: i32) -> io::Result<()> {
        let request = match how {
            Resume::Freely => libc::PTRACE_CONT,
            Resume::UntilSystemCall => libc::PTRACE_SYSCALL,
            Resume::OneInstruction => libc::PTRACE_SINGLESTEP,
            Resume::Listening => libc::PTRACE_LISTEN,
            Resume::Untraced => libc::PTRACE_DETACH,
        };
        // SAFETY: none of these requests takes a pointer.
        let result = unsafe { libc::ptrace(request, self.0, 0_usize, signal as usize) };
        Ok(Errno::result(result).map(drop)?)
    }

    /// Makes it stop. One that is stopped will stop again before it executes anything.
    pub fn interrupt(self) -> io::Result<()> {
        Ok(ptrace::interrupt(self.0)?)
    }

    pub fn kill(self) {
        kill(self.0, Signal::SIGKILL).ok();
    }

    pub fn registers(self) -> io::Result<user_regs_struct> {
        Ok(ptrace::getregs(self.0)?)
    }

    pub fn set_registers(self, registers: &user_regs_struct) -> io::Result<()> {
        Ok(ptrace::setregs(self.0, *registers)?)
    }

    /// The signals that it blocks, with signal 1 as bit 0.
    #[expect(unsafe_code, reason = "nix lacks this request")]
    pub fn signal_mask(self) -> io::Result<u64> {
        let mut mask = 0_u64;
        // SAFETY: the kernel writes 8 bytes, as the third argument says.
        let result =
            unsafe { libc::ptrace(libc::PTRACE_GETSIGMASK, self.0, 8_usize, &raw mut mask) };
        Errno::result(result)?;
        Ok(mask)
    }

    #[expect(unsafe_code, reason = "nix lacks this request")]
    pub fn set_signal_mask(self, mask: u64) -> io::Result<()> {
        // SAFETY: the kernel reads 8 bytes, as the third argument says.
        let result =
            unsafe { libc::ptrace(libc::PTRACE_SETSIGMASK, self.0, 8_usize, &raw const mask) };
        Ok(Errno::result(result).map(drop)?)
    }

    /// Whether the signal that it stopped for comes from an instruction of its own.
    pub fn has_faulted(self) -> io::Result<bool> {
        let info = ptrace::getsiginfo(self.0)?;
        let is_from_kernel = info.si_code > 0;
        let faults = [
            libc::SIGSEGV,
            libc::SIGBUS,
            libc::SIGILL,
            libc::SIGFPE,
            libc::SIGTRAP,
            libc::SIGSYS,
        ];
        Ok(is_from_kernel && faults.contains(&info.si_signo))
    }

    /// Changes the address that a fault's signal reports, if it is `old`.
    #[expect(unsafe_code, reason = "libc keeps the field private")]
    pub fn replace_fault_address(self, old: u64, new: u64) -> io::Result<()> {
        const ADDRESS_FIELD: usize = 2;

        let mut info: siginfo_t = ptrace::getsiginfo(self.0)?;
        let words = ptr::from_mut(&mut info).cast::<[u64; 16]>();
        // SAFETY: a `siginfo_t` is 128 plain bytes, aligned to 8.
        let address = unsafe { &mut (*words)[ADDRESS_FIELD] };
        if *address == old {
            *address = new;
            ptrace::setsiginfo(self.0, &info)?;
        }
        Ok(())
    }

    /// What the kernel told its program at the start, under a key such as `AT_RANDOM`.
    pub fn auxiliary_value(self, key: u64) -> io::Result<u64> {
        let vector = fs::read(self.file("auxv"))?;
        let (words, _) = vector.as_chunks::<8>();
        let entry = words
            .chunks(2)
            .find(|entry| u64::from_ne_bytes(entry[0]) == key);
        Ok(u64::from_ne_bytes(
            entry.ok_or(io::ErrorKind::InvalidData)?[1],
        ))
    }

    /// Returns how many bytes could be read. The thread need not be traced, or stopped.
    pub fn read_memory(self, address: u64, bytes: &mut [u8]) -> usize {
        let remote = RemoteIoVec {
            base: address as usize,
            len: bytes.len(),
        };
        process_vm_readv(self.0, &mut [IoSliceMut::new(bytes)], &[remote]).unwrap_or(0)
    }

    /// The last word of a field of its `status`. Of an id, that is the one in its own namespace.
    pub fn status(self, field: &str) -> Option<String> {
        let status = fs::read(self.file("status")).ok()?;
        let status = String::from_utf8_lossy(&status);
        let mut lines = status.lines();
        let value = lines.find_map(|line| line.strip_prefix(field)?.strip_prefix(':'))?;
        Some(value.split_whitespace().last()?.to_owned())
    }

    /// `set` is a field of its `status`, such as `SigCgt`.
    pub fn has_signal_in(self, set: &str, signal: i32) -> bool {
        let mask = self.status(set);
        let mask = mask.and_then(|mask| u64::from_str_radix(&mask, 16).ok());
        mask.is_some_and(|mask| mask & (1 << (signal - 1)) != 0)
    }

    pub fn ignores(self, signal: i32) -> bool {
        let is_ignored_by_default =
            [libc::SIGCHLD, libc::SIGURG, libc::SIGWINCH, libc::SIGCONT].contains(&signal);
        self.has_signal_in("SigIgn", signal)
            || (is_ignored_by_default && !self.has_signal_in("SigCgt", signal))
    }

    /// An entry of its folder in `/proc`.
    pub fn file(self, name: &str) -> PathBuf {
        format!("/proc/{}/{name}", self.0).into()
    }

    pub(crate) fn rustix_pid(self) -> Option<process::Pid> {
        process::Pid::from_raw(self.0.as_raw())
    }
}

impl Stop {
    fn of(status: i32) -> Self {
        const SYSTEM_CALL_TRAP: i32 = libc::SIGTRAP | 0x80;

        if !libc::WIFSTOPPED(status) {
            return Self::Ended(status);
        }
        match (status >> 16, libc::WSTOPSIG(status)) {
            (libc::PTRACE_EVENT_EXIT, _) => Self::Exiting,
            (libc::PTRACE_EVENT_EXEC, _) => Self::Exec,
            (libc::PTRACE_EVENT_SECCOMP, _) => Self::Filtered,
            (libc::PTRACE_EVENT_STOP, libc::SIGTRAP) => Self::Interrupted,
            (libc::PTRACE_EVENT_STOP, _) => Self::JobStopped,
            (1.., _) => Self::Spawned,
            (_, SYSTEM_CALL_TRAP) => Self::SystemCall,
            (_, signal) => Self::Signal(signal),
        }
    }
}
