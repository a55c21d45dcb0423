//! Has a command's processes stop for their watcher at the system calls of [`CALLS`], and no others.

use std::io;
use std::mem::offset_of;
use std::os::unix::process::CommandExt;
use std::process::Command;

use libc::{seccomp_data, sock_filter, sock_fprog};

use super::calls::{CALLS, Effect, WRITING_FLAGS};
use super::process::AUDIT_ARCH;

#[expect(unsafe_code, reason = "the filter is set between fork and exec")]
pub fn apply_to(command: &mut Command) {
    let mut instructions = program();
    let install = move || {
        rustix::thread::set_no_new_privs(true)?;
        let program = sock_fprog {
            len: instructions.len() as u16,
            filter: instructions.as_mut_ptr(),
        };
        let mode = libc::c_ulong::from(libc::SECCOMP_MODE_FILTER);
        // SAFETY: `program` and its instructions outlive the call, which copies them.
        match unsafe { libc::prctl(libc::PR_SET_SECCOMP, mode, &raw const program) } {
            0 => Ok(()),
            _ => Err(io::Error::last_os_error()),
        }
    };
    // SAFETY: `install` only makes system calls. It neither allocates nor locks.
    unsafe { command.pre_exec(install) };
}

/// Classic BPF. The `seccompiler` crate's filters kill a 32-bit process, which a build may run.
fn program() -> Vec<sock_filter> {
    let allow = statement(libc::BPF_RET, libc::SECCOMP_RET_ALLOW);
    let trace = statement(libc::BPF_RET, libc::SECCOMP_RET_TRACE);

    let mut program = vec![
        load(offset_of!(seccomp_data, arch)),
        branch(libc::BPF_JEQ, AUDIT_ARCH, [1, 0]),
        allow,
        load(offset_of!(seccomp_data, nr)),
    ];
    for call in CALLS {
        let body = match call.effect {
            Effect::Opens { flags } => vec![
                load(offset_of!(seccomp_data, args) + flags * size_of::<u64>()),
                branch(libc::BPF_JSET, WRITING_FLAGS as u32, [0, 1]),
                trace,
                allow,
            ],
            _ => vec![trace],
        };
        program.push(branch(
            libc::BPF_JEQ,
            call.number as u32,
            [0, body.len() as u8],
        ));
        program.extend(body);
    }
    program.push(allow);
    program
}

fn load(offset: usize) -> sock_filter {
    statement(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, offset as u32)
}

/// Skips so many instructions if the test holds, and so many if not.
fn branch(test: u32, value: u32, [jt, jf]: [u8; 2]) -> sock_filter {
    sock_filter {
        jt,
        jf,
        ..statement(libc::BPF_JMP | test, value)
    }
}

fn statement(code: u32, value: u32) -> sock_filter {
    sock_filter {
        code: code as u16,
        jt: 0,
        jf: 0,
        k: value,
    }
}
