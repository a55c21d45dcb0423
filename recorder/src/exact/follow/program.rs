//! Takes on a process that has just started a program.

use std::cell::RefCell;
use std::ffi::OsString;
use std::fs;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::rc::Rc;

use libc::user_regs_struct;

use super::space::{AddressSpace, open_code};
use super::thread::{CODE_SEGMENT_OF_64_BITS, CountedThread};
use super::{Next, Tracer};
use crate::exact::error::{Failure, Outcome};
use crate::exact::replay::Position;
use crate::exact::{Notice, Refusal};
use crate::trace::{Memory, Resume, Task};

const SYSTEM_CALL: [u8; 2] = [0x0f, 0x05];

const LEAK_OPTIONS: &str = "LSAN_OPTIONS=";
const NO_LEAK_DETECTION: &str = ":detect_leaks=0";

impl Tracer<'_> {
    pub(super) fn start_program(&mut self, task: Task) -> Outcome<Next> {
        self.stop_counting(task, false)?;
        if self.is_letting_go {
            return Ok(Next(Resume::Untraced, 0));
        }
        let program = fs::read_link(task.file("exe")).unwrap_or_default();
        let host = &mut *self.session.objects.host;
        let is_counted = host.should_count(&program);
        let checks_for_leaks = host.checks_for_leaks(&program);
        let is_privileged = lacks_its_privileges(task, &program);
        if !is_counted && !checks_for_leaks && !is_privileged {
            return Ok(Next(Resume::Freely, 0));
        }

        // Registers and system calls are ours to set only once `execve` has returned.
        self.session.injector(task, 0).pass_system_call_stops(1)?;
        let registers = task.registers()?;
        if registers.cs != CODE_SEGMENT_OF_64_BITS {
            return Err(Refusal::Legacy.into());
        }
        let code = open_code(task)?;
        if is_privileged {
            Start::read(&code.memory, &registers)?.repeat(task, &code.memory, &program, None)?;
            return Err(Refusal::Privileged.into());
        }
        if checks_for_leaks {
            let start = Start::read(&code.memory, &registers)?;
            if let Some(options) = start.options_without_leak_detection(&code.memory)? {
                self.session
                    .objects
                    .host
                    .notify(Notice::LeakDetectionOff(&program));
                start.repeat(task, &code.memory, &program, Some(options))?;
                return Ok(Next(Resume::Freely, 0));
            }
        }
        if !is_counted {
            return Ok(Next(Resume::Freely, 0));
        }

        let thread = self.threads.get_mut(&task).ok_or(Failure::Gone)?;
        if self.session.options.fixes_randomness {
            let seed = thread.randomness.u128(..).to_le_bytes();
            code.memory
                .write(task.auxiliary_value(libc::AT_RANDOM)?, &seed)?;
        }
        let mut first_bytes = SYSTEM_CALL;
        let memory = Memory::of(task)?;
        memory.read(registers.rip, &mut first_bytes)?;
        memory.write(registers.rip, &SYSTEM_CALL)?;
        let space = AddressSpace::create(task, code, registers.rip, &mut self.session);
        let restored = memory.write(registers.rip, &first_bytes);
        let space = Rc::new(RefCell::new(space?));
        restored?;

        let counted = CountedThread::new(
            task,
            space,
            Position::at_start(thread.is_in_scope),
            &mut self.session,
        )?;
        let counted = thread.counted.insert(counted);
        counted.enter(registers, &mut self.session)?;
        Ok(counted.as_before(0))
    }
}

/// What the kernel has put on a new program's stack.
struct Start {
    registers: user_regs_struct,
    /// The address of each variable.
    environment: Vec<u64>,
}

impl Start {
    fn read(memory: &Memory, registers: &user_regs_struct) -> io::Result<Self> {
        let arguments = memory.word(registers.rsp)?;
        let mut environment = Vec::new();
        for entry in (registers.rsp + 8 * (arguments + 2)..).step_by(8) {
            match memory.word(entry)? {
                0 => break,
                variable => environment.push(variable),
            }
        }
        Ok(Self {
            registers: *registers,
            environment,
        })
    }

    /// A variable to put first. `None` if it is there.
    fn options_without_leak_detection(&self, memory: &Memory) -> io::Result<Option<OsString>> {
        let mut options = OsString::from(LEAK_OPTIONS);
        for variable in &self.environment {
            let text = memory.text(*variable)?;
            if text.as_bytes().starts_with(LEAK_OPTIONS.as_bytes()) {
                options = text;
                break;
            }
        }
        if options.as_bytes().ends_with(NO_LEAK_DETECTION.as_bytes()) {
            return Ok(None);
        }
        options.push(NO_LEAK_DETECTION);
        Ok(Some(options))
    }

    /// Has the thread start the same program again when it goes on.
    fn repeat(
        &self,
        task: Task,
        memory: &Memory,
        program: &Path,
        variable: Option<OsString>,
    ) -> io::Result<()> {
        let mut free = self.registers.rsp;
        let mut push = |bytes: &[u8], zeros: usize| {
            let padded = [bytes, &vec![0; zeros]].concat();
            free = (free - padded.len() as u64) & !7;
            memory.write(free, &padded).map(|()| free)
        };
        let path = push(program.as_os_str().as_bytes(), 1)?;
        let added = variable
            .map(|variable| push(variable.as_bytes(), 1))
            .transpose()?;
        let variables = added.iter().chain(&self.environment);
        let environment = push(
            &variables
                .flat_map(|address| address.to_le_bytes())
                .collect::<Vec<_>>(),
            8,
        )?;

        memory.write(self.registers.rip, &SYSTEM_CALL)?;
        task.set_registers(&user_regs_struct {
            rax: libc::SYS_execve as u64,
            rdi: path,
            rsi: self.registers.rsp + 8,
            rdx: environment,
            ..self.registers
        })
    }
}

/// A traced program gets neither its owner's rights nor capabilities, unless the tracer is root.
fn lacks_its_privileges(task: Task, program: &Path) -> bool {
    let (Ok(file), Ok(process)) = (fs::metadata(task.file("exe")), fs::metadata(task.file("")))
    else {
        return false;
    };
    let lacks_user = file.mode() & libc::S_ISUID != 0 && file.uid() != process.uid();
    let lacks_group = file.mode() & libc::S_ISGID != 0 && file.gid() != process.gid();
    let has_capabilities =
        || rustix::fs::getxattr(program, "security.capability", &mut [0_u8; 0]).is_ok();
    !rustix::process::geteuid().is_root() && (lacks_user || lacks_group || has_capabilities())
}
