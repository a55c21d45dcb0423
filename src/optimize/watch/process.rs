//! What the watcher asks of a stopped process, on either architecture.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::PathBuf;
use std::thread;

use dynoscope_recorder::trace::{Memory, Task};

pub use self::architecture::AUDIT_ARCH;

pub struct Registers(libc::user_regs_struct);

impl Registers {
    /// Fails for a 32-bit process.
    pub fn of(task: Task) -> io::Result<Self> {
        let registers = Self(task.registers()?);
        if !registers.are_of_64_bits() {
            return Err(io::ErrorKind::Unsupported.into());
        }
        Ok(registers)
    }

    pub fn store(&self, task: Task) -> io::Result<()> {
        task.set_registers(&self.0)
    }
}

/// The path of an open file, or with `AT_FDCWD` the working folder.
pub fn path_of(task: Task, descriptor: i32) -> io::Result<PathBuf> {
    match descriptor {
        libc::AT_FDCWD => fs::read_link(task.file("cwd")),
        _ => fs::read_link(task.file(&format!("fd/{descriptor}"))),
    }
}

/// Has a program that is at its first instruction print `output` and succeed.
pub fn skip_program(task: Task, output: Vec<u8>) -> io::Result<()> {
    if !output.is_empty() {
        let mut stream = File::options().append(true).open(task.file("fd/1"))?;
        // Its reader is traced too, so this thread must not wait for it.
        thread::Builder::new().spawn(move || stream.write_all(&output))?;
    }
    let address = Registers::of(task)?.next_instruction();
    Memory::of(task)?.write(address, architecture::EXIT_WITH_0)
}

#[cfg(target_arch = "x86_64")]
mod architecture {
    use super::Registers;

    pub const AUDIT_ARCH: u32 = 0xc000_003e;
    /// `mov eax, SYS_exit_group; xor edi, edi; syscall`
    pub const EXIT_WITH_0: &[u8] = &[0xb8, 231, 0, 0, 0, 0x31, 0xff, 0x0f, 0x05];
    const CODE_SEGMENT_OF_64_BITS: u64 = 0x33;

    impl Registers {
        pub(super) fn are_of_64_bits(&self) -> bool {
            self.0.cs == CODE_SEGMENT_OF_64_BITS
        }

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
    use super::Registers;

    pub const AUDIT_ARCH: u32 = 0xc000_00b7;
    /// `mov x8, SYS_exit_group; mov x0, 0; svc 0`
    pub const EXIT_WITH_0: &[u8] = &[0xc8, 0x0b, 0x80, 0xd2, 0, 0, 0x80, 0xd2, 1, 0, 0, 0xd4];
    const STATE_OF_32_BITS: u64 = 1 << 4;

    impl Registers {
        pub(super) fn are_of_64_bits(&self) -> bool {
            self.0.pstate & STATE_OF_32_BITS == 0
        }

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
